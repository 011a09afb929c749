"""The form that edits a plan's arguments, built from the action's JSON Schema.

A browser rewrites line ends, and a form cannot tell absent from empty. So a field that comes back
as it was shown is never read: it keeps the exact value that the plan has.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django import forms
from django.utils.html import escape

from approvals import actions, plans, traits
from approvals.actions import Action
from approvals.web.plan.fields import ABSENT
from effects import canonical
from effects.errors import InvalidInput
from effects.money import format_money, parse_money
from effects.text import visible

Schema = Mapping[str, Any]

# Longer text gets a box of several lines.
MAX_ONE_LINE_CHARACTERS = 80
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_EXAMPLES = {"integer": "a whole number such as 1200", "number": "a number such as 1200.5"}


@dataclass(frozen=True)
class Argument:
    """One argument: how its value is shown for editing, and how an edit is read."""

    name: str
    value: Any
    schema: Schema
    nullable: bool

    @property
    def choices(self) -> list[Any] | None:
        if "const" in self.schema:
            return [self.schema["const"]]
        return [True, False] if self.kind == "boolean" else self.schema.get("enum")

    @property
    def kind(self) -> str:
        kind = self.schema.get("type")
        fits = kind != "string" or self.value in (ABSENT, None) or isinstance(self.value, str)
        return kind if fits and kind in ("string", "boolean", *_EXAMPLES) else "json"

    @property
    def shown(self) -> str:
        if self.value is ABSENT or (self.value is None and self.nullable):
            return ""
        if self.choices:
            return json.dumps(self.value)
        if self.kind == "string":
            return self.value or ""
        return json.dumps(self.value, indent=2, ensure_ascii=False)

    def widget(self) -> forms.Widget:
        if self.choices:
            options = {json.dumps(each): _option_label(each) for each in self.choices}
            if self.shown not in options or self.nullable:
                options = {self.shown: _option_label(self.value), "": "No value"} | options
            return forms.Select(choices=list(options.items()))
        if self.kind == "json":
            return forms.Textarea({"class": "json", "spellcheck": "false"})
        if len(self.shown) > MAX_ONE_LINE_CHARACTERS or "\n" in _unix_newlines(self.shown):
            return forms.Textarea()
        return forms.TextInput({"autocomplete": "off"})

    def read(self, typed: str) -> Any:
        is_text = self.kind == "string" and not self.choices
        if not (typed if is_text else typed.strip()):
            return None if self.nullable else "" if is_text else ABSENT
        if is_text:
            return typed.replace("\n", "\r\n") if "\r\n" in self.shown else typed
        try:
            value = canonical.parse(typed.strip().encode())
        except canonical.NotJSON:
            if self.kind in _EXAMPLES:
                raise InvalidInput(f"Enter {_EXAMPLES[self.kind]}, with no grouping.") from None
            raise
        canonical.refuse_rounded(value)
        return value


class AmendForm(forms.Form):
    """Has a field for each argument. Once it is valid, `arguments` holds the new plan's."""

    prefix = "argument"

    def __init__(self, action: Action, original: Mapping[str, Any], data: Any = None) -> None:
        super().__init__(data)
        self.action = action
        self.arguments = dict(original)
        self._complete = traits.of(action).with_defaults(original)
        self._by_field: dict[str, Argument] = {}
        root = action.schema()
        declared = root.get("properties", {})
        # The plan may have an argument that a newer version of the action has dropped.
        for place, name in enumerate({**declared, **original}):
            schema, nullable = _simplified(declared.get(name), root)
            argument = Argument(name, original.get(name, ABSENT), schema, nullable)
            field_name = name if _PLAIN_NAME.fullmatch(name) else str(place)
            self._by_field[field_name] = argument
            self.fields[field_name] = self._build_field(argument)

    def clean(self) -> None:
        edits = {name: text for name in self.fields if (text := self._typed(name)) is not None}
        amount_field, currency_field = map(self._field_name, self._minor_money() or ("", ""))
        if amount_field and currency_field in edits and self.fields[amount_field].initial:
            # The same figure is now another amount.
            edits.setdefault(amount_field, self.fields[amount_field].initial)
        # The amount is read last, in the currency that the other fields have settled on.
        for name in sorted(edits, key=lambda each: each == amount_field):
            try:
                self._apply(self._by_field[name], edits[name])
            except InvalidInput as error:
                self.add_error(name, str(error))
        if not self.errors:
            self._validate()

    def add_refusal(self, error: InvalidInput) -> None:
        """Show the action's refusal at the field that it names."""
        path = (error.field or "").removeprefix("arguments.")
        if name := self._field_name(path) or self._field_name(re.split(r"[.\[]", path)[0]):
            self.add_error(name, f"{path} {error.message}")
        else:
            self.add_error(None, str(error))

    def _build_field(self, argument: Argument) -> forms.Field:
        label = str(argument.schema.get("title") or argument.name)
        shown, widget = argument.shown, argument.widget()
        hints = [str(argument.schema.get("description", ""))]
        if self._is_amount(argument):
            label, widget = "Amount", forms.TextInput({"inputmode": "decimal"})
            hints = ["As you would write it on an invoice: 12,500.00, 12 500,00 or 12500."]
            if type(argument.value) is int:
                shown = format_money(argument.value, self._currency()).partition(" ")[2]
        elif self.action.money and argument.name == self.action.money[0]:
            hints.append("In the provider's units. The next page shows the amount that it makes.")
        elif argument.kind == "json" and not argument.choices:
            hints.append("As JSON.")
        if argument.value is ABSENT and argument.name in self._complete:
            default = canonical.encode(self._complete[argument.name])
            hints.append(f"Left empty, it is not sent, and the provider's default is {default}.")
        if visible(shown, multiline=True) != shown:
            hints.append(f"It holds hidden characters: {shown}")
        return forms.CharField(
            label=visible(label),
            help_text=escape(visible(" ".join(hints).strip())),
            initial=shown,
            required=False,
            strip=False,
            widget=widget,
        )

    def _typed(self, name: str) -> str | None:
        """Return what was typed, or None if the field was left alone."""
        if name not in self.cleaned_data or self.add_prefix(name) not in self.data:
            return None
        typed = _unix_newlines(self.cleaned_data[name])
        return None if typed == _unix_newlines(self.fields[name].initial) else typed

    def _apply(self, argument: Argument, typed: str) -> None:
        if self._is_amount(argument):
            self.arguments[argument.name] = parse_money(typed, self._currency())
        elif (value := argument.read(typed)) is ABSENT:
            self.arguments.pop(argument.name, None)
        else:
            self.arguments[argument.name] = value

    def _validate(self) -> None:
        try:
            checked = self.action.validate(self.arguments)
            order = traits.of(self.action).order_of(self.arguments)
            self.arguments = plans.in_order(checked, order)
            complete = traits.of(self.action).with_defaults(self.arguments)
            self.action.amount_of(complete)
            self.action.payee_of(complete)
        except InvalidInput as error:
            self.add_refusal(error)

    def _is_amount(self, argument: Argument) -> bool:
        return argument.name in self._minor_money()[:1]

    def _minor_money(self) -> tuple[str, ...]:
        """Name the amount and currency, unless the amount is edited as the provider takes it."""
        return (self.action.money or ()) if traits.of(self.action).money_is_minor else ()

    def _currency(self) -> str:
        given = {**self._complete, **self.arguments}.get(self._minor_money()[1])
        return actions.fixed_currency(self.action) or str(given).upper()

    def _field_name(self, name: str) -> str | None:
        return next((key for key, each in self._by_field.items() if each.name == name), None)


def _simplified(schema: Any, root: Schema) -> tuple[Schema, bool]:
    """Resolve the schema's $ref and strip its "or null". Also return whether null is allowed."""
    schema = _dereferenced(schema, root)
    kinds = schema.get("type")
    options = [{"type": kind} for kind in kinds] if isinstance(kinds, list) else schema.get("anyOf")
    if options and len(options) == 2 and {"type": "null"} in options:
        other = next((each for each in options if each != {"type": "null"}), {})
        return {**schema, **_dereferenced(other, root), "title": schema.get("title")}, True
    return schema, False


def _dereferenced(schema: Any, root: Schema) -> Schema:
    if not isinstance(schema, dict):  # `true` is a schema too.
        return {}
    target = root.get("$defs", {}).get(schema.get("$ref", "").removeprefix("#/$defs/"))
    # The target's title names a type, which several arguments may share.
    return {**target, "title": None, **schema} if isinstance(target, dict) else schema


def _option_label(value: Any) -> str:
    if value is ABSENT or value is None:
        return "No value"
    return visible(value if isinstance(value, str) and value else json.dumps(value))


def _unix_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
