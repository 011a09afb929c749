"""What an agent can do: propose, withdraw, and read."""

import re
from collections.abc import Mapping
from typing import Any

from django.conf import settings

from approvals import actions, drafting
from approvals.authority import cases, delegations, review
from approvals.authority.cases import Case
from approvals.errors import DestinationUnavailable, Duplicate, PlanAltered, TooManyWaiting
from approvals.models import Agent, Plan
from approvals.statuses import LIVE, Status
from effects import canonical, redaction, seam, sql
from effects.errors import CounterfoilError, InvalidInput, OperationConflictError, Refused
from effects.running import async_bridge

OPERATION_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}")
MAX_NOTE_CHARACTERS = 4000
DEFAULT_MAX_WAITING = 1000


def propose(
    agent: Agent, operation_id: str, action: str, arguments: Mapping[str, Any], note: str = ""
) -> tuple[Plan, bool]:
    """The plan for this operation, and whether it was recorded before."""
    if not OPERATION_ID.fullmatch(operation_id):
        raise InvalidInput(
            "must be 1 to 128 ASCII letters, digits and _.:- and start with a letter or digit",
            "operation_id",
        )
    check_text(note, "note")
    plan_id = f"{agent.name}/{operation_id}"
    if recorded := sql.find(Plan, "id", plan_id):
        return _replay(recorded, action, arguments), True

    delegation = delegations.latest(agent.name)
    plan = drafting.draft(plan_id, delegation, actions.named(action), arguments, note)
    with cases.opened("propose", plan) as case:
        if case.plan is not plan:  # The same call, sent twice at once.
            return _replay(case.plan, action, arguments), True
        record(case, actor=f"agent:{agent.name}")
        if plan.status == Status.AWAITING_APPROVAL:
            _refuse_too_many(agent)
    return plan, False


def record(case: Case, actor: str) -> None:
    """Store a drafted plan with its first review."""
    plan = case.plan
    if plan.reason and not delegations.refusal_of_action(case.delegation, plan.action, case.now):
        # It has no expected revisions, no facts and no business key, so it must never run.
        raise DestinationUnavailable(
            "The agent's authority came back before the destination was read. Nothing was "
            "recorded, so repeat the same call."
        )
    _refuse_duplicate(plan)
    plan.created_at = plan.expires_at = case.now
    case.note(
        "proposed",
        actor,
        action=plan.action,
        version=plan.version,
        digest=plan.digest,
        amount_minor=plan.amount_minor,
        currency=plan.currency,
        payee=plan.payee,
        agent=plan.agent_id,
        subject=case.delegation.subject.get_username(),
        delegation=plan.delegation_id,
        note=plan.note,
        predecessor=plan.predecessor_id,
    )
    review.run(case)


def withdraw(agent: Agent, operation_id: str) -> Plan:
    """Repeatable. A plan that has ended unsent in some other way is returned as it is."""
    with cases.opened("withdraw", cases.find(f"{agent.name}/{operation_id}")) as case:
        if case.plan.admitted:
            raise Refused("conflict", "It has been admitted, so it is too late to withdraw it.")
        if case.plan.open:
            case.end(Status.WITHDRAWN, f"agent:{agent.name}", "withdrawn", "The agent withdrew it.")
    return case.plan


def query(agent: Agent, action: str, arguments: Mapping[str, Any]) -> Any:
    """Pass a read straight through. It needs a delegation, but no plan, and leaves no record."""
    definition = actions.named(action)
    if not definition.read_only:
        raise InvalidInput(f"{action} writes, so it must be proposed", "action")
    delegation = delegations.latest(agent.name)
    if refusal := delegations.refusal_of_action(delegation, action, seam.now()):
        raise refusal
    checked = definition.validate(arguments)
    try:
        return redaction.masked(async_bridge.call(definition.query, checked))
    except CounterfoilError:
        raise
    except Exception as error:
        raise drafting.unavailable(definition, error) from error


def check_text(text: str, field: str) -> None:
    canonical.encode(text, field)
    if len(text) > MAX_NOTE_CHARACTERS:
        raise InvalidInput(f"is longer than {MAX_NOTE_CHARACTERS:,} characters", field)


def _replay(plan: Plan, action: str, arguments: Mapping[str, Any]) -> Plan:
    """Recognised by action and arguments alone, so the destination is not asked again."""
    if drafting.fingerprint(action, arguments) == plan.proposal_digest:
        return plan
    definition = actions.find(action, plan.version) or actions.named(action)
    if action != plan.action:
        raise OperationConflictError(plan.operation_id, ["action"])
    checked = definition.validate(arguments)  # A default that is now spelled out is no change.
    try:
        differences = list(canonical.differences(plan.document.arguments, checked, "arguments"))
    except PlanAltered:
        differences = ["arguments"]
    if differences:
        raise OperationConflictError(plan.operation_id, differences)
    return plan


def _refuse_duplicate(plan: Plan) -> None:
    if plan.business_key is None:
        return
    live = Plan.objects.filter(business_key=plan.business_key, status__in=LIVE)
    for holder in live.only("agent", "status"):  # There is at most one.
        own = holder.agent_id == plan.agent_id
        which = f"Operation {holder.operation_id}" if own else "Another agent's operation"
        key = ", ".join(actions.named(plan.action).business_key)
        raise Duplicate(
            f"{which} has the same {key} and is {holder.status.replace('_', ' ')}. "
            "Do not propose this again under another ID."
        )


def _refuse_too_many(agent: Agent) -> None:
    most = getattr(settings, "COUNTERFOIL_MAX_WAITING", DEFAULT_MAX_WAITING)
    if agent.plans.filter(status=Status.AWAITING_APPROVAL).count() > most:
        raise TooManyWaiting(
            f"This agent already has {most:,} plans waiting for approval. Nothing was recorded. "
            "Withdraw some, or wait until they are decided."
        )
