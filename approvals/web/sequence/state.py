"""A sequence's state at this moment, and what one person may do with it. It is only for display."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.contrib.auth.models import User

from approvals.authority import doubts, policies, sequences
from approvals.authority.sequences import Standing
from approvals.lifecycle.review import Verdict
from approvals.models import Plan, Sequence
from approvals.plans import Role
from approvals.sequences import decide
from approvals.sequences.decide import Choice, Verdicts
from approvals.statuses import Status
from approvals.web.plan import sums
from approvals.web.plan.state import PlanState, find_alteration, judged_state, recorded_state
from effects import canonical
from effects.errors import Refused

_WILL_END = Verdict(Status.WITHDRAWN, sequences.STOPPED, "It will never be sent.")


@dataclass(frozen=True)
class SequenceState:
    sequence: Sequence
    person: User
    now: datetime
    standing: Standing
    plans: dict[Plan, PlanState]  # Each step, followed by its undo.
    to_approve: list[Choice]
    to_decline: list[Choice]
    refusal: str  # Why this person cannot approve it.

    @property
    def status(self) -> str:
        return self.standing.status.value

    @property
    def waiting(self) -> bool:
        return self.status == Status.AWAITING_APPROVAL

    @property
    def open_plans(self) -> list[PlanState]:
        return [state for state in self.plans.values() if state.open]

    @property
    def may_approve(self) -> bool:
        return bool(self.to_approve)

    @property
    def may_decline(self) -> bool:
        return bool(self.to_decline)

    may_ask = may_decline

    @property
    def subject(self) -> str:
        """Name what is left to decide."""
        if self.standing.cause:
            return "undo"
        return "rest of the sequence" if self.standing.started else "sequence"

    @property
    def covered(self) -> list[PlanState]:
        """The plans that this person's approval would cover."""
        return [self.plans[each.plan] for each in self.to_approve]

    @property
    def confirms(self) -> bool:
        return bool(self.covered) and all(each.confirms for each in self.covered)

    @property
    def needs_passkey(self) -> bool:
        return any(each.rule.passkey for each in self.to_approve)

    @property
    def hold_seconds(self) -> int:
        return max((each.rule.hold_seconds for each in self.to_approve), default=0)

    @property
    def still_waiting(self) -> list[Plan]:
        """The plans that would hold it back after this person's approval."""
        met = [each.plan for each in self.covered if not each.after_approval]
        waiting = (plan for plan in self.standing.required if self.plans[plan].waiting)
        return [plan for plan in waiting if plan not in met]

    @property
    def stages(self) -> dict[str, str]:
        """The stage in which each covered plan would be approved, by its ID."""
        return {each.plan.id: each.chain.remaining[0].stage.name for each in self.to_approve}

    @property
    def stages_key(self) -> str:
        """Identify `stages` in a form, and whether the sequence has stopped."""
        shown = [self.stages, bool(self.standing.cause)]
        return canonical.digest(canonical.encode_trusted(shown))[:16]

    @property
    def may_take_back(self) -> bool:
        return not self.standing.started and any(each.own_approval for each in self.open_plans)

    @property
    def held_until(self) -> datetime | None:
        holds = (self.plans[plan].held_until for plan in self.standing.required)
        return None if self.waiting else max(filter(None, holds), default=None)

    @property
    def decide_by(self) -> datetime | None:
        expiries = (self.plans[plan].verdict.expires_at for plan in self.standing.required)
        return min(filter(None, expiries), default=None)

    @property
    def private(self) -> bool:
        return self.sequence.private or any(each.verdict.private for each in self.plans.values())

    @property
    def account(self) -> list[str]:
        """Say what has stopped it, and what stands."""
        standing = self.standing
        failures = filter(None, (standing.cause, standing.failed_undo))
        sentences = [sequences.what_became_of(plan) for plan in failures]
        return [*sentences, sequences.what_stands(standing)] if standing.started else sentences

    @cached_property
    def doubts(self) -> list[str]:
        """Say why `account` may be wrong."""
        return [each.detail for each in doubts.about(self.standing.plans)]

    @property
    def without_undo(self) -> list[Plan]:
        return [step.plan for step in self.standing.steps if not step.undo]

    @cached_property
    def totals(self) -> list[tuple[str, int]]:
        return sums.by_currency(self._priced(Role.STEP))

    @property
    def undo_totals(self) -> list[tuple[str, int]]:
        return sums.by_currency(self._priced(Role.UNDO))

    @property
    def totals_by_action(self) -> list[tuple[str, list[tuple[str, int]]]]:
        """An order and its payment are often the same money, so each action has its own total."""
        steps = self._priced(Role.STEP)
        labels = {p.action: p.definition.label if p.definition else p.action for p in steps}
        return [
            (label, sums.by_currency(plan for plan in steps if plan.action == action))
            for action, label in labels.items()
        ]

    def _priced(self, role: Role) -> list[Plan]:
        intact = (plan for plan, state in self.plans.items() if not state.altered)
        return [plan for plan in intact if plan.role == role and plan.amount_minor]


def current_state(sequence: Sequence, person: User, now: datetime) -> SequenceState:
    """Judge the sequence afresh. In memory, its plans take the statuses that a review would."""
    standing, verdicts = Standing.of(sequence.members), dict(decide.judge(sequence, now))
    for plan in standing.plans:
        if verdict := verdicts.get(plan.id):
            plan.status, plan.reason = verdict.status, verdict.reason
    for plan in standing.unwanted:
        plan.status, plan.reason, verdicts[plan.id] = _WILL_END.status, _WILL_END.reason, _WILL_END
    policy, states = policies.in_force().policy, {}
    for plan in standing.plans:
        altered, verdict = find_alteration(plan), verdicts.get(plan.id)
        states[plan] = (
            judged_state(plan, person, now, verdict, policy, altered)
            if verdict
            else recorded_state(plan, person, now, altered)
        )
    to_approve, refusal = _choices(decide.to_approve, person, standing, verdicts)
    to_decline, _ = _choices(decide.to_decline, person, standing, verdicts)
    return SequenceState(sequence, person, now, standing, states, to_approve, to_decline, refusal)


def _choices(
    choose: Callable[[User, Standing, Verdicts], list[Choice]],
    person: User,
    standing: Standing,
    verdicts: Verdicts,
) -> tuple[list[Choice], str]:
    try:
        return choose(person, standing, verdicts), ""
    except Refused as refusal:
        has_approved = refusal.code == "already_approved"
        return [], "You have approved all of it that you can." if has_approved else refusal.message
