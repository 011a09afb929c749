"""The plan page: what is signed, the decision, and what came of it."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate

from django.contrib import messages
from django.contrib.auth.models import User
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from approvals.authority import readers
from approvals.lifecycle import decide
from approvals.models import Approval, Plan
from approvals.passkeys import signing
from approvals.statuses import ADMITTED, Status
from approvals.web import inbox_filters, polling
from approvals.web.accounts import SignedInRequest
from approvals.web.plan import amendments, destination_check, new_warnings, parts, timeline
from approvals.web.plan.forms import DecisionForm, QuestionForm
from approvals.web.plan.new_warnings import Checked
from approvals.web.plan.state import (
    PlanState,
    current_state,
    find_alteration,
    holdup_of,
    is_confirmation,
)
from effects import canonical, events, seam
from effects.errors import InvalidInput, Refused
from effects.web.errors import error_page
from effects.web.roles import Role, has_role, role_required

PlanView = Callable[Concatenate[HttpRequest, Plan, User, ...], HttpResponse]


def plan_view(view: PlanView, *, previews: bool = False) -> Callable[..., HttpResponse]:
    """Pass the view the plan that its URL names, if this person may read it."""

    # No transaction may be open while the destination is read, whatever ATOMIC_REQUESTS says.
    @transaction.non_atomic_requests
    @role_required(previews=previews)
    @wraps(view)
    def wrapper(
        request: SignedInRequest, agent: str, operation_id: str, **rest: int
    ) -> HttpResponse:
        person = request.user
        plans = Plan.objects.select_related("subject", "delegation__subject")
        plan = plans.filter(id=canonical.storable(f"{agent}/{operation_id}")).first()
        if plan and readers.may_read(person, plan, seam.now()):
            return view(request, plan, person, **rest)
        # Neither answer tells whether a plan that they may not read exists.
        if readers.may_read(person, None, seam.now()):
            raise Http404
        return no_access(request)

    return wrapper


@plan_view
@require_http_methods(["GET", "HEAD", "POST"])
def plan(request: HttpRequest, plan: Plan, person: User) -> HttpResponse:
    if request.method != "POST":
        return render_plan(request, plan, person)
    form, checked = DecisionForm(plan, request.POST), None
    if form.is_valid():
        decision = form.cleaned_data["decision"]
        try:
            # The page always sends `warned`. A script that posts only the documented fields was
            # shown no page that could have gone stale.
            if decision == "approve" and "warned" in request.POST:
                checked = new_warnings.check_facts(plan, person)
                new_warnings.refuse(plan, person, checked, request.POST)
            messages.success(request, _decide(plan, person, **form.cleaned_data))
            return redirect(plan)
        except Refused as refusal:
            if _is_repeat(plan, person, decision, refusal):
                messages.info(request, f"You had {decision}d this plan already.")
                return redirect(plan)
            return render_plan(request, plan, person, form, str(refusal), 409, checked)
        except InvalidInput as error:
            form.add_error("reason", f"A reason {error.message}.")
    return render_plan(request, plan, person, form, form.problem(), 422, checked)


@plan_view
@require_safe
def live(request: HttpRequest, plan: Plan, person: User) -> HttpResponse:
    """Answer the page's poll with the parts that can change, or with 204 if none has."""
    if request.GET.get("shown") == _version(plan):
        return HttpResponse(status=204)
    context = _consistent_context(request, plan, person)
    # The form is left alone, with its text and its focus, unless the choices in it have changed.
    context["choices_changed"] = request.GET.get("choices") != context["choices"]
    context |= {"form": DecisionForm(plan), "question_form": QuestionForm()}
    return render(request, "approvals/plan/_live.html", context)


@plan_view
@require_safe
def facts(request: HttpRequest, plan: Plan, person: User) -> HttpResponse:
    """Check the facts again with a longer wait, if the destination was too slow for the page."""
    if not plan.open or find_alteration(plan) or not destination_check.applies_to(plan):
        return HttpResponse()
    stale = destination_check.check([plan], destination_check.LONG_WAIT_SECONDS)[plan.id]
    return render(request, "approvals/plan/_late_facts.html", parts.facts(plan, stale))


@plan_view
@require_safe
def download(request: HttpRequest, plan: Plan, person: User) -> HttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="plan.json"'}
    return HttpResponse(plan.canonical.encode(), "application/json", headers=headers)


def render_plan(
    request: HttpRequest,
    plan: Plan,
    person: User,
    form: DecisionForm | None = None,
    problem: str = "",
    status: int = 200,
    checked: Checked | None = None,
    question_form: QuestionForm | None = None,
) -> HttpResponse:
    context = _consistent_context(request, plan, person)
    state: PlanState = context["state"]
    context |= {
        "form": form or DecisionForm(plan),
        "question_form": question_form or QuestionForm(),
        "problem": problem,
        **inbox_filters.trail(request, plan, person, state.now),
        **parts.signed(state),
    }
    if not state.altered:
        context["amendments"] = [
            each
            for each in amendments.leading_to(plan)
            if each.is_shown_to(state.person, state.now)
        ]
    if state.open:
        # A click that was stopped shows what stopped it, so that the next click can go through.
        found = checked or destination_check.check([plan], destination_check.SHORT_WAIT_SECONDS)
        context |= parts.checks(state, found[plan.id])
        context["still_checking"] = found[plan.id] is destination_check.SLOW and not checked
    return render(request, "approvals/plan.html", context, status=status)


def _decide(
    plan: Plan,
    person: User,
    decision: str,
    digest: str,
    reason: str,
    assertion: str,
    stage: str | None,
) -> str:
    if decision == "approve":
        given = decide.approve(
            plan.id, person, digest, reason=reason, assertion=assertion, shown_stage=stage
        )
        return f"Your {_noun(given, plan)} is recorded."
    if decision == "decline":
        decide.decline(plan.id, person, digest, reason=reason, assertion=assertion)
        if plan.is_administrative:
            return "You declined this change. It will not be made."
        return "You declined this plan. It will not be sent."
    plan = decide.revoke(plan.id, person)
    own = decide.approvals_of(person).filter(plan=plan)
    if own.filter(revoked_at=None).exists():
        return "The plan had ended without being sent, so there was nothing to take back."
    return f"Your {_noun(own.latest('id'), plan)} is taken back."


def _noun(approval: Approval, plan: Plan) -> str:
    return "confirmation" if is_confirmation(approval, plan) else "approval"


def _is_repeat(plan: Plan, person: User, decision: str, refusal: Refused) -> bool:
    """Tell whether a second click was refused only because the first had gone through."""
    if decision == "decline":
        return Plan.objects.filter(id=plan.id, declined_by=person).exists()
    went_ahead = refusal.code in ("already_approved", Status.APPROVED, *ADMITTED)
    given = plan.approvals.filter(person=person, revoked_at=None)
    return decision == "approve" and went_ahead and given.exists()


def no_access(request: HttpRequest) -> HttpResponse:
    deciding = request.method == "POST"
    title = "That was not recorded" if deciding else "You do not have access to this plan"
    advice = (
        "You hold no role now, and stand in for nobody today. If you could decide plans a moment "
        "ago, your role was taken away or your time as a stand-in has ended. Ask an admin."
    )
    return error_page(request, 403, title, advice)


def _version(plan: Plan) -> str:
    """Return a digest that changes whenever the polled parts might, even by time passing."""
    now = seam.now()
    passed = [plan.open and time and now >= time for time in (plan.due_at, plan.expires_at)]
    event_count = events.history(plan.stream).count()
    inputs = (
        event_count,
        plan.status,
        plan.detail,  # It names who can approve, which changes with no event of the plan's.
        plan.revision_id,
        plan.due_at,
        passed,
        bool(plan.definition),
        holdup_of(plan),
    )
    return polling.mark(inputs)


def _consistent_context(request: HttpRequest, plan: Plan, person: User) -> dict[str, Any]:
    """Read the plan, its operation and its history as they were at one moment."""
    return polling.read_steadily(
        lambda: _version(plan), lambda: _live_context(request, plan, person)
    )


def _live_context(request: HttpRequest, plan: Plan, person: User) -> dict[str, Any]:
    plan.refresh_from_db(fields=Plan.STATE)
    state = current_state(plan, person, seam.now())
    own = state.own_approval
    offer = signing.offer(request, person, required=state.needs_passkey)
    rule = state.verdict.rule
    # The form, or the text above it, states these.
    stage = (state.stage and state.stage.name, state.needed_later, state.refusal)
    terms = rule and (stage, rule.hold_seconds, state.proviso)
    may = (state.may_approve, state.may_decline, state.may_stop, bool(state.held_until))
    choices = (state.status, may, own and own.id, offer, terms)
    superseded = plan.status == Status.SUPERSEDED
    return {
        **parts.changing(state),
        "signing": offer,
        "choices": polling.mark(choices),
        "successor": Plan.objects.filter(predecessor=plan).first() if superseded else None,
        "has_desk": has_role(person, Role.OPERATOR, Role.AUDITOR),
        "timeline": timeline.build(plan),
    }
