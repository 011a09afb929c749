"""Finds mistakes in a rule's conditions and `groups`, by the schemas of its actions. Pure."""

import difflib
from collections.abc import Iterator, Sequence
from itertools import product

from django.utils.text import get_text_list

from approvals.expressions import EACH, EvaluationError, Expression
from approvals.policy import patterns
from approvals.policy.action_schema import ANY_CURRENCY, ActionSchema
from approvals.policy.rules import Rule
from effects.money import MAX_AMOUNT_MINOR, is_currency


def problems(rule: Rule, covered: Sequence[ActionSchema]) -> Iterator[str]:
    """`covered` has the actions whose plans can reach the rule's condition."""
    places: list[tuple[str, Expression | None]] = [("its condition", rule.when)]
    for stage in rule.stages:
        places.append((f'the condition of the stage "{stage.name}"', stage.when))
        places.append((f'the groups of the stage "{stage.name}"', stage.groups))
    for place, expression in places:
        if expression and covered:
            yield from _unknown_fields(expression, place, covered)
            yield from _amounts(expression, place, rule, covered)
    yield from _skipped_stages(rule, covered)


def without_a_stage(
    rule: Rule, covered: Sequence[ActionSchema], amounts: Sequence[int]
) -> Iterator[tuple[int, str]]:
    """List those of the amounts, with a currency, that fit the rule and none of its stages."""
    conditions = [stage.when for stage in rule.stages if stage.when]
    if not conditions or len(conditions) < len(rule.stages):
        return
    codes = _currencies(rule, covered)
    if ANY_CURRENCY in codes:
        codes |= {code for when in conditions for code in when.compared_to("currency")}
    for code, amount in product(sorted(filter(is_currency, codes - {ANY_CURRENCY})), amounts):
        fits = amount <= (rule.up_to_minor or MAX_AMOUNT_MINOR)
        fits = fits and (not rule.when or _outcome(rule.when, code, amount) is True)
        if fits and all(_outcome(when, code, amount) is False for when in conditions):
            yield amount, code


def _unknown_fields(
    expression: Expression, place: str, covered: Sequence[ActionSchema]
) -> Iterator[str]:
    for path in expression.deep_paths:
        beside = {each.action.name: each.names_beside(path) for each in covered}
        lacking = {action: names for action, names in beside.items() if names is not None}
        if not lacking or (len(lacking) < len(covered) and expression.tests_presence):
            continue
        written = ".".join(path).replace(f".{EACH}", EACH)
        known = [name for names in lacking.values() for name in names]
        close = difflib.get_close_matches(path[-1], known, n=1)
        yield (
            f"reads {written} in {place}, but there is no such field in "
            f"{get_text_list([*lacking])}.{f' Did you mean {close[0]}?' if close else ''}"
        )


def _amounts(
    expression: Expression, place: str, rule: Rule, covered: Sequence[ActionSchema]
) -> Iterator[str]:
    for code in dict.fromkeys(expression.compared_to("currency")):
        if not is_currency(code):
            yield f'compares the currency with "{code}" in {place}. Write a code such as "EUR".'
        elif rule.currency not in (None, code) or not any(each.takes(code) for each in covered):
            yield f"names {code} in {place}, but none of its plans can be in {code}."
    above, _ = patterns.split_condition(expression.source)
    if above and above.minor == 0:
        yield f"has a limit of 0 in {place}, and every amount is above 0."
    currencies = _currencies(rule, covered)
    is_mixed = len(currencies) > 1 or ANY_CURRENCY in currencies
    is_told = any(each and _reads(each, 1, covered) for each in (expression, rule.when))
    if is_mixed and _reads(expression, 0, covered) and not is_told:
        yield (
            f"compares the amount in {place} without its currency, so the same figure "
            "would hold for every currency. Give the rule a currency."
        )


def _skipped_stages(rule: Rule, covered: Sequence[ActionSchema]) -> Iterator[str]:
    """Find stages for large amounts that no amount in some other currency would reach."""
    conditions = {stage.name: stage.when for stage in rule.stages if stage.when}
    named = {code for when in conditions.values() for code in when.compared_to("currency")}
    others = [
        code
        for code in _currencies(rule, covered) - named
        if not rule.when or _outcome(rule.when, code) is not False
    ]
    for name, when in conditions.items():
        is_a_limit = when.uses("amount_minor") and when.compared_to("currency")
        if is_a_limit and any(_outcome(when, code) is False for code in others):
            yield f'lets a plan in another currency skip the stage "{name}", however large.'


def _currencies(rule: Rule, covered: Sequence[ActionSchema]) -> set[str]:
    if rule.currency:
        return {rule.currency}
    return {code for each in covered for code in each.currencies}


def _reads(expression: Expression, part: int, covered: Sequence[ActionSchema]) -> bool:
    """Say whether it reads a part of `Action.money`: 0 is the amount, and 1 its currency."""
    arguments = [each.action.money[part] for each in covered if each.action.money]
    return expression.uses(("amount_minor", "currency")[part]) or any(
        expression.uses("arguments", name) for name in arguments
    )


def _outcome(when: Expression, currency: str, amount_minor: int = MAX_AMOUNT_MINOR) -> object:
    """Evaluate for an amount, by default the largest. None if it fails or reads anything else."""
    try:
        return when.value({"currency": currency, "amount_minor": amount_minor})
    except EvaluationError:
        return None
