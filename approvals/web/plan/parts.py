"""What the templates that draw one plan need, on its own page or on its sequence's."""

import json
import logging
from typing import Any

from approvals import plans, traits
from approvals.errors import PlanAltered
from approvals.lifecycle import admit, guard, passing
from approvals.models import Plan
from approvals.web import display
from approvals.web.plan import (
    chain,
    destination_check,
    differences,
    new_warnings,
    payee_history,
    protection,
    warnings,
)
from approvals.web.plan.state import PlanState
from approvals.web.plan.warnings import PlanWarning
from effects import interface, redaction
from effects.models import Operation
from effects.text import visible

logger = logging.getLogger(__name__)


def changing(state: PlanState) -> dict[str, Any]:
    """Its status, its chain and its outcome. A poll draws these again."""
    plan = state.plan
    operation = Operation.objects.filter(id=plan.id).first() if plan.admitted else None
    known = {} if state.altered else plan.document.arguments
    return {
        "plan": plan,
        "state": state,
        "chain": chain.of(state),
        "operation": operation,
        "doubt": guard.doubt(plan),
        "result": _said_by_provider(operation.output, known) if operation else {},
        "evidence": _said_by_provider(operation.evidence, {}) if operation else {},
    }


def signed(state: PlanState) -> dict[str, Any]:
    """Its bytes and its request. To come across altered bytes raises an incident."""
    plan = state.plan
    if state.altered:
        interface.raise_incident(plan.id, PlanAltered.code, state.altered)
    has_request = not state.altered and (state.open or plan.admitted)
    return {
        "bytes_escaped": visible(plan.canonical) != plan.canonical,
        "request_text": _request_text(plan) if has_request else None,
    }


def checks(state: PlanState, stale: PlanWarning | None) -> dict[str, Any]:
    """What to read before deciding an open plan, given what a check of its facts found."""
    plan, action = state.plan, state.plan.definition
    return {
        "warnings": warnings.for_plan(state),
        "payee_history": payee_history.of(plan, state.person, state.now),
        "reads_destination": destination_check.applies_to(plan),
        "protections": protection.sentences(action, plan.document) if action else [],
        **facts(plan, stale),
    }


def facts(plan: Plan, stale: PlanWarning | None) -> dict[str, Any]:
    unchecked = display.unchecked_facts(plan)
    return {
        "plan": plan,
        "stale": stale,
        "facts_seen": new_warnings.facts_key(stale),
        "facts_compared": bool(plan.document.facts.keys() - unchecked or plan.document.expected),
        "facts_unchecked": unchecked,
    }


def _said_by_provider(text: str | None, known: dict[str, Any]) -> dict[str, Any]:
    """Read what a provider said, without the fields that only repeat `known`."""
    if (value := json.loads(text or "null")) is None:
        return {}
    said = value if isinstance(value, dict) else {"result": value}
    return {each.name: each.after for each in differences.between(known, said) if each.name in said}


def _request_text(plan: Plan) -> str | None:
    if (action := plan.definition) is None:
        return None
    # A request may encode or refuse words, so a plain mark holds each pending value's place.
    passed = passing.pinned(plan)
    pending = [each for each in plan.document.references if each.at not in passed]
    marks = {each: f"{plan.digest[:16]}x{number}x" for number, each in enumerate(pending)}
    document = plans.with_values(plan.document, passed | {r.at: marks[r] for r in pending})
    try:
        text = traits.of(action).request_text(document, admit.provider_key(plan.id))
    except Exception as error:  # The plan can be judged without it.
        logger.warning("The request of %s was not shown: %s", plan.id, redaction.describe(error))
        return None
    for reference, mark in marks.items():
        text = text and text.replace(mark, visible(reference.words))
    return text and str(redaction.masked(text))
