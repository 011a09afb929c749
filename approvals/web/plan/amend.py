"""The page that amends a plan: edit its arguments, see the difference, confirm."""

from functools import partial
from typing import Any

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals import actions
from approvals.lifecycle import amendments, decide
from approvals.lifecycle.review import Verdict
from approvals.models import Plan
from approvals.web.plan import chain
from approvals.web.plan.amend_form import AmendForm
from approvals.web.plan.amendments import Amendment
from approvals.web.plan.forms import AmendmentNoteForm
from approvals.web.plan.state import current_state
from approvals.web.plan.views import plan_view, render_plan
from effects import seam
from effects.errors import CounterfoilError, InvalidInput

OUTDATED = (
    "Nothing was saved, because the new plan would differ from what you were shown. "
    "This is how it stands now. Read it again before you confirm."
)


@partial(plan_view, previews=True)
@require_http_methods(["GET", "HEAD", "POST"])
def amend(request: HttpRequest, plan: Plan, person: User) -> HttpResponse:
    if plan.is_administrative:
        return render_plan(request, plan, person, problem=amendments.NOT_AMENDABLE, status=409)
    if plan.sequence:
        problem = f"It cannot be amended. {decide.only_as_a_whole(plan.sequence)}"
        return render_plan(request, plan, person, problem=problem, status=409)
    state, action = current_state(plan, person, seam.now()), actions.current().get(plan.action)
    if state.altered or action is None:
        problem = state.altered or f"It cannot be amended, as {plan.action} is not registered."
        return render_plan(request, plan, person, problem=problem, status=409)

    posted = request.method == "POST"
    # A form that met an ended session comes back whole, with its ticks and other pages' edits.
    kept = getattr(request, "unrecorded", None)
    if kept and "digest" not in kept.fields:  # Another form of the page, such as Sign out.
        kept = None
    data = kept.data if kept else request.POST
    form = AmendForm(action, plan.document.arguments, data)
    note = AmendmentNoteForm(data if posted or kept else None)
    step = request.POST.get("step", "review") if posted and not form.follow_button() else "edit"
    problem = "" if state.may_decline else f"You cannot amend this plan. {state.why_not}"
    amendment, outlook = None, {}
    if step != "edit" and not problem and form.check() and note.is_valid():
        try:
            draft = amendments.draft_successor(plan, person, form.arguments)
            drafted = Amendment(plan, draft.plan)
            if step == "confirm" and _was_shown(drafted, request.POST.get("previewed")):
                successor = amendments.supersede(plan, person, draft=draft, **note.cleaned_data)
                messages.success(request, "This is the amended plan. Someone else must approve it.")
                return redirect(successor)
            amendment, problem = drafted, OUTDATED if step == "confirm" else ""
            outlook = _outlook(amendments.judge_successor(draft))
        except InvalidInput as error:
            form.add_refusal(error)
        except CounterfoilError as error:
            problem = str(error)
            state = current_state(Plan.objects.get(id=plan.id), person, seam.now())

    if amendment is None:
        form.lay_out()
    context = {"plan": plan, "state": state, "form": form, "note": note, "problem": problem}
    status = 409 if problem else 200 if amendment or step == "edit" else 422
    return render(
        request, "approvals/amend.html", context | outlook | {"amendment": amendment}, status=status
    )


def _outlook(verdict: Verdict) -> dict[str, Any]:
    """Show who would have to approve the new plan, or why it would be denied."""
    if verdict.chain and verdict.expires_at:
        return {"chain": chain.ahead_of(verdict.chain, verdict.expires_at)}
    return {"denial": verdict.detail}


def _was_shown(amendment: Amendment, previewed: str | None) -> bool:
    """Tell whether the person knows all of it. With no preview, they know only their own edits."""
    return previewed == amendment.new.digest if previewed else not amendment.unedited
