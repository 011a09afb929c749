"""Judging an open plan afresh. Proposing, approving and admitting all use this one judgement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from approvals import actions
from approvals.authority import approvers, caps, delegations
from approvals.errors import PlanAltered
from approvals.lifecycle import transitions
from approvals.lifecycle.transitions import Case
from approvals.models import Approval, Plan
from approvals.policy.rules import Matter, Rule, Then
from approvals.statuses import IN_DOUBT, OPEN, Status
from effects.errors import InvalidInput
from effects.ledger import incidents
from effects.models import Operation
from effects.text import counted


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str | None = None
    detail: str = ""
    rule: Rule | None = None
    escalation: tuple[str, str] | None = None  # A code and a sentence.
    expires_at: datetime | None = None
    approvals: Sequence[Approval] = ()  # Those that count.
    ready_at: datetime | None = None  # When the last hold that matters ends.


def run(case: Case) -> Verdict:
    verdict = judge(case)
    record(case, verdict)
    return verdict


def judge(case: Case, presented: Sequence[Approval] | None = None) -> Verdict:
    """What the plan's status should be now. It writes nothing."""
    plan = case.plan
    try:
        matter = matter_of(plan)
    except PlanAltered as error:
        return Verdict(Status.DENIED, error.code, str(error))
    if plan.status and case.now >= plan.expires_at:
        return _expired(plan)
    if refusal := delegations.refusal(case.delegation, plan, case.now):
        return Verdict(Status.DENIED, refusal.code, refusal.message)
    if case.policy_error:
        return Verdict(Status.DENIED, "policy_invalid", case.policy_error)
    if (rule := case.policy.rule_for(matter)) is None:
        detail = "No rule of the policy covers this." if case.revision else "No policy is active."
        return Verdict(Status.DENIED, "no_rule", detail)
    if rule.then is Then.DENY:
        return Verdict(Status.DENIED, "policy_denied", f'The rule "{rule.name}" denies it.', rule)

    exceeded = [use for use in caps.uses(case.policy, plan, case.now) if use.exceeded]
    for use in exceeded:
        if use.cap.then is Then.DENY:
            return Verdict(Status.DENIED, "cap_exceeded", use.excess, rule)
    escalation = _escalation(plan, exceeded, case.now)
    if escalation and rule.then is Then.ALLOW:
        rule = case.policy.asking_rule_for(matter, rule)

    expires_at = plan.created_at + timedelta(seconds=rule.expires_seconds)
    if plan.status:  # A new policy can shorten a plan's life, but never lengthen it.
        expires_at = min(expires_at, plan.expires_at)
    if case.now >= expires_at:
        return _expired(plan)
    verdict = Verdict(Status.APPROVED, rule=rule, escalation=escalation, expires_at=expires_at)
    if rule.then is Then.ALLOW:
        return replace(verdict, detail=f'The rule "{rule.name}" allows it.', ready_at=case.now)
    return _count(case, verdict, rule, _own_approvals(plan) if presented is None else presented)


def record(case: Case, verdict: Verdict) -> None:
    plan, rule = case.plan, verdict.rule
    told_before = (plan.status, plan.rule, plan.group, plan.quorum, plan.passkey)
    plan.revision = case.revision
    if rule:
        plan.rule, plan.group, plan.passkey = rule.name, rule.group, rule.passkey
        plan.quorum = rule.quorum if rule.then is Then.ASK else 0
    if verdict.escalation:
        plan.escalation, plan.escalation_detail = verdict.escalation
    plan.expires_at = verdict.expires_at or plan.expires_at
    if verdict.status in OPEN:
        plan.decided_at = (plan.decided_at or case.now) if _by_people(verdict) else None
        times = (verdict.ready_at, plan.expires_at, case.delegation.expires_at)
        plan.due_at = min(time for time in times if time)
    if told_before != (verdict.status, plan.rule, plan.group, plan.quorum, plan.passkey):
        case.note(
            verdict.status.value,
            revision=plan.revision_id,
            rule=rule and rule.name,
            group=plan.group,
            quorum=plan.quorum,
            reason=verdict.reason,
            detail=verdict.detail,
            expires_at=verdict.expires_at,
        )
    transitions.move(plan, verdict.status, case.now, reason=verdict.reason, detail=verdict.detail)
    if verdict.reason == PlanAltered.code:
        incidents.raise_for(plan.id, PlanAltered.code, verdict.detail)


def matter_of(plan: Plan) -> Matter:
    """What policy looks at, once the copied columns are seen to agree with the bytes."""
    document = plan.document
    agrees = (document.action, document.version) == (plan.action, plan.version)
    if agrees and (action := actions.find(plan.action, plan.version)):
        try:
            amount = action.amount_of(document.arguments) or (None, None)
            payee = action.payee_of(document.arguments)
            agrees = (*amount, payee) == (plan.amount_minor, plan.currency, plan.payee)
        except InvalidInput:
            agrees = False
    if not agrees:
        raise PlanAltered("The plan's stored action, amount or payee differs from its bytes.")
    return Matter(plan.action, plan.agent_id, document.arguments, plan.amount_minor, plan.currency)


def _by_people(verdict: Verdict) -> bool:
    return verdict.status is Status.APPROVED and bool(verdict.approvals)


def _own_approvals(plan: Plan) -> list[Approval]:
    if not plan.status:
        return []
    return list(Approval.objects.filter(plan=plan).select_related("person").order_by("id"))


def _count(case: Case, verdict: Verdict, rule: Rule, approvals: Sequence[Approval]) -> Verdict:
    judged = [(each, approvers.defect(each, case.plan, rule, case.now)) for each in approvals]
    good = list({each.seat_id: each for each, defect in judged if defect is None}.values())
    if len(good) >= rule.quorum:
        # A hold that was promised to an approver survives a policy that shortens it.
        hold = timedelta(seconds=rule.hold_seconds)
        ends = sorted(max(each.hold_until, each.created_at + hold) for each in good)
        names = " and ".join(each.person.get_username() for each in good)
        detail = f"Approved by {names}."
        return replace(verdict, detail=detail, approvals=good, ready_at=ends[-1])

    reason, cause = verdict.escalation or (None, "")
    if judged and (defect := judged[-1][1]):
        reason, cause = defect.code, defect.message
    missing = rule.quorum - len(good)
    detail = (
        f"{cause} It needs {counted(missing, 'more approval' if good else 'approval')}"
        f'{f" from the group {rule.group}" if rule.group else ""} under the rule "{rule.name}".'
    )
    status = Status.AWAITING_APPROVAL
    return replace(verdict, status=status, reason=reason, detail=detail.strip(), approvals=good)


def _escalation(plan: Plan, exceeded: list[caps.Use], now: datetime) -> tuple[str, str] | None:
    if plan.escalation:
        return plan.escalation, plan.escalation_detail
    if plan.predecessor_id:
        return "amended", "An amended plan always needs another person's approval."
    if plan.business_key is None and _has_look_alike_in_doubt(plan, now):
        return "look_alike_unknown", "The outcome of an operation just like it is still unknown."
    if exceeded:
        return "cap_exceeded", exceeded[0].excess
    return None


def _has_look_alike_in_doubt(plan: Plan, now: datetime) -> bool:
    alike = Plan.objects.filter(likeness=plan.likeness, status__in=(Status.IN_PROGRESS, *IN_DOUBT))
    statuses = dict(alike.values_list("id", "status"))
    if any(status in IN_DOUBT for status in statuses.values()):
        return True
    # A send whose lease has run out is unknown, even before a worker has written that down.
    return (
        bool(statuses) and Operation.objects.filter(id__in=statuses, lease_until__lte=now).exists()
    )


def _expired(plan: Plan) -> Verdict:
    if plan.status == Status.APPROVED and plan.quorum:
        return Verdict(
            Status.EXPIRED, "approval_expired", "Its approval expired before it was sent."
        )
    waited_for = "sent" if plan.status == Status.APPROVED else "approved"
    return Verdict(Status.EXPIRED, "plan_expired", f"It was not {waited_for} in time.")
