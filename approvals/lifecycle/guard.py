"""What the ledger calls for an admitted plan: before every send, and after every outcome."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from django.contrib.auth.models import User
from django.db.models import QuerySet

from approvals import plans
from approvals.authority import approvers, chain, delegations, locks, policies, readers
from approvals.authority.chain import Seat
from approvals.errors import PlanAltered
from approvals.files import attachments
from approvals.lifecycle import on_the_desk, passing, policy_inputs, transitions, unsent
from approvals.models import Approval, Permit, Plan
from approvals.passkeys import trust
from approvals.policy.rules import Policy, Route, RuleFailed, Then
from approvals.statuses import IN_DOUBT, Status
from effects import canonical, interface, seam, sql
from effects.contracts import EffectStatus
from effects.models import Operation
from effects.registry import Guard, Summary, Unsent
from effects.web.roles import Role

_PLAN_STATUSES: Mapping[str, Status] = {
    EffectStatus.PREPARED: Status.IN_PROGRESS,
    EffectStatus.DISPATCHED: Status.IN_PROGRESS,
    EffectStatus.OUTCOME_UNKNOWN: Status.UNKNOWN,
    EffectStatus.RECONCILING: Status.UNKNOWN,
    EffectStatus.QUARANTINED: Status.QUARANTINED,
    EffectStatus.CONFIRMED: Status.APPLIED,
    EffectStatus.REJECTED: Status.NOT_APPLIED,
}
DETAILS = {
    # A pause or a back-off may hold it, so this must not claim that anything has left.
    Status.IN_PROGRESS: "It is cleared for sending, and has no outcome yet.",
    Status.UNKNOWN: "It was sent, and whether it was applied is not yet known.",
    Status.QUARANTINED: "Whether it was applied is not known. An operator must find out.",
    Status.APPLIED: "It was applied.",
    Status.NOT_APPLIED: "It was not applied.",
}


class PermitGuard(Guard):
    def lock_names(self, operation_id: str) -> Sequence[str]:
        return locks.of_authority(operation_id.partition("/")[0])

    def refusal(self, operation: Operation, now: datetime) -> str | None:
        """Say why the permit does not allow a send now, if it does not."""
        permit = sql.find(Permit, "plan_id", operation.id)
        plan = sql.find(Plan, "id", operation.id)
        if permit is None or plan is None:
            return "It has no permit."
        permit.plan = plan
        texts = (plan.canonical, plans.as_sent(plan.canonical, permit.passed))
        if (permit.digest, operation.fingerprint) != tuple(map(canonical.digest, texts)):
            detail = "The plan's bytes are not those that its permit names."
            interface.raise_incident(operation.id, PlanAltered.code, detail)
            return detail
        try:
            plan.document = plans.thaw(plan.canonical, permit.digest)
        except PlanAltered as error:  # A later release may have admitted it.
            return str(error)
        try:
            attachments.Verifier().require_intact(plan)
        except PlanAltered as error:
            interface.raise_incident(operation.id, PlanAltered.code, str(error))
            return str(error)
        if passing.lacks_values(permit):
            return passing.why_unfit(plan)
        # Compared by number: activating the same text again must not revive old permits.
        active = policies.active()
        if active is None or active.number != permit.revision_id:
            return f"Policy revision {permit.revision_id}, which allowed it, is no longer active."
        if lapsed := delegations.lapse(delegations.get(permit.delegation_id), now):
            return lapsed.message
        if now >= permit.expires_at:
            return "Its permit has expired."
        return _lack_of_signatures(permit, operation, policies.policy_of(active), now)

    def on_status_change(self, operations: Sequence[Operation], now: datetime) -> None:
        """Copy the ledger's status to each plan. This is where a plan becomes `applied`."""
        # Admission has already put the plan of a first send in progress.
        by_id = {each.id: each for each in operations if not _is_first_send(each)}
        moves = []
        for plan in sql.load(Plan, "id", list(by_id)):
            operation = by_id[plan.id]
            status = _PLAN_STATUSES[operation.status]
            if operation.status == EffectStatus.DISPATCHED and operation.uncertain_since:
                status = Status.UNKNOWN  # A resend does not end the doubt about the first send.
            state = (status, *_explanation(status, operation))
            if not plan.final and (plan.status, plan.reason, plan.detail) != state:
                moves.append(transitions.Move(plan, *state))
        transitions.move(moves, now)

    def summaries(self, operation_ids: Sequence[str]) -> Mapping[str, Summary]:
        return on_the_desk.summaries(operation_ids)

    def hidden_from(self, person: User) -> QuerySet[Plan]:
        return readers.hidden_from(person, seam.now())

    def unsent(
        self, contract_names: Collection[str] | None, since: datetime, now: datetime
    ) -> Unsent:
        return unsent.count(contract_names, since, now)


def doubt(plan: Plan) -> str:
    """Say why the plan's outcome is not known, unless it is known or the plan's detail says why."""
    operation = sql.find(Operation, "id", plan.id) if plan.status in IN_DOUBT else None
    why = operation.why_unknown() if operation else ""
    return "" if why in plan.detail else why


def _is_first_send(operation: Operation) -> bool:
    return operation.attempt_count == 1 and operation.status == EffectStatus.DISPATCHED


def _explanation(status: Status, operation: Operation) -> tuple[str | None, str]:
    """Return the reason and the detail of a plan that has this status."""
    if status is Status.NOT_APPLIED:
        is_unfit = operation.reason == "not_authorised" and passing.is_why(operation.error)
        return passing.UNFIT if is_unfit else operation.reason, operation.error or DETAILS[status]
    if status in IN_DOUBT and operation.reports_failure:
        return operation.reason, f"{DETAILS[status]} {operation.error}"
    return operation.reason if status is Status.QUARANTINED else None, DETAILS[status]


def _lack_of_signatures(
    permit: Permit, operation: Operation, policy: Policy, now: datetime
) -> str | None:
    """Verify the signatures again where the rule demands them, since a permit can be forged."""
    if not any(rule.passkey for rule in policy.rules):
        return None
    plan = permit.plan
    proposal = policy_inputs.of(plan)
    if (operation.contract_name, operation.contract_version) != (plan.action, plan.version):
        return "It is not the action that its plan names."
    try:
        rule = policy.rule_for(proposal)
        if rule is None or rule.then is Then.DENY or plan.digest != permit.digest:
            return "The policy does not allow its plan."
        route = policy.route_for(proposal, rule, escalated=bool(plan.escalation))
    except RuleFailed as error:
        return str(error)
    if not route.rule.passkey:
        return None
    given = plan.approvals.filter(id__in=permit.approval_ids).select_related("person", "seat")
    approvals = list(given.order_by("id"))
    objections = {a.id: trust.signature_refusal(a, plan, required=True) for a in approvals}
    seats = [_seat_at_the_time(each, route) for each in approvals]
    amenders = approvers.amenders(plan)
    ready_at = chain.follow(plan, route, approvals, seats, amenders, objections, now).ready_at
    if ready_at is None or now < ready_at:
        return f'It lacks the passkey signatures that the rule "{route.rule.name}" demands.'
    return None


def _seat_at_the_time(approval: Approval, route: Route) -> Seat:
    """Rebuild the seat as the approval recorded it. To leave a group later ends no permit."""
    unrecorded = [group for stage in route.stages for group in stage.groups]
    groups = unrecorded if approval.groups is None else approval.groups
    return Seat(
        approval.person_id, approval.seat_id, frozenset([*groups, Role.APPROVER.group_name])
    )
