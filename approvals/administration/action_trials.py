"""Show what a proposal would become, and how a reply would be judged. Nothing is recorded."""

import copy
import json
from dataclasses import replace
from typing import Any

from approvals import plans, traits
from approvals.actions import Action
from approvals.connectors.defined import DefinedAction
from approvals.connectors.verdicts import Verdict
from approvals.lifecycle.admit import provider_key
from approvals.plans import PlanDocument
from effects import canonical, interface, redaction
from effects.errors import InvalidInput, UsageError
from effects.money import format_money

#: A plan's key comes from its operation ID, which a trial does not have.
SAMPLE_KEY_OF = "trial"
OUTCOMES = {
    Verdict.APPLIED: "Applied.",
    Verdict.PENDING: "Pending. It is not resent, and a probe or an operator settles it.",
    Verdict.REFUSED: "Refused. It is not applied, unless an earlier attempt is in doubt.",
    Verdict.RETRY: "The provider did nothing. It is sent again later.",
    Verdict.UNKNOWN: "Unknown.",
    Verdict.REPORTS_FAILURE: "Unknown, and never resent.",
}


def run(action: Action, arguments: Any, reply: str | None = None) -> dict[str, Any]:
    """Validate, read the facts and freeze, as a proposal does. No write is sent."""
    if reply is not None and (action.read_only or not isinstance(action, DefinedAction)):
        raise UsageError("Only the reply to a write in actions.toml can be judged.")
    plan, key = validated(action, arguments), provider_key(SAMPLE_KEY_OF)
    if action.read_only:
        return {"action": action.name, "request": traits.of(action).request_text(plan, key)}
    amount = action.amount_of(traits.of(action).with_defaults(plan.arguments))
    plan = with_facts(action, plan)
    report = {
        "action": action.name,
        "summary": action.describe(plan),
        "amount": format_money(*amount) if amount else None,
        "facts": plan.facts,
        "plan": json.loads(plans.freeze(plan)),
        "request": traits.of(action).request_text(plan, key),
        "recovery": action.recovery,
    }
    if isinstance(action, DefinedAction):
        report["probe"] = action.probe_text(plan, key)
        if reply is not None:
            report["reply"] = _judged(action, plan, key, reply)
    return report


def validated(action: Action, arguments: Any) -> PlanDocument:
    if not isinstance(arguments, dict):
        raise InvalidInput("must be a JSON object", "arguments")
    if not action.read_only:
        canonical.refuse_rounded(arguments, "arguments")
    checked, order = action.validate(arguments), traits.of(action).order_of(arguments)
    return PlanDocument(action.name, action.version, checked, {}, {}, order)


def with_facts(action: Action, plan: PlanDocument) -> PlanDocument:
    if isinstance(action, DefinedAction):  # Turns are kept in the ledger, and there may be none.
        action = copy.copy(action)
        action.connector = replace(action.connector, limit=None)
    try:
        reading = interface.call(action.read, plan.arguments)
    except InvalidInput:
        raise
    except Exception as error:
        raise UsageError(f"The facts cannot be read. {redaction.describe(error)}") from error
    version = reading.version or plan.version
    return replace(
        plan, version=version, expected=dict(reading.expected), facts=dict(reading.facts)
    )


def _judged(action: DefinedAction, plan: PlanDocument, key: str, text: str) -> dict[str, Any]:
    connector = action.connector
    reply = connector.call.pasted(canonical.storable(text).encode())
    verdict, why = connector.judge(reply, action.inputs(plan, key))
    if verdict is Verdict.UNKNOWN and not why:
        why = "Neither rejected_on nor a condition covers it."
    applied = verdict is Verdict.APPLIED
    return {
        "verdict": "unknown" if verdict is Verdict.REPORTS_FAILURE else verdict.value,
        "outcome": f"{OUTCOMES[verdict]} {why}".strip(),
        "reference": connector.verdicts.reference(reply.data) if applied else None,
        "result": redaction.masked(reply.result) if applied else None,
    }
