"""What the forms of a policy's tables share. Each writes only the keys that were changed in it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

from django import forms
from django.http import QueryDict

from approvals import actions
from approvals.actions import Action
from approvals.administration import people
from approvals.expressions import Condition
from approvals.policy import patterns
from approvals.policy.rules import NAMES, Policy
from approvals.web.policy.fields import choices, read_money
from effects.errors import InvalidInput
from effects.money import format_money
from effects.text import visible


class TableForm(forms.Form):
    kind: ClassVar[str]
    #: The fields that each key is made from, unless that is just the field of its own name.
    sources: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    def __init__(self, data: QueryDict | None, initial: dict[str, Any], policy: Policy) -> None:
        super().__init__(data, initial=initial)
        self.policy = policy
        self.table: dict[str, Any] = {}

    def read(self, cleaned: dict[str, Any]) -> dict[str, Any]:
        """Give every key's value, or None for one that the table should not have."""
        raise NotImplementedError

    def clean(self) -> None:
        if not self.errors:
            self.table = self.read(self.cleaned_data)

    def changes(self, *, is_new: bool) -> dict[str, Any]:
        changed = {name for name in self.changed_data if not self._only_lost_line_ends(name)}
        return {
            key: value
            for key, value in self.table.items()
            if is_new or changed.intersection(self.sources.get(key, [key]))
        }

    def _only_lost_line_ends(self, name: str) -> bool:
        """A browser rewrites the line ends in a text area, and drops those in other fields."""
        before, after = self.initial.get(name), self.cleaned_data.get(name)
        if not isinstance(before, str) or not isinstance(after, str):
            return False
        if isinstance(self.fields[name].widget, forms.Textarea):
            return before.strip() == after.replace("\r\n", "\n")
        return before.replace("\n", "").replace("\r", "") == after.replace("\r\n", "")

    @contextmanager
    def errors_at(self, name: str) -> Iterator[None]:
        try:
            yield
        except forms.ValidationError as error:
            self.add_error(name, error)
        except InvalidInput as error:
            self.add_error(name, f"This {error.message}.")

    def offer(self, name: str, options: list[tuple[str, str]]) -> None:
        self.fields[name].choices = options  # type: ignore[attr-defined]

    def offer_groups(self, name: str, blank: str) -> None:
        self.offer(name, choices([*people.groups_in_use(), *self.policy.groups], blank))

    def offer_actions(self, offered: Iterable[Action]) -> None:
        labels = {name: name for name in self.initial.get("action", ())}
        labels |= {action.name: action.label for action in offered}
        self.offer("action", [(name, visible(label)) for name, label in labels.items()])

    def read_group(self, name: str) -> str | None:
        """Read a list of groups together with the field beside it for a new one."""
        listed, new = self.cleaned_data.get(name), self.cleaned_data.get(f"new_{name}")
        if new and listed and listed not in (new, self.initial.get(name)):
            self.add_error(f"new_{name}", "Choose a group from the list or name one, not both.")
        if new and ":" in new:
            self.add_error(f"new_{name}", "A group's name cannot have a colon.")
        return new or listed or None

    def read_condition(self, currency: str | None, *, or_other_currency: bool = True) -> str | None:
        above, rest = None, self.cleaned_data["condition"].replace("\r\n", "\n")
        with self.errors_at("above"):
            if typed := self.cleaned_data["above"]:
                above = patterns.Above(*read_money(typed, currency), or_other_currency)
                if currency not in (None, above.currency):
                    raise forms.ValidationError(f"The rule takes only plans in {currency}.")
        with self.errors_at("condition"):
            if rest:
                Condition(rest, NAMES, "when")
        return patterns.join_condition(above, rest) or None


def writes() -> list[Action]:
    return [action for action in actions.current().values() if not action.read_only]


def condition_controls(when: Condition | None, or_other_currency: bool = True) -> dict[str, str]:
    source = when.source if when else ""
    above, rest = patterns.split_condition(source)
    if above and above.or_other_currency == or_other_currency:
        return {"above": format_money(above.minor, above.currency), "condition": rest}
    return {"condition": source}


def one_or_more(values: Iterable[Any]) -> Any:
    listed = list(values)
    return listed[0] if len(listed) == 1 else listed or None


def unless(value: int | None, default: int) -> int | None:
    return None if value == default else value
