"""The label, help text and widget of each value's input."""

import json
from collections.abc import Iterator
from typing import Any

from django import forms
from django.utils.html import escape

from approvals.pointers import ABSENT
from approvals.web.plan.editing.cells import Kind, unix_newlines
from approvals.web.plan.editing.nodes import Node
from approvals.web.plan.editing.results import Results
from effects import canonical
from effects.money import is_currency
from effects.text import visible

# Longer text gets a box of several lines.
MAX_ONE_LINE_CHARACTERS = 80


def field_for(node: Node, text: str, results: Results) -> forms.Field:
    """Make a field that only shows `text`. The node reads what comes back."""
    widget = _widget(node, text)
    if node.depth > 1:
        widget.attrs["aria-label"] = node.full_label[-200:]
    help_text = escape(visible(" ".join(_help(node)).strip()))
    return forms.Field(
        label=_label(node, results), help_text=help_text, required=False, widget=widget
    )


def _label(node: Node, results: Results) -> str:
    """Name the currency of money, unless each line has one of its own."""
    if node.kind is Kind.MONEY or node.in_major_units:
        source, currency = node.currency_source, results.currency_of(node)
        if is_currency(currency) and not (isinstance(source, Node) and source.is_in_a_list):
            return f"{node.label} ({currency})"
    return node.label


def _help(node: Node) -> Iterator[str]:
    if not node.is_in_a_list:  # A table says it once, in its header.
        yield node.description
    if node.kind is Kind.JSON:
        yield "As JSON."
    elif node.is_amount and (node.kind is Kind.MONEY or node.in_major_units):
        yield "As you would write it on an invoice: 12,500.00, 12\u00a0500,00 or 12500."
    elif node.is_amount:
        yield "In the provider's units. The next page shows the amount that it makes."
    elif node.shape.money and node.is_figure and node.kind is not Kind.MONEY:
        yield "In minor units, such as cents."
    if node.value is ABSENT and node.depth == 1 and node.key in node.root.defaults:
        default = canonical.encode(node.root.defaults[str(node.key)])
        yield f"Left empty, it is not sent, and the provider's default is {default}."
    if visible(shown := node.cell.shown, multiline=True) != shown:
        yield f"It holds hidden characters: {shown}"


def _widget(node: Node, text: str) -> forms.Widget:
    shown = node.cell.shown
    if node.kind is Kind.CHOICE:
        options = {json.dumps(each): _option_label(each) for each in node.choices}
        if shown not in options or node.shape.nullable or not node.is_required:
            options = {"": "No value"} | options
        options.setdefault(shown, _option_label(node.value))
        return forms.Select(choices=list(options.items()))
    if node.kind is Kind.JSON:
        return forms.Textarea({"class": "fixed", "spellcheck": "false"})
    if len(shown) > MAX_ONE_LINE_CHARACTERS or "\n" in unix_newlines(shown + text):
        rows = min(max(text.count("\n") + 2, 3), 24)
        return forms.Textarea({"rows": rows, "class": "fixed" if "\n" in shown else ""})
    attrs = {"autocomplete": "off"}
    if node.is_figure:
        attrs["class"] = "number"
        least = node.shape.schema.get("minimum", node.shape.schema.get("exclusiveMinimum"))
        if node.is_amount or (isinstance(least, int | float) and least >= 0):
            attrs["inputmode"] = "decimal"  # A phone's keypad for it has no minus.
    if node.value is ABSENT and isinstance(default := node.shape.schema.get("default"), str | int):
        attrs["placeholder"] = "" if node.kind is Kind.MONEY else visible(str(default))
    return forms.TextInput(attrs)


def _option_label(value: Any) -> str:
    if value is ABSENT or value is None:
        return "No value"
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return visible(value if isinstance(value, str) and value else json.dumps(value))
