"""A policy in plain words, for people who do not read TOML. Pure; the result is untrusted text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.utils.text import capfirst, get_text_list

from approvals.actions import Action
from approvals.expressions import EACH, Condition
from approvals.policy import patterns
from approvals.policy.rules import DEFAULT_EXPIRES_SECONDS, Cap, Per, Policy, Rule, Then
from approvals.policy.stages import CONFIRMATION, Decider, Stage, StageRule
from effects.money import format_money
from effects.text import counted

SCOPES = {
    Per.AGENT: "for each agent",
    Per.SUBJECT: "for each person that agents act for",
    Per.PAYEE: "for each payee",
    Per.ALL: "for everyone together",
}


@dataclass(frozen=True)
class Line:
    name: str
    when: str
    then: Then
    terms: str
    stages: Sequence["Line"] = ()


def rules(policy: Policy, actions: Mapping[str, Action]) -> list[Line]:
    return [
        Line(r.name, _when(r, actions), r.then, _terms(r), list(map(_stage, r.stages)))
        for r in policy.rules
    ]


def caps(policy: Policy, actions: Mapping[str, Action]) -> list[Line]:
    beyond = {Then.ASK: "A person decides.", Then.DENY: "Never sent, even if approved."}
    return [Line(c.name, _limit(c, actions), c.then, beyond[c.then]) for c in policy.caps]


def size(policy: Policy) -> str:
    return f"{count(len(policy.rules), 'rule')}, {count(len(policy.caps), 'cap')}"


def administration(policy: Policy) -> str:
    if (policy.admin_quorum or 1) == 1:
        return "One admin alone can change the policy, people and agents."
    return (
        "A change to the policy, people or agents that is made on this site waits until "
        f"{policy.admin_quorum} admins, its author included, have agreed."
    )


def needs(stage: Stage) -> str:
    """Say who must approve one stage of a plan."""
    if stage.role is Decider.SUBJECT:
        return "the confirmation of the person that the agent acts for"
    which = "each of the groups" if len(stage.groups) > 1 else "the group"
    groups = f" from {which} {get_text_list([*stage.groups], 'and')}" if stage.groups else ""
    return count(stage.quorum, "approver") + groups


def fallback(stage: Stage | StageRule) -> str:
    if not stage.fallback_seconds:
        return ""
    return f"after {period(stage.fallback_seconds)} the group {stage.fallback_group} may decide too"


def field(path: Sequence[str]) -> str:
    """Name an argument, as in "cost centre in lines"."""
    return " in ".join(step.replace("_", " ") for step in reversed(path) if step != EACH)


def count(number: int, noun: str) -> str:
    return counted(number, noun) if number else f"no {noun}s"


def period(seconds: int) -> str:
    """Write a period in the largest unit that fits exactly. A day is a rolling 24 hours."""
    for length, unit in ((86_400, "day"), (3_600, "hour"), (60, "minute")):
        if seconds % length == 0 and (unit, seconds) != ("day", length):
            return count(seconds // length, unit)
    return count(seconds, "second")


def _when(rule: Rule, actions: Mapping[str, Action]) -> str:
    words = [_labels(rule.actions, actions, "or") or "Any action"]
    if rule.currency and rule.up_to_minor is not None:
        words.append(f"of {format_money(rule.up_to_minor, rule.currency)} or less")
    elif rule.currency and rule.when:
        words.append(f"in {rule.currency}")
    elif rule.currency:
        words.append(f"of any amount in {rule.currency}")
    elif (
        not rule.when
        and rule.actions
        and all(name in actions and actions[name].money for name in rule.actions)
    ):
        words.append("of any amount")
    if rule.agents:
        words.append(f"from the agent {get_text_list(list(rule.agents))}")
    if conditions := [
        f"{name.replace('_', ' ')} is {get_text_list([_value(each) for each in values])}"
        for name, values in rule.arguments.items()
    ]:
        words.append(f"where {' and '.join(conditions)}")
    if rule.when:
        words.append(_condition(rule.when))
    return " ".join(words)


def _condition(when: Condition) -> str:
    above, rest = patterns.split_condition(when.source)
    parts = []
    if above:
        others = f" (or not in {above.currency})" if above.or_other_currency else ""
        parts.append(f"the amount is above {format_money(above.minor, above.currency)}{others}")
    if rest:
        parts.append(f"this holds: {_one_line(rest)}")
    return f"if {' and '.join(parts)}"


def _terms(rule: Rule) -> str:
    private = " Private: only those concerned, operators and auditors see it."
    return _outcome(rule) + (private if rule.private else "")


def _outcome(rule: Rule) -> str:
    if rule.then is Then.DENY:
        return "Never sent."
    if rule.then is Then.ALLOW:
        if rule.expires_seconds == DEFAULT_EXPIRES_SECONDS:
            return "Sent without approval."
        return f"Sent without approval, unless {period(rule.expires_seconds)} pass first."
    if rule.then is Then.CONFIRM:
        who = needs(CONFIRMATION)
    elif rule.stages:
        who = "these stages in order, by different people,"
    else:
        who = needs(Stage(groups=(rule.group,) if rule.group else (), quorum=rule.quorum))
    if rule.passkey:
        who = f"{who.rstrip(',')}, with a passkey"
    terms = f"Needs {who} within {period(rule.expires_seconds)}."
    if rule.hold_seconds:
        terms += f" An approval can be taken back for {period(rule.hold_seconds)}."
    return terms


def _stage(stage: StageRule) -> Line:
    who = needs(Stage(groups=(stage.group,) if stage.group else (), quorum=stage.quorum))
    if stage.groups and (each := patterns.GroupPerValue.read(stage.groups.source)):
        who += f" for each {field(each.path)}, from the group “{each.prefix}” + its value"
    elif stage.groups:
        who += f" from each group that this gives: {_one_line(stage.groups.source)}"
    reminder = f"reminded every {period(stage.remind_seconds)}" if stage.remind_seconds else ""
    terms = "; ".join(filter(None, [who, reminder, fallback(stage)]))
    when = f"Only {_condition(stage.when)}." if stage.when else ""
    return Line(stage.name, when, Then.ASK, f"{terms}.")


def _one_line(source: str) -> str:
    return " ".join(line.strip() for line in source.split("\n"))


def _limit(cap: Cap, actions: Mapping[str, Action]) -> str:
    return (
        f"{_labels(cap.actions, actions, 'and') or 'All actions'}: "
        f"at most {format_money(cap.total_minor, cap.currency)} "
        f"within {period(cap.window_seconds)}, {SCOPES[cap.per]}"
    )


def _labels(names: Sequence[str], actions: Mapping[str, Action], joint: str) -> str:
    labels = [actions[name].label if name in actions else name for name in names]
    return str(capfirst(get_text_list(list(labels), joint)))


def _value(value: str | int | bool) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"“{value}”" if isinstance(value, str) else str(value)
