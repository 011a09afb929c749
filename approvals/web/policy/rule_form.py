"""The form of a rule."""

import json
from typing import Any

from django import forms
from django.http import QueryDict

from approvals.models import Agent
from approvals.policy import patterns
from approvals.policy.action_schema import ActionSchema
from approvals.policy.rules import DEFAULT_EXPIRES_SECONDS, Policy, Rule, Then
from approvals.web.policy.fields import (
    IN_HOURS,
    HoursField,
    choices,
    condition_field,
    name_field,
    new_group_field,
    quorum_field,
    read_money,
    ticks_field,
)
from approvals.web.policy.table_form import (
    TableForm,
    condition_controls,
    one_or_more,
    unless,
    writes,
)
from effects.money import format_money, is_currency


class RuleForm(TableForm):
    kind = "rule"
    sources = {
        "currency": ("currency", "up_to"),
        "up_to_minor": ("currency", "up_to"),
        "when": ("above", "condition", "then"),
        "group": ("group", "new_group", "then"),
        **{key: (key, "then") for key in ("quorum", "passkey", "hold_seconds")},
    }

    name = name_field()
    action = ticks_field("Actions", "With none ticked, every action.")
    agent = ticks_field("Agents", "With none ticked, every agent.")
    currency = forms.CharField(
        label="Only in this currency", help_text="A code such as EUR.", required=False
    )
    up_to = forms.CharField(
        label="Up to this amount",
        help_text="Such as EUR 5,000.00, which is included. Other currencies go to later rules.",
        required=False,
    )
    above = forms.CharField(
        label="Only above this amount",
        help_text="Unless the rule allows, or has a currency, a plan that is not in this amount's "
        "currency counts as above it.",
        required=False,
    )
    condition = condition_field()
    then = forms.ChoiceField(
        label="Outcome",
        widget=forms.RadioSelect,
        choices=[
            (Then.ALLOW.value, "Allow: send it without approval"),
            (Then.CONFIRM.value, "Confirm: the person that the agent acts for says yes"),
            (Then.ASK.value, "Ask: approvers decide"),
            (Then.DENY.value, "Deny: never send it"),
        ],
    )
    group = forms.ChoiceField(
        help_text="For several groups in turn, save the rule and add stages.", required=False
    )
    new_group = new_group_field("Or a new group")
    quorum = quorum_field()
    passkey = forms.BooleanField(label="Each approval needs a passkey", required=False)
    hold_seconds = HoursField(
        label="Hold, in hours",
        help_text=f"How long an approval can be taken back. {IN_HOURS}",
        min_seconds=0,
    )
    expires_seconds = HoursField(label="Expires after, in hours", help_text=IN_HOURS)
    private = forms.BooleanField(
        label="Private",
        help_text="Only its subject, those who may decide it, operators and auditors see the plan.",
        required=False,
    )

    def __init__(self, data: QueryDict | None, policy: Policy, rule: Rule | None) -> None:
        self.rule = rule = rule or Rule("", Then.ASK)
        up_to = rule.up_to_minor
        initial = {
            **vars(rule),
            **condition_controls(rule.when, or_other_currency=rule.then is not Then.ALLOW),
            "action": rule.actions,
            "agent": rule.agents,
            "up_to": None if up_to is None else format_money(up_to, rule.currency or ""),
            "hold_seconds": rule.hold_seconds or None,
        }
        super().__init__(data, initial, policy)
        self.offer_actions(writes())
        live = Agent.objects.filter(revoked_at=None).values_list("name", flat=True)
        others = [name for name in live if not (rule.agents and rule.covers_agent(name))]
        self.offer("agent", choices([*others, *rule.agents]))
        self.offer_groups("group", "Any approver")
        for name in ("group", "new_group", "quorum") if rule.stages else ():
            del self.fields[name]
        self._add_argument_rows()

    def _add_argument_rows(self) -> None:
        """Add a row for each argument that the rule tests, and a spare one."""
        declared = [name for each in writes() for name in each.schema().get("properties", {})]
        listed = choices([*declared, *self.rule.arguments], "None")
        self.rows = []
        for number, name in enumerate([*self.rule.arguments, ""], 1):
            self.rows.append(row := (f"argument_{number}", f"values_{number}"))
            self.fields[row[0]] = forms.ChoiceField(
                label=f"Argument {number}", choices=listed, required=False
            )
            self.fields[row[1]] = forms.CharField(
                label=f"Values of argument {number}",
                help_text="One on each line. The argument must have one of them.",
                required=False,
                widget=forms.Textarea,
            )
            lines = "\n".join(map(_value_line, self.rule.arguments.get(name, ())))
            self.initial.update({row[0]: name, row[1]: lines})

    @property
    def argument_rows(self) -> list[list[forms.BoundField]]:
        return [[self[name] for name in row] for row in self.rows]

    def clean_currency(self) -> str:
        code: str = self.cleaned_data["currency"]
        if code and not (code.isascii() and is_currency(code.upper())):
            raise forms.ValidationError("Enter a currency's code, such as EUR.")
        return code.upper()

    def read(self, cleaned: dict[str, Any]) -> dict[str, Any]:
        then, currency, up_to = Then(cleaned["then"]), cleaned["currency"] or None, None
        asks, waits = then is Then.ASK, then in (Then.ASK, Then.CONFIRM)
        with self.errors_at("up_to"):
            if cleaned["up_to"]:
                up_to, code = read_money(cleaned["up_to"], currency)
                if currency not in (None, code):
                    raise forms.ValidationError(f"The rule takes only plans in {currency}.")
                currency = code
        expires = cleaned["expires_seconds"] or DEFAULT_EXPIRES_SECONDS
        hold = cleaned["hold_seconds"] if waits else None
        if hold and hold >= expires:
            self.add_error("hold_seconds", "The hold must end before the plan expires.")
        if self.rule.stages and not asks:
            self.add_error("then", "Only a rule that asks has stages. Remove them first.")
        table = {
            "name": cleaned["name"],
            "action": one_or_more(cleaned["action"]),
            "agent": one_or_more(cleaned["agent"]),
            "arguments": self._arguments(cleaned["action"]) or None,
            "currency": currency,
            "up_to_minor": up_to,
            "when": self.read_condition(currency, or_other_currency=then is not Then.ALLOW),
            "then": then.value,
            "group": self.read_group("group") if asks else None,
            "quorum": unless(cleaned.get("quorum"), 1) if asks else None,
            "passkey": (waits and cleaned["passkey"]) or None,
            "hold_seconds": hold or None,
            "expires_seconds": unless(expires, DEFAULT_EXPIRES_SECONDS),
            "private": cleaned["private"] or None,
        }
        if currency == self.rule.currency:
            del table["currency"]
        if self.rule.when and table["when"] and not {"above", "condition"} & {*self.changed_data}:
            was, now = map(patterns.split_condition, (self.rule.when.source, table["when"]))
            table["when"] = self.rule.when.source if was == now else table["when"]
        return table

    def changes(self, *, is_new: bool) -> dict[str, Any]:
        changes = super().changes(is_new=is_new)
        wanted = self.table["arguments"] or {}
        before = {name: one_or_more(values) for name, values in self.rule.arguments.items()}
        if repr(wanted) != repr(before):
            changes["arguments"] = self.table["arguments"]
        return changes

    def _arguments(self, action_names: list[str]) -> dict[str, Any]:
        covered = [ActionSchema(a) for a in writes() if a.name in (action_names or [a.name])]
        found: dict[str, Any] = {}
        for chosen, typed in self.rows:
            name, text = self.cleaned_data[chosen], self.cleaned_data[typed]
            lines = [line.strip() for line in text.split("\n") if line.strip()]
            if name in found:
                self.add_error(chosen, "This argument is chosen above already.")
            elif name and not lines:
                self.add_error(typed, "Give at least one value.")
            elif name:
                kept = {_value_line(each): each for each in self.rule.arguments.get(name, ())}
                values = [kept.get(line, _value(line, name, covered)) for line in lines]
                found[name] = one_or_more(values)
            elif lines and not self.initial[chosen]:
                self.add_error(chosen, "Choose the argument that must have these values.")
        return found


def _value_line(value: str | int | bool) -> str:
    """Write a value on one line. Text that could be taken for something else is in quotes."""
    is_plain = isinstance(value, str) and value.isprintable() and value == value.strip() != ""
    return str(value) if is_plain and _as_json(str(value)) is None else json.dumps(value)


def _value(line: str, name: str, covered: list[ActionSchema]) -> Any:
    """Read a line as a number, true or false only if the argument takes that."""
    read = _as_json(line)
    if isinstance(read, str):
        return read
    return read if read is not None and any(e.accepts(name, read) for e in covered) else line


def _as_json(line: str) -> str | int | None:
    try:
        value = json.loads(line) if line[0] not in "[{" else None
    except ValueError:
        return None
    return value if isinstance(value, str | int) else None
