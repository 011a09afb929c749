"""Judge an open plan by the present policy. Proposing, deciding and admitting all do this."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from approvals import totals
from approvals.authority import (
    admins,
    approvers,
    caps,
    chain,
    chain_wording,
    delegations,
    sequences,
    turns,
)
from approvals.authority.chain import Chain
from approvals.errors import PlanAltered
from approvals.event_types import GatewayEvent
from approvals.files import attachments
from approvals.lifecycle import disputes, look_alikes, policy_inputs
from approvals.lifecycle.disputes import Dispute
from approvals.lifecycle.transitions import LockedPlan, NewPlan, PlanContext
from approvals.models import Approval, Plan
from approvals.notifications import asking, notices
from approvals.passkeys import trust
from approvals.plans import Role
from approvals.policy.rules import PolicyInput, Route, Rule, RuleFailed, Then
from approvals.statuses import OPEN, Status
from effects import interface


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str | None = None
    detail: str = ""
    rule: Rule | None = None
    escalation: tuple[str, str] | None = None  # Why a person must decide: a code and a sentence.
    expires_at: datetime | None = None
    ready_at: datetime | None = None  # When it may be sent: the end of the last hold.
    chain: Chain | None = None  # Of an open plan that needs people, or has needed them.
    private: bool = False
    waits: bool = False  # For another plan of its sequence, which is no longer approved.

    @property
    def approvals(self) -> Sequence[Approval]:
        """Those that count."""
        return self.chain.approvals if self.chain else ()

    @property
    def approved_by_people(self) -> bool:
        """Such a plan can still be declined. One that policy allowed has no approvers."""
        return self.status is Status.APPROVED and bool(self.approvals)


def run(locked: LockedPlan) -> Verdict:
    """Judge the plan, and write the verdict."""
    verdict = judge(locked)
    record(locked, verdict)
    return verdict


def judge(context: PlanContext) -> Verdict:
    """Work out what the plan's status should be now. Nothing is written."""
    return judge_all([context])[0]


def judge_all(contexts: Sequence[PlanContext]) -> list[Verdict]:
    """Judge plans that share a time and a policy, with the same few queries for all of them."""
    proposals, verdicts, files = {}, {}, attachments.Verifier()
    for context in contexts:
        try:
            if not isinstance(context, NewPlan):  # Those were checked as they were drafted.
                files.require_intact(context.plan)
            proposals[context.plan] = policy_inputs.of(context.plan, context.delegation)
        except PlanAltered as error:
            verdicts[context.plan] = Verdict(Status.DENIED, error.code, str(error))
    plans, policy, now = list(proposals), contexts[0].policy, contexts[0].now
    exceeded = caps.exceeded(policy, plans, now)
    alike, disputed = look_alikes.like_one_in_doubt(plans, now), disputes.of(plans)
    for each in contexts:
        if proposal := proposals.get(plan := each.plan):
            try:
                over = exceeded.get(plan.id, [])
                verdict = _judge(each, proposal, over, plan.id in alike, disputed.get(plan.id))
            except RuleFailed as error:
                verdict = Verdict(Status.DENIED, error.code, str(error), error.rule)
            private = policy.is_private(proposal) or (verdict.rule and verdict.rule.private)
            private = (
                private or plan.is_administrative or bool(plan.sequence and plan.sequence.private)
            )
            verdicts[plan] = replace(verdict, private=True) if private else verdict
    return [verdicts[each.plan] for each in contexts]


def _judge(
    context: PlanContext,
    proposal: PolicyInput,
    exceeded: list[caps.Use],
    looks_alike: bool,
    dispute: Dispute | None,
) -> Verdict:
    plan, stored = context.plan, not isinstance(context, NewPlan)
    if stored and context.now >= plan.expires_at:
        return _expired(plan)
    if plan.is_administrative:
        return _judge_change(context)
    sum_minor = proposal.summed.amount_minor if proposal.summed else None
    if refusal := delegations.refusal(context.delegation, plan, context.now, sum_minor):
        return Verdict(Status.DENIED, refusal.code, refusal.message)
    if context.policy_error:
        return Verdict(Status.DENIED, "policy_invalid", context.policy_error)
    if (rule := context.policy.rule_for(proposal)) is None:
        why = "No rule of the policy covers this." if context.revision else "No policy is active."
        return Verdict(Status.DENIED, "no_rule", why)
    if rule.then is Then.DENY:
        return Verdict(Status.DENIED, "policy_denied", f'The rule "{rule.name}" denies it.', rule)

    for use in exceeded:
        if use.cap.then is Then.DENY:
            return Verdict(Status.DENIED, "cap_exceeded", use.excess, rule)
    escalation = _escalation(plan, exceeded, looks_alike, dispute)
    route = context.policy.route_for(proposal, rule, escalated=bool(escalation))
    rule = route.rule

    expires_at = start_of_life(plan) + timedelta(seconds=rule.expires_seconds)
    if stored:  # A new policy can shorten a plan's life, but never lengthen it.
        expires_at = min(expires_at, plan.expires_at)
    if context.now >= expires_at:
        return _expired(plan)
    verdict = Verdict(Status.APPROVED, rule=rule, escalation=escalation, expires_at=expires_at)
    if route.stages:
        return _count(verdict, _follow(context, route, dispute), rule, expires_at)
    detail = f'The rule "{rule.name}" allows it.'
    followed = _follow(context, route) if plan.quorum else None  # To void what people gave.
    return replace(verdict, detail=detail, ready_at=context.now, chain=followed)


def start_of_life(plan: Plan) -> datetime:
    """Count an undo's life from the last expiry of a step, since that may be what calls for it."""
    if plan.role != Role.UNDO:
        return plan.created_at
    return max(step.plan.expires_at for step in sequences.around(plan).steps)


def _judge_change(context: PlanContext) -> Verdict:
    """Judge an administrative plan by the present quorum. No rule, cap or delegation applies."""
    plan, author = context.plan, context.delegation.subject.get_username()
    if context.policy_error:
        return Verdict(Status.DENIED, "policy_invalid", context.policy_error)
    if context.policy.admin_quorum is None:
        why = "The policy no longer asks admins to agree. Make the change again."
        return Verdict(Status.DENIED, "no_administration", why)
    if plan.escalation:  # Only a restore sets it.
        why = "It was open in a backup that has been restored. Make the change again."
        return Verdict(Status.DENIED, plan.escalation, why)
    route = admins.route(context.policy.admin_quorum)
    rule, followed = route.rule, _follow(context, route)
    # The author's approval follows the first review, in the same commit.
    own = plan.approvals.filter(person=plan.subject_id).first()
    if own and own not in followed.approvals:
        if own.revoked_at and not own.why_void:
            return Verdict(Status.WITHDRAWN, "withdrawn", f"{author} withdrew it.", rule)
        why = f"{author}, who asked for it, is no longer an admin."
        return Verdict(Status.DENIED, "author_not_an_admin", why, rule)
    expires_at = plan.created_at + timedelta(seconds=rule.expires_seconds)
    verdict = Verdict(Status.APPROVED, rule=rule, expires_at=expires_at)
    return _count(verdict, followed, rule, expires_at)


def record(locked: LockedPlan, verdict: Verdict) -> None:
    note(locked, verdict)
    locked.save(verdict.status, verdict.reason, verdict.detail)
    if not locked.plan.sequence_id:  # `advance.conclude` asks for a sequence as a whole.
        is_new = isinstance(locked, NewPlan)
        asking.after_review(locked.plan, {locked.plan: verdict.chain}, is_new=is_new)
    if verdict.reason == PlanAltered.code:
        interface.raise_incident(locked.plan.id, PlanAltered.code, verdict.detail)


def note(locked: LockedPlan, verdict: Verdict) -> None:
    """Put the verdict's findings in the plan, with an event if they are new. The caller saves."""
    plan, rule, followed = locked.plan, verdict.rule, verdict.chain
    recorded = (plan.status, _findings(plan))
    plan.revision, plan.private = locked.revision, plan.private or verdict.private
    plan.stage = plan.fallback_group = plan.dead_end = None
    if rule:
        plan.rule, plan.group, plan.passkey = rule.name, rule.group, rule.passkey
        plan.quorum = rule.quorum if rule.then is Then.ASK else 0
    if verdict.escalation:
        plan.escalation, plan.escalation_detail = verdict.escalation
    plan.expires_at = verdict.expires_at or plan.expires_at
    if followed:
        _note_chain(locked, followed)
    if verdict.status in OPEN:
        plan.decided_at = (plan.decided_at or locked.now) if verdict.approved_by_people else None
        changes_at = followed.changes_at if followed else None
        ready_at = verdict.ready_at if has_its_turn(plan, verdict) else None
        times = (ready_at, changes_at, plan.expires_at, locked.delegation.expires_at)
        plan.due_at = min(time for time in times if time)
    if recorded != (verdict.status, _findings(plan)):
        locked.note(
            GatewayEvent(verdict.status),
            revision=plan.revision_id,
            rule=rule and rule.name,
            group=plan.group,
            quorum=plan.quorum,
            stage=plan.stage,
            fallback_group=plan.fallback_group,
            private=plan.private or None,
            reason=verdict.reason,
            detail=verdict.detail,
            expires_at=verdict.expires_at,
        )


def has_its_turn(plan: Plan, verdict: Verdict) -> bool:
    """Say whether nothing in its sequence, if it has one, holds back a plan with this verdict."""
    if plan.sequence is None:
        return True
    judged = copy(plan)
    judged.status = verdict.status
    return not verdict.waits and sequences.around(judged).next is judged


def _note_chain(locked: LockedPlan, followed: Chain) -> None:
    plan = locked.plan
    for approval, refusal in followed.void.items():
        why = refusal.message
        Approval.objects.filter(id=approval.id).update(revoked_at=locked.now, why_void=why)
        locked.note(GatewayEvent.APPROVAL_VOIDED, approval=approval.id, detail=why)
    plan.quorum = sum(each.stage.quorum for each in followed.stages)
    if current := followed.open:
        plan.stage = current.stage.name or None
        if current.has_escalated(locked.now):
            plan.fallback_group = current.stage.fallback_group
        plan.dead_end = chain_wording.dead_end(followed, plan.expires_at) or None
    turns.store(plan, followed)
    notices.queue_void_approvals(plan, followed)


def _findings(plan: Plan) -> tuple[object, ...]:
    terms = (plan.rule, plan.group, plan.quorum, plan.passkey, plan.private)
    return (*terms, plan.stage, plan.fallback_group)


def _follow(context: PlanContext, route: Route, dispute: Dispute | None = None) -> Chain:
    plan, now = context.plan, context.now
    stored = Approval.objects.filter(plan_id=plan.id).select_related("person").order_by("id")
    given = [] if isinstance(context, NewPlan) else list(stored)
    objections = {
        each.id: trust.signature_refusal(each, plan, required=route.rule.passkey)
        or (dispute.objection(each) if dispute else None)
        for each in given
        if not each.revoked_at
    }
    seats = approvers.roster(route.stages, plan.subject_id, now)
    return chain.follow(plan, route, given, seats, approvers.amenders(plan), objections, now)


def _count(verdict: Verdict, followed: Chain, rule: Rule, expires_at: datetime) -> Verdict:
    verdict = replace(verdict, chain=followed, ready_at=followed.ready_at)
    if followed.ready_at:
        return replace(verdict, detail=f"Approved by {chain_wording.approved_by(followed)}.")
    reason, cause = verdict.escalation or (None, "")
    if defect := followed.latest_defect:
        reason, cause = defect.code, defect.message
    detail = f"{cause} {chain_wording.waiting(followed, rule.name, expires_at)}".strip()
    return replace(verdict, status=Status.AWAITING_APPROVAL, reason=reason, detail=detail)


def _escalation(
    plan: Plan, exceeded: list[caps.Use], looks_alike: bool, dispute: Dispute | None
) -> tuple[str, str] | None:
    """Say why a person must decide even if the rule allows the plan."""
    if plan.escalation:
        return plan.escalation, plan.escalation_detail
    if dispute:
        return dispute.code, dispute.detail
    if plan.predecessor_id:
        return "amended", "An amended plan always needs another person's approval."
    if looks_alike:
        return "look_alike_unknown", "The outcome of an operation just like it is still unknown."
    if exceeded:
        return "cap_exceeded", exceeded[0].excess
    action = plan.definition
    if action and (excess := totals.excess_of_lines(action, plan.arguments_with_defaults)):
        return "lines_exceed_amount", excess
    return None


def _expired(plan: Plan) -> Verdict:
    if plan.status == Status.APPROVED and plan.quorum:
        return Verdict(
            Status.EXPIRED, "approval_expired", "Its approval expired before it was sent."
        )
    waited_for = "sent" if plan.status == Status.APPROVED else "approved"
    return Verdict(Status.EXPIRED, "plan_expired", f"It was not {waited_for} in time.")
