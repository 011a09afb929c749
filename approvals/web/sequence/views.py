"""The sequence page: one decision for all its plans, and then their progress."""

from collections.abc import Callable
from functools import wraps

from django.contrib import messages
from django.contrib.auth.models import User
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from approvals import plans
from approvals.authority.sequences import Standing
from approvals.lifecycle.decide import approvals_of
from approvals.models import Approval, Sequence
from approvals.sequences import decide
from approvals.web.accounts import SignedInRequest
from approvals.web.plan import destination_check, new_warnings, parts, questions
from approvals.web.plan.forms import DecisionForm, QuestionForm
from approvals.web.plan.views import no_access
from approvals.web.sequence import page
from approvals.web.sequence.state import SequenceState, current_state
from effects import seam
from effects.errors import InvalidInput, NotFound, Refused
from effects.web.roles import role_required


def _sequence_view(
    view: Callable[[HttpRequest, Sequence, User], HttpResponse],
) -> Callable[..., HttpResponse]:
    """Pass the view the sequence that its URL names, if this person may read it."""

    # No transaction may be open while the destination is read, whatever ATOMIC_REQUESTS says.
    @transaction.non_atomic_requests
    @role_required()
    @wraps(view)
    def wrapper(request: SignedInRequest, agent: str, sequence_id: str) -> HttpResponse:
        try:
            found = decide.find(f"{agent}/{sequence_id}", request.user)
        except NotFound:
            raise Http404 from None
        except Refused:
            return no_access(request)
        return view(request, found, request.user)

    return wrapper


@_sequence_view
@require_http_methods(["GET", "HEAD", "POST"])
def sequence(request: HttpRequest, sequence: Sequence, person: User) -> HttpResponse:
    if request.method != "POST":
        return page.whole(request, sequence, person)
    form, checked = DecisionForm(data=request.POST), None
    if form.is_valid():
        state, decision = current_state(sequence, person, seam.now()), form.cleaned_data["decision"]
        try:
            # As for a plan, a script that posts only the documented fields was shown no page.
            if decision == "approve" and state.may_approve and "warned" in request.POST:
                checked = page.check_facts(state, destination_check.LONG_WAIT_SECONDS)
                new_warnings.refuse_any(state.open_plans, checked, request.POST)
            messages.success(request, _decide(state, **form.cleaned_data))
            return redirect(sequence)
        except Refused as refusal:
            if _is_repeat(sequence, person, decision, form.cleaned_data["digest"]):
                messages.info(request, f"You had {decision}d this sequence already.")
                return redirect(sequence)
            return page.whole(request, sequence, person, form, str(refusal), 409, checked)
        except InvalidInput as error:
            form.add_error("reason", f"A reason {error.message}.")
    return page.whole(request, sequence, person, form, form.problem(), 422, checked)


@_sequence_view
@require_safe
def live(request: HttpRequest, sequence: Sequence, person: User) -> HttpResponse:
    """Answer the page's poll with the parts that can change, or with 204 if none has."""
    if request.GET.get("shown") == page.version_of(sequence):
        return HttpResponse(status=204)
    context = page.changing(request, sequence, person)
    context["choices_changed"] = request.GET.get("choices") != context["choices"]
    context |= {"form": DecisionForm(), "question_form": QuestionForm()}
    # An admitted plan's fields and request gain the values that were passed to it.
    for member in context["members"]:
        plan, state = member["plan"], member["state"]
        if plan.admitted and not state.altered and plan.document.references:
            member |= {"has_new_values": True, **parts.signed(state)}
    return render(request, "approvals/sequence/_live.html", context)


@_sequence_view
@require_safe
def facts(request: HttpRequest, sequence: Sequence, person: User) -> HttpResponse:
    """Check the facts again with a longer wait, if a destination was too slow for the page."""
    state = current_state(sequence, person, seam.now())
    found = page.check_facts(state, destination_check.LONG_WAIT_SECONDS)
    read = [each.plan for each in state.open_plans if destination_check.applies_to(each.plan)]
    members = [parts.facts(plan, found[plan.id]) for plan in read]
    return render(request, "approvals/sequence/_late_facts.html", {"members": members})


@_sequence_view
@require_safe
def download(request: HttpRequest, sequence: Sequence, person: User) -> HttpResponse:
    texts = Standing.of(sequence.members).texts
    try:
        text = plans.sequence_text(sequence.agent_id, sequence.sequence_id, texts)
    except (ValueError, AttributeError):  # Its page says that a plan has been altered.
        raise Http404 from None
    headers = {"Content-Disposition": 'attachment; filename="sequence.json"'}
    return HttpResponse(text.encode(), "application/json", headers=headers)


@_sequence_view
@require_http_methods(["GET", "HEAD", "POST"])
def ask(request: HttpRequest, sequence: Sequence, person: User) -> HttpResponse:
    """Ask the agent about the first plan that this person may decide."""
    if request.method != "POST":  # As after signing in again, with the question kept.
        return page.whole(request, sequence, person)
    form, state = QuestionForm(request.POST), current_state(sequence, person, seam.now())
    about = state.to_decline[0].plan if state.to_decline else state.standing.steps[0].plan
    status = questions.record(form, about, person)
    if "HX-Request" in request.headers:  # Only this section changes, so a typed reason stays.
        context = page.changing(request, sequence, person)
        context["question_form"] = form if form.errors else QuestionForm()
        return render(request, "approvals/sequence/_asked.html", context, status=status)
    if form.errors:
        problem = " ".join(map(str, form.errors["question"]))
        return page.whole(request, sequence, person, None, problem, status, question_form=form)
    messages.success(request, "Your question is recorded.")
    return redirect(sequence)


def _decide(
    state: SequenceState, decision: str, digest: str, reason: str, assertion: str, stage: str | None
) -> str:
    key, person = state.sequence.id, state.person
    if decision == "approve":
        shown = None if not stage else state.stages if stage == state.stages_key else {}
        decide.approve(key, person, digest, reason=reason, assertion=assertion, shown_stages=shown)
        return f"Your {'confirmation' if state.confirms else 'approval'} is recorded."
    if decision == "decline":
        saw = bool(state.standing.cause) and (not stage or stage == state.stages_key)
        declined = decide.decline(
            key, person, digest, reason=reason, assertion=assertion, saw_it_stopped=saw
        )
        if Standing.of(declined.members).started:
            return "Your decline is recorded. This page says what had been sent, and what stands."
        return "You declined this sequence. None of it will be sent."
    decide.revoke(key, person)
    own = approvals_of(person).filter(plan__sequence=key)
    if own.filter(revoked_at=None).exists():
        return "The sequence had ended without being sent, so there was nothing to take back."
    return "Your approval is taken back."


def _is_repeat(sequence: Sequence, person: User, decision: str, digest: str) -> bool:
    """Tell whether a second click was refused only because the first had gone through."""
    state = current_state(Sequence.objects.get(id=sequence.id), person, seam.now())
    if digest != sequence.digest:
        return False
    if decision == "decline":
        return not state.may_decline and sequence.plans.filter(declined_by=person).exists()
    went_ahead = not state.may_approve and (state.standing.started or not state.standing.cause)
    given = Approval.objects.filter(plan__sequence=sequence, person=person, revoked_at=None)
    return decision == "approve" and went_ahead and given.exists()
