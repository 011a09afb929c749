"""A plan's state at this moment, and what one person may do with it.

The worker records an expiry or a change of policy only when it next looks at the plan. So this
module judges the plan afresh, without locks or writes. The result is only for display: a decision
is judged again when it is made.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from django.contrib.auth.models import User
from django.utils.text import get_text_list

from approvals import action_steps, actions
from approvals.authority import approvers, caps, chain_wording, readers, sequences
from approvals.authority.chain import Seat
from approvals.errors import PlanAltered
from approvals.lifecycle import decide, policy_inputs, review, stranded, transitions, unsent
from approvals.models import Approval, Plan
from approvals.plans import Role
from approvals.policy.rules import Policy
from approvals.policy.stages import CONFIRMATION, Decider, Stage
from approvals.statuses import OPEN, Status
from approvals.web.plan import sums
from effects import interface
from effects.errors import Refused


@dataclass(frozen=True)
class PlanState:
    plan: Plan
    person: User
    now: datetime
    verdict: review.Verdict
    policy: Policy
    altered: str = ""  # How the stored plan was found to have been changed.
    refusal: str = ""  # Why this person cannot approve a plan that waits, or stop an approved one.
    may_decline: bool = False  # Whoever may decline a plan that waits may also amend it.
    may_stop: bool = False  # Whether they may decline a plan that is approved.
    seat: Seat | None = None  # From which they would approve it now.
    stranded: bool = False  # Whether no registered action can send it.

    @property
    def status(self) -> Status:
        return self.verdict.status

    @property
    def waiting(self) -> bool:
        return self.status is Status.AWAITING_APPROVAL

    @property
    def open(self) -> bool:
        return self.waiting or self.status is Status.APPROVED

    @property
    def may_approve(self) -> bool:
        return self.waiting and not self.refusal

    @property
    def stage(self) -> Stage | None:
        """The stage that is open."""
        chain = self.verdict.chain
        return chain.open.stage if chain and chain.open else None

    @property
    def confirms(self) -> bool:
        """Tell whether this person's approval is, or would be, the subject's confirmation."""
        stages = self.verdict.chain.stages if self.verdict.chain else ()
        asked = any(each.stage.role is Decider.SUBJECT for each in stages)
        return asked and self.person.pk == self.plan.subject_id

    @cached_property
    def after_approval(self) -> str:
        """Say what the plan would wait for after this person's approval, if it is not the last."""
        chain = self.verdict.chain
        return chain_wording.after_approval(chain, self.seat) if chain and self.seat else ""

    @cached_property
    def needed_later(self) -> str:
        chain, expires_at = self.verdict.chain, self.verdict.expires_at
        if not (chain and expires_at and self.seat):
            return ""
        return chain_wording.needed_later(chain, self.seat, expires_at)

    @property
    def needs_passkey(self) -> bool:
        return bool(self.verdict.rule and self.verdict.rule.passkey)

    @property
    def own_approval(self) -> Approval | None:
        """Find the approval that this person could take back."""
        own = (a for a in self.verdict.approvals if self.person.pk in (a.person_id, a.seat_id))
        return next(own, None)

    @property
    def has_later_stages(self) -> bool:
        """Tell whether a stage follows the one in which this person's approval counts."""
        earlier = self.verdict.chain.stages[:-1] if self.verdict.chain else ()
        return any(self.own_approval in each.approvals for each in earlier)

    @property
    def held_until(self) -> datetime | None:
        ready_at = self.verdict.ready_at
        return ready_at if ready_at and ready_at > self.now else None

    @cached_property
    def out_of_turn(self) -> str:
        """Say why an open plan of a sequence is not the one to be sent next, if it is not."""
        if not (self.plan.sequence and self.open):
            return ""
        standing = sequences.around(self.plan)
        if self.plan.role == Role.UNDO and not standing.cause:
            return "Sent only if it is needed"
        return "" if standing.next is self.plan else "Waits for its turn"

    @cached_property
    def sum_note(self) -> str:
        return sums.note(self.plan, self.policy) if self.open and not self.altered else ""

    @cached_property
    def holdup(self) -> interface.Holdup:
        may_be_sent = (self.open and not self.out_of_turn) or self.plan.admitted
        return holdup_of(self.plan) if may_be_sent else interface.Holdup()

    @cached_property
    def send_by(self) -> datetime | None:
        """When the plan expires if it is still unsent."""
        return None if self.status is Status.UNKNOWN else unsent.deadline(self.plan)

    @cached_property
    def proviso(self) -> str:
        """Finish "It is sent only …", if an open plan needs more than its approvals."""
        if not self.open or self.altered:
            return ""
        if (action := self.plan.definition) is None:
            return "if its version of the action is registered again"
        terms = ["once sending is resumed"] if self.holdup.paused else []
        if self.holdup.resting:
            terms.append("once the destination takes sends again")
        if names := [f'"{name}"' for name in action_steps.rechecked_in(action, self.plan.document)]:
            terms.append(f"if a last check finds {get_text_list([*names], 'and')} as in the plan")
        return ", and ".join(terms)

    @property
    def may_ask(self) -> bool:
        return (self.may_decline or self.may_stop) and not self.plan.is_administrative

    @property
    def amendable(self) -> bool:
        return self.may_decline and self.plan.action in actions.current()

    @property
    def cap_uses(self) -> list[caps.Use]:
        hidden = readers.hidden_from(self.person, self.now) if self.policy.caps else None
        uses = caps.uses(self.policy, self.plan, self.now, hidden)
        return [sums.with_earlier_steps(use, self.plan) for use in uses]

    @property
    def why_not(self) -> str:
        """Say why this person cannot approve the plan now, whatever its status."""
        if self.waiting:
            return self.refusal
        return f"It is no longer waiting: it is {self.status.replace('_', ' ')}."


def is_confirmation(approval: Approval, plan: Plan) -> bool:
    return (approval.stage, approval.person_id) == (CONFIRMATION.name, plan.subject_id)


def holdup_of(plan: Plan) -> interface.Holdup:
    """Find what would hold back the plan's next send, if it may still have one."""
    if plan.final or plan.status == Status.QUARANTINED or plan.is_administrative:
        return interface.Holdup()
    return interface.holdup_of(plan.action, plan.version)


def current_state(plan: Plan, person: User, now: datetime) -> PlanState:
    """Judge the plan, and bring its state up to date in place."""
    altered = find_alteration(plan)
    if plan.open:
        context = transitions.unlocked(plan, now)
        state = judged_state(plan, person, now, review.judge(context), context.policy, altered)
        # If a worker admitted it meanwhile, its approvals were read as used, and so as missing.
        plan.refresh_from_db(fields=Plan.STATE)
        if plan.open:
            return state
    return recorded_state(plan, person, now, altered)


def recorded_state(plan: Plan, person: User, now: datetime, altered: str) -> PlanState:
    """Describe a plan that has been admitted, or has ended."""
    verdict = review.Verdict(Status(plan.status), plan.reason, plan.detail)
    return PlanState(plan, person, now, verdict, Policy(), altered)


def judged_state(
    plan: Plan, person: User, now: datetime, verdict: review.Verdict, policy: Policy, altered: str
) -> PlanState:
    """Describe an open plan that has just been judged."""
    unsendable = stranded.refusal(plan) if verdict.status in OPEN else None
    if unsendable:  # No number of approvals would do.
        verdict = replace(verdict, detail="As things stand, it cannot be approved or sent.")
    refusal, may_decline, may_stop, seat = "", False, False, None
    if verdict.chain and verdict.status is Status.AWAITING_APPROVAL:
        try:
            approvers.seat_to_decline(person, plan, verdict.chain)
            may_decline = True
            seat = approvers.seat_to_approve(person, plan, verdict.chain)
            if unsendable:
                refusal = unsendable.message
        except Refused as error:
            refusal = error.message
    elif verdict.chain and verdict.approved_by_people:
        try:
            approvers.seat_to_decline(person, plan, verdict.chain)
            may_stop = True
        except Refused as error:
            refusal = error.message
    elif verdict.status is Status.APPROVED:
        refusal = "Policy allowed it, so no approver decides it. An operator can pause sending."
    if plan.sequence:
        refusal, may_decline, may_stop = decide.only_as_a_whole(plan.sequence), False, False
    state = PlanState(plan, person, now, verdict, policy, altered, refusal)
    return replace(
        state, may_decline=may_decline, may_stop=may_stop, seat=seat, stranded=bool(unsendable)
    )


def find_alteration(plan: Plan) -> str:
    """Say how the plan's bytes disagree with its digest or its columns, or return ""."""
    try:
        policy_inputs.alone(plan, plan.subject.get_username())
    except PlanAltered as error:
        return str(error)
    return ""
