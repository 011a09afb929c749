"""Gather what the sequence page shows. Each plan is drawn by the plan page's own parts."""

from typing import Any

from django.contrib.auth.models import User
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.authority import sequences
from approvals.models import Plan, Sequence
from approvals.passkeys import signing
from approvals.web import inbox_filters, polling
from approvals.web.plan import destination_check, parts
from approvals.web.plan.forms import DecisionForm, QuestionForm
from approvals.web.plan.new_warnings import Checked
from approvals.web.plan.state import holdup_of
from approvals.web.sequence.state import SequenceState, current_state
from effects import seam
from effects.models import Event
from effects.web.roles import Role, has_role


def whole(
    request: HttpRequest,
    sequence: Sequence,
    person: User,
    form: DecisionForm | None = None,
    problem: str = "",
    status: int = 200,
    checked: Checked | None = None,
    question_form: QuestionForm | None = None,
) -> HttpResponse:
    context = changing(request, sequence, person)
    state: SequenceState = context["state"]
    # A click that was stopped shows what stopped it, so that the next click can go through.
    found = checked or check_facts(state, destination_check.SHORT_WAIT_SECONDS)
    for member in context["members"]:
        member |= parts.signed(member["state"])
        if member["state"].open:
            member |= parts.checks(member["state"], found.get(member["plan"].id))
    first = min(state.covered, key=lambda each: each.plan.expires_at, default=None)
    context |= {
        "form": form or DecisionForm(),
        "question_form": question_form or QuestionForm(),
        "problem": problem,
        "checks_late": not checked and destination_check.SLOW in found.values(),
        **inbox_filters.trail(
            request, first.plan if first else context["first"], person, state.now
        ),
    }
    return render(request, "approvals/sequence.html", context, status=status)


def check_facts(state: SequenceState, seconds: float) -> Checked:
    return destination_check.check([each.plan for each in state.open_plans], seconds)


def changing(request: HttpRequest, sequence: Sequence, person: User) -> dict[str, Any]:
    """Read the parts that a poll draws again, as they were at one moment."""
    return polling.read_steadily(
        lambda: version_of(sequence),
        lambda: _changing(request, Sequence.objects.get(id=sequence.id), person),
    )


def version_of(sequence: Sequence) -> str:
    """Return a digest that changes whenever the polled parts might, even by time passing."""
    now, plans = seam.now(), list(sequence.plans.defer("canonical", "note").order_by("id"))
    standing = sequences.Standing.of(plans)
    moving = standing.unsettled or standing.next
    inputs = (
        Event.objects.filter(stream__in=[plan.stream for plan in plans]).aggregate(Count("stream")),
        [_marks(plan) for plan in plans],
        [now >= time for p in plans if p.open for time in (p.due_at, p.expires_at) if time],
        moving and holdup_of(moving),
    )
    return polling.mark(inputs)


def _marks(plan: Plan) -> tuple[object, ...]:
    return plan.status, plan.detail, plan.revision_id, plan.due_at, bool(plan.definition)


def _changing(request: HttpRequest, sequence: Sequence, person: User) -> dict[str, Any]:
    is_over = all(plan.final for plan in sequence.members)  # Before it is judged afresh.
    state = current_state(sequence, person, seam.now())
    members = {plan: parts.changing(each) for plan, each in state.plans.items()}
    offer = signing.offer(request, person, required=state.needs_passkey)
    # The form, or the text above it, states these.
    declinable = [each.plan.id for each in state.to_decline]
    terms = (state.subject, state.stages, declinable, state.hold_seconds, state.still_waiting)
    choices = (terms, state.waiting, state.waiting and state.refusal, offer)
    return {
        "sequence": sequence,
        "state": state,
        "standing": state.standing,
        "first": state.standing.steps[0].plan,
        "members": list(members.values()),
        "steps": [(members[s.plan], s.undo and members[s.undo]) for s in state.standing.steps],
        "is_over": is_over,
        "signing": offer,
        "choices": polling.mark(choices),
        "has_desk": has_role(person, Role.OPERATOR, Role.AUDITOR),
    }
