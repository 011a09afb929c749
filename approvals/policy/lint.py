"""Finds rules and caps that are valid but cannot do what their author meant. Pure."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from django.utils.text import get_text_list

from approvals.actions import Action
from approvals.policy import lint_expressions, wording
from approvals.policy.action_schema import ANY_CURRENCY, ActionSchema
from approvals.policy.rules import Cap, Policy, Rule, Then, same
from effects.money import format_money

# A rule with more combinations than this is compared whole, with one earlier rule at a time.
MAX_COMBINATIONS = 200


def warnings(policy: Policy, actions: Mapping[str, Action]) -> list[str]:
    if not policy.rules:
        return ["The policy has no rules, so it denies everything."]
    known = {name: ActionSchema(action) for name, action in actions.items()}
    found = []
    for index, rule in enumerate(policy.rules):
        problems = list(_impossible(rule, known)) or _shadowed(rule, policy.rules[:index])
        reached = [each for each in _covered(rule, known) if not _obstacle(rule, each)]
        problems += [*lint_expressions.problems(rule, reached), *_too_late(rule)]
        problems += _too_small(rule, policy.rules[:index], reached)
        found += [f"{title(index + 1, rule)} {problem}" for problem in problems]
    for number, cap in enumerate(policy.caps, 1):
        found += [
            f"{title(number, cap)} {problem}" for problem in _cap_problems(cap, policy, known)
        ]
    return found


def title(number: int, item: Rule | Cap) -> str:
    return f'{type(item).__name__} {number} ("{item.name}")'


def _covered(item: Rule | Cap, known: Mapping[str, ActionSchema]) -> list[ActionSchema]:
    return [known[name] for name in item.actions or known if name in known]


def _impossible(rule: Rule, known: Mapping[str, ActionSchema]) -> Iterator[str]:
    if rule.up_to_minor == 0:
        yield "can never match: every amount is above 0."
    for name in rule.actions:
        if name not in known:
            yield f"can never match {name}: that action is not registered."
    covered = _covered(rule, known)
    obstacles = {schema.action.name: _obstacle(rule, schema) for schema in covered}
    if covered and all(obstacles.values()):
        yield f"can never match: {'; '.join(filter(None, obstacles.values()))}."
        return
    for name, obstacle in obstacles.items():
        if obstacle and rule.actions:
            yield f"can never match {name}: {obstacle}."
    for name, values in rule.arguments.items():
        for value in values:
            if covered and not any(schema.accepts(name, value) for schema in covered):
                yield f"can never match {name} = {_toml(value)}: the schema refuses that value."


def _obstacle(rule: Rule, schema: ActionSchema) -> str | None:
    action = schema.action
    if action.read_only:
        return f"{action.name} only reads, and the policy judges writes"
    if rule.currency and action.money is None:
        return f"{action.name} has no amount or currency"
    if rule.currency and not schema.takes(rule.currency):
        return f"{action.name} does not accept {rule.currency}"
    for name, values in rule.arguments.items():
        if name not in schema.properties:
            return f"{action.name} has no argument {name}"
        if not any(schema.accepts(name, value) for value in values):
            listed = get_text_list([_toml(value) for value in values])
            return f"{action.name} does not accept {name} = {listed}"
    return None


def _too_late(rule: Rule) -> Iterator[str]:
    life = wording.period(rule.expires_seconds)
    for stage in rule.stages:
        waits = {"reminds": stage.remind_seconds, "falls back": stage.fallback_seconds}
        for verb, seconds in waits.items():
            if seconds and seconds >= rule.expires_seconds:
                yield (
                    f'never {verb} in the stage "{stage.name}": that takes '
                    f"{wording.period(seconds)}, and a plan expires after {life}."
                )


def _too_small(rule: Rule, earlier: Sequence[Rule], covered: Sequence[ActionSchema]) -> list[str]:
    """Find a plan that reaches a rule whose stages are all for larger amounts."""
    # An earlier rule's condition may hold, so it is assumed to.
    takers = [replace(each, when=None) for each in earlier]
    smallest = sorted({1, *((each.up_to_minor or 0) + 1 for each in earlier)})
    for amount, code in lint_expressions.without_a_stage(rule, covered, smallest):
        if not _shadowing_rules(replace(rule, currency=code, up_to_minor=amount), takers):
            return [f"denies a plan of {format_money(amount, code)}: none of its stages applies."]
    return []


def _shadowed(rule: Rule, earlier: Sequence[Rule]) -> list[str]:
    if not (shadows := _shadowing_rules(rule, earlier)):
        return []
    names = get_text_list([f'"{name}"' for name in shadows], "and")
    verb = "comes first and takes" if len(shadows) == 1 else "come first and take"
    problem = f"can never match: {names} {verb} every plan that it describes."
    asking = [each for each in earlier if each.then is Then.ASK]
    allowed = any(each.then is Then.ALLOW for each in shadows.values())
    if rule.then is Then.ASK and allowed and not _shadowing_rules(rule, asking):
        problem += " It only says who approves when an allowed plan needs a person all the same."
    return [problem]


def _shadowing_rules(rule: Rule, earlier: Sequence[Rule]) -> dict[str, Rule]:
    """Return the earlier rules that together match every plan this one does, or none."""
    found = {}
    for part in _split(rule):
        if (first := next((each for each in earlier if _includes(each, part)), None)) is None:
            return {}
        found[first.name] = first
    return found


def _split(rule: Rule) -> list[Rule]:
    """Split the rule into rules, each with at most one action, agent and value of each argument."""
    lists = [rule.actions, rule.agents, *rule.arguments.values()]
    singles: list[list[tuple[Any, ...]]] = [[(x,) for x in each] or [()] for each in lists]
    combinations = list(itertools.islice(itertools.product(*singles), MAX_COMBINATIONS + 1))
    if len(combinations) > MAX_COMBINATIONS:
        return [rule]
    return [
        replace(
            rule,
            actions=action,
            agents=agent,
            arguments=dict(zip(rule.arguments, values, strict=True)),
        )
        for action, agent, *values in combinations
    ]


def _includes(wide: Rule, narrow: Rule) -> bool:
    if wide.when not in (None, narrow.when):
        return False
    if wide.up_to_minor is not None and (
        narrow.up_to_minor is None or narrow.up_to_minor > wide.up_to_minor
    ):
        return False
    return (
        wide.currency in (None, narrow.currency)
        and all(_among(narrow.arguments.get(name, ()), v) for name, v in wide.arguments.items())
        and (not wide.actions or _among(narrow.actions, wide.actions))
        and (
            not wide.agents or (bool(narrow.agents) and all(map(wide.covers_agent, narrow.agents)))
        )
    )


def _among(some: Sequence[object], others: Sequence[object]) -> bool:
    return bool(some) and all(any(same(one, other) for other in others) for one in some)


def _cap_problems(cap: Cap, policy: Policy, known: Mapping[str, ActionSchema]) -> Iterator[str]:
    covered = [schema for schema in _covered(cap, known) if schema.takes(cap.currency)]
    if not covered:
        yield f"can never count anything: none of its actions accepts {cap.currency}."
    elif cap.total_minor == 0:
        yield "has a total of 0, so every plan that it covers exceeds it."
    for schema in _covered(cap, known) if covered and cap.actions else ():
        if schema not in covered:
            yield f"can never count {schema.action.name}, which does not accept {cap.currency}."
    for schema in covered:
        name = schema.action.name
        for rule in policy.rules if schema.takes(ANY_CURRENCY) else ():
            unlimited = not rule.currency and not (rule.when and rule.when.uses("currency"))
            if rule.then is Then.ALLOW and unlimited and name in (rule.actions or known):
                yield f'counts only {cap.currency}; "{rule.name}" allows {name} in any currency.'


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
