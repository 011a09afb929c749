"""The form of a stage."""

from typing import Any

from django import forms
from django.http import QueryDict

from approvals.expressions import Expression
from approvals.policy import patterns, wording
from approvals.policy.action_schema import ActionSchema
from approvals.policy.parsing import MIN_REMIND_SECONDS
from approvals.policy.rules import NAMES, Policy, Rule
from approvals.policy.stages import MAX_GROUP_CHARACTERS, StageRule
from approvals.web.policy.fields import (
    IN_HOURS,
    HoursField,
    condition_field,
    expression_field,
    name_field,
    new_group_field,
    quorum_field,
)
from approvals.web.policy.table_form import TableForm, condition_controls, unless, writes


class StageForm(TableForm):
    kind = "stage"
    sources = {
        "group": ("who", "group", "new_group"),
        "groups": ("who", "field", "group_prefix", "groups"),
        "when": ("above", "condition"),
        "fallback_group": ("fallback_group", "new_fallback_group"),
    }

    name = name_field()
    who = forms.ChoiceField(
        label="Who approves",
        widget=forms.RadioSelect,
        choices=[
            ("group", "One group, or any approver"),
            ("field", "One group for each value of a field"),
            ("groups", "The groups that an expression gives"),
        ],
    )
    group = forms.ChoiceField(required=False)
    new_group = new_group_field("Or a new group")
    field = forms.ChoiceField(help_text="A plan that lacks a value is denied.", required=False)
    group_prefix = forms.CharField(
        label="Prefix",
        help_text="With owner-, the value sales asks the group owner-sales.",
        required=False,
        strip=False,
        max_length=MAX_GROUP_CHARACTERS - 1,
    )
    groups = expression_field(
        "Expression", 'In CEL. It gives a list of names, such as ["legal", "tax"].'
    )
    quorum = quorum_field("From each group.")
    above = forms.CharField(
        label="Only above this amount",
        help_text="Such as EUR 20,000.00. A plan in another currency always needs this stage.",
        required=False,
    )
    condition = condition_field()
    remind_seconds = HoursField(
        label="Remind every, in hours", help_text=IN_HOURS, min_seconds=MIN_REMIND_SECONDS
    )
    fallback_group = forms.ChoiceField(
        help_text="It may decide too, once the stage has waited.", required=False
    )
    new_fallback_group = new_group_field("Or a new fallback group")
    fallback_seconds = HoursField(label="Fall back after, in hours", help_text=IN_HOURS)

    def __init__(
        self, data: QueryDict | None, policy: Policy, rule: Rule, stage: StageRule | None
    ) -> None:
        self.rule, stage = rule, stage or StageRule("")
        initial = {**vars(stage), **condition_controls(stage.when), "who": "group", "groups": ""}
        self.naming_fields = {
            ".".join(path): patterns.GroupPerValue(path, is_number=is_number)
            for action in writes()
            if action.name in (rule.actions or [action.name])
            for path, is_number in ActionSchema(action).naming_fields().items()
            if path[0] not in (action.money or ())[:1]
        }
        if stage.groups and (per := patterns.GroupPerValue.read(stage.groups.source)):
            initial |= {"who": "field", "field": ".".join(per.path), "group_prefix": per.prefix}
            self.naming_fields.setdefault(initial["field"], per)
        elif stage.groups:
            initial |= {"who": "groups", "groups": stage.groups.source}
        super().__init__(data, initial, policy)
        self.offer_groups("group", "Any approver")
        self.offer_groups("fallback_group", "None")
        named = [(key, wording.field(per.path)) for key, per in self.naming_fields.items()]
        self.offer("field", [("", "Choose a field"), *named])

    def read(self, cleaned: dict[str, Any]) -> dict[str, Any]:
        fallback, seconds = self.read_group("fallback_group"), cleaned["fallback_seconds"]
        if fallback and not seconds:
            self.add_error("fallback_seconds", "Say when the fallback group may decide.")
        elif seconds and not fallback and not self.has_error("new_fallback_group"):
            self.add_error("fallback_group", "Choose the group, or leave the hours empty.")
        return {
            "name": cleaned["name"],
            "group": self.read_group("group") if cleaned["who"] == "group" else None,
            "groups": self._groups(cleaned),
            "quorum": unless(cleaned["quorum"], 1),
            "when": self.read_condition(self.rule.currency),
            "remind_seconds": cleaned["remind_seconds"],
            "fallback_group": fallback,
            "fallback_seconds": seconds,
        }

    def _groups(self, cleaned: dict[str, Any]) -> str | None:
        if cleaned["who"] == "groups":
            with self.errors_at("groups"):
                if not cleaned["groups"]:
                    raise forms.ValidationError("Write the expression.")
                return Expression(cleaned["groups"].replace("\r\n", "\n"), NAMES, "groups").source
        elif cleaned["who"] == "field":
            prefix = cleaned["group_prefix"].lstrip()
            if not cleaned["field"]:
                self.add_error("field", "Choose the field whose values name the groups.")
            elif ":" in prefix or not prefix.isprintable():
                self.add_error(
                    "group_prefix", "A group's name has no colon and no hidden character."
                )
            else:
                chosen = self.naming_fields[cleaned["field"]]
                return patterns.GroupPerValue(chosen.path, prefix, chosen.is_number).source
        return None
