"""A policy in plain words, for people who do not read TOML. Pure; the result is untrusted text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.utils.text import capfirst, get_text_list

from approvals.actions import Action
from approvals.policy.rules import DEFAULT_EXPIRES_SECONDS, Cap, Per, Policy, Rule, Then
from effects.money import format_money
from effects.text import counted

_SCOPES = {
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


def rules(policy: Policy, actions: Mapping[str, Action]) -> list[Line]:
    return [Line(r.name, _when(r, actions), r.then, _terms(r)) for r in policy.rules]


def caps(policy: Policy, actions: Mapping[str, Action]) -> list[Line]:
    beyond = {Then.ASK: "A person decides.", Then.DENY: "Never sent, even if approved."}
    return [Line(c.name, _limit(c, actions), c.then, beyond[c.then]) for c in policy.caps]


def size(policy: Policy) -> str:
    return f"{count(len(policy.rules), 'rule')}, {count(len(policy.caps), 'cap')}"


def approvers(rule: Rule) -> str:
    group = f" from the group {rule.group}" if rule.group else ""
    passkey = ", with a passkey" if rule.passkey else ""
    return f"{count(rule.quorum, 'approver')}{group}{passkey}"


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
    elif rule.currency:
        words.append(f"of any amount in {rule.currency}")
    elif rule.actions and all(name in actions and actions[name].money for name in rule.actions):
        words.append("of any amount")
    if rule.agents:
        words.append(f"from the agent {get_text_list(list(rule.agents))}")
    if conditions := [
        f"{name.replace('_', ' ')} is {get_text_list([_value(each) for each in values])}"
        for name, values in rule.arguments.items()
    ]:
        words.append(f"where {' and '.join(conditions)}")
    return " ".join(words)


def _terms(rule: Rule) -> str:
    if rule.then is Then.DENY:
        return "Never sent."
    if rule.then is Then.ALLOW:
        if rule.expires_seconds == DEFAULT_EXPIRES_SECONDS:
            return "Sent without approval."
        return f"Sent without approval, unless {period(rule.expires_seconds)} pass first."
    terms = f"Needs {approvers(rule)} within {period(rule.expires_seconds)}."
    if rule.hold_seconds:
        terms += f" An approval can be taken back for {period(rule.hold_seconds)}."
    return terms


def _limit(cap: Cap, actions: Mapping[str, Action]) -> str:
    return (
        f"{_labels(cap.actions, actions, 'and') or 'All actions'}: "
        f"at most {format_money(cap.total_minor, cap.currency)} "
        f"within {period(cap.window_seconds)}, {_SCOPES[cap.per]}"
    )


def _labels(names: Sequence[str], actions: Mapping[str, Action], joint: str) -> str:
    labels = [actions[name].label if name in actions else name for name in names]
    return str(capfirst(get_text_list(list(labels), joint)))


def _value(value: str | int | bool) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"“{value}”" if isinstance(value, str) else str(value)
