"""From untrusted arguments to a plan that is ready to be recorded."""

import logging
from collections.abc import Mapping
from typing import Any

from approvals import actions, plans
from approvals.actions import Action, Reading
from approvals.authority import delegations
from approvals.errors import DestinationUnavailable
from approvals.models import Delegation, Plan
from approvals.policy.rules import plain_spelling
from effects import canonical, redaction, seam
from effects.errors import InvalidInput
from effects.running import async_bridge

logger = logging.getLogger(__name__)


def draft(
    plan_id: str, delegation: Delegation, action: Action, arguments: Mapping[str, Any], note: str
) -> Plan:
    """Validate, read the destination and freeze. No transaction is open, and nothing is saved.

    A draft with a `reason` was made without authority, and is fit only to be denied.
    """
    if action.read_only:
        raise InvalidInput(f"{action.name} only reads, so it is called and not proposed", "action")
    checked = action.validate(arguments)
    amount_minor, currency = action.amount_of(checked) or (None, None)
    payee = action.payee_of(checked)
    # The plan goes back to the agent, so one without authority learns nothing of the destination,
    # nor of other agents' business keys.
    refusal = delegations.refusal_of_action(delegation, action.name, seam.now())
    reading = Reading() if refusal else read(action, checked)
    version = reading.version or action.version
    text = plans.freeze(
        plans.PlanDocument(
            action.name, version, checked, dict(reading.expected), dict(reading.facts)
        )
    )
    # A provider may take `inv-42` for `INV-42`, so another spelling is the same key or payee.
    parts = [checked.get(name) for name in action.business_key]
    key = [plain_spelling(part) if isinstance(part, str | int) else part for part in parts]
    looks = [plain_spelling(payee), amount_minor, currency] if payee and amount_minor else checked
    return Plan(
        id=plan_id,
        agent_id=delegation.agent_id,
        subject_id=delegation.subject_id,
        delegation=delegation,
        canonical=text,
        digest=canonical.digest(text),
        proposal_digest=fingerprint(action.name, arguments),
        note=note,
        action=action.name,
        version=version,
        amount_minor=amount_minor,
        currency=currency,
        payee=payee,
        business_key=fingerprint(action.name, key) if key and not refusal else None,
        likeness=fingerprint(action.name, looks),
        reason=refusal.code if refusal else None,
    )


def read(action: Action, arguments: Mapping[str, Any]) -> Reading:
    """What the destination says now."""
    try:
        reading: Reading = async_bridge.call(action.read, arguments)
    except InvalidInput:
        raise
    except Exception as error:
        raise unavailable(action, error) from error
    try:
        canonical.encode({"expected": dict(reading.expected), "facts": dict(reading.facts)})
        if reading.version and not actions.find(action.name, reading.version):
            raise LookupError(f"Version {reading.version} is not registered.")
    except Exception as error:  # The action's fault, or the destination's; never the agent's.
        raise unavailable(action, error) from error
    return reading


def fingerprint(action_name: str, value: object) -> str:
    return canonical.digest(canonical.encode({"action": action_name, "arguments": value}))


def unavailable(action: Action, error: Exception) -> DestinationUnavailable:
    logger.warning("The destination of %s was not read: %s", action.name, redaction.describe(error))
    return DestinationUnavailable(
        f"The destination of {action.name} could not be read. Nothing was recorded, so repeat "
        "the same call in a moment."
    )
