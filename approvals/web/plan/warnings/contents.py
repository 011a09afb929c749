"""Warn of what is wrong within one plan: its text, its lines, and what its action finds."""

import re
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

from approvals import hints, totals
from approvals.actions import Action
from approvals.plans import PlanDocument
from approvals.web.plan.warnings.warning import PlanWarning
from effects import canonical
from effects.money import format_money
from effects.text import visible

LINES_EXCEED = "lines_exceed_amount"
# Arguments that are added to the lines, or taken from them, to give the amount.
_CHARGE = re.compile(r"tax|vat|gst|shipping|freight|delivery|fee|charge|discount", re.IGNORECASE)
MAX_CHARGES = 6


def check(
    action: Action | None, document: PlanDocument, arguments: Mapping[str, Any]
) -> Iterator[PlanWarning]:
    """`arguments` has the provider's defaults too."""
    if any(visible(text, multiline=True) != text for text in _texts(vars(document))):
        detail = "Some fields hold characters that draw nothing. They are shown as escapes."
        yield PlanWarning("hidden_characters", "Hidden characters", detail)
    if action is None:
        return
    for sentence in dict.fromkeys(hints.own_warnings(action, document)):
        title, _, detail = sentence.strip().partition(". ")
        about = canonical.digest(canonical.storable(sentence))[:12]
        yield PlanWarning("from_action", title.removesuffix("."), detail, about=about)
    if excess := totals.excess_of_lines(action, arguments):
        yield PlanWarning(LINES_EXCEED, "The lines do not add up", excess, "bad")
    elif shortfall := _shortfall(action, arguments):
        yield PlanWarning("lines_below_amount", "The lines do not add up", shortfall)


def _texts(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, str):
            yield each
        elif isinstance(each, dict):
            waiting += [*each, *each.values()]
        elif isinstance(each, list):
            waiting += each


def _shortfall(action: Action, arguments: Mapping[str, Any]) -> str | None:
    total, money = totals.of_lines(action, arguments), action.amount_of(arguments)
    if total is None or money is None:
        return None
    amount, currency = money
    scale = totals.minor_per_unit(action, arguments) or 1
    charges = [
        -abs(value) if "discount" in name.lower() else value
        for name, given in arguments.items()
        if _CHARGE.search(name) and name not in (action.money or ())
        if (value := hints.number(given))
    ][:MAX_CHARGES]
    sums = (sum(some) for size in range(len(charges) + 1) for some in combinations(charges, size))
    if any(total + round(each * scale) == amount for each in sums):
        return None
    if any(0 < rate < 100 and abs(total * (1 + rate / 100) - amount) <= 1 for rate in charges):
        return None
    stated, rest = format_money(*money), format_money(amount - total, currency)
    return (
        f"The lines add up to {format_money(total, currency)}, which leaves {rest} of the "
        f"stated {stated} unexplained."
    )
