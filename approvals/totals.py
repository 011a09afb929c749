"""Add up a plan's lines, and compare them with its amount. Pure."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from approvals import hints, pointers
from approvals.actions import Action
from effects.money import format_money


def minor_per_unit(action: Action, arguments: Mapping[str, Any]) -> Fraction | None:
    """Find how many ISO minor units one unit of the amount's argument is worth: 1, or 100."""
    if action.money and (amount := action.amount_of(arguments)):
        given = hints.number(arguments.get(action.money[0]))
        return amount[0] / given if given else None
    return None


def of_lines(action: Action, arguments: Mapping[str, Any]) -> int | None:
    """Add up the declared lines, to the nearest minor unit. None if they cannot be added up."""
    lines = hints.of(action).lines
    if lines is None or (amount := action.amount_of(arguments)) is None:
        return None
    total, scale = lines.sum_of(arguments, amount[1]), minor_per_unit(action, arguments)
    return None if total is None or scale is None else round(total * scale)


def excess_of_lines(action: Action, arguments: Mapping[str, Any]) -> str | None:
    """Say if the lines come to more than the amount, or might because they cannot be added up."""
    lines = hints.of(action).lines
    if lines is None or pointers.at(arguments, lines.at) in (pointers.ABSENT, None, []):
        return None
    if (amount := action.amount_of(arguments)) is None:
        return None
    if (total := of_lines(action, arguments)) is None:
        return "The lines cannot be added up, as one lacks a number or is in another currency."
    if total <= amount[0]:
        return None
    stated, excess = format_money(*amount), format_money(total - amount[0], amount[1])
    return (
        f"The lines add up to {format_money(total, amount[1])}, which is {excess} more than the "
        f"stated {stated}."
    )
