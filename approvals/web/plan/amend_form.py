"""The form that edits a plan's arguments, cell by cell.

A page shows only some lines of a long table. What was typed on other pages travels along in one
hidden input, `carried`, and so do all edits on the page that shows the difference.
"""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from django import forms
from django.utils.datastructures import MultiValueDict

from approvals import actions, hints, plans, totals, traits
from approvals.actions import Action
from approvals.web.display.shapes import Shape
from approvals.web.plan.editing import layout, refusals, widgets
from approvals.web.plan.editing.inputs import Inputs
from approvals.web.plan.editing.nodes import Node
from approvals.web.plan.editing.results import Results
from effects.errors import InvalidInput
from effects.money import decimals_of, format_money

DAMAGED = "The form came back damaged. Only the edits that you see here could be read."


class AmendForm(forms.Form):
    """Reads the edits. After `check`, `arguments` holds the new plan's; `lay_out` makes a page."""

    prefix = "argument"

    def __init__(
        self, action: Action, original: Mapping[str, Any], posted: "MultiValueDict[str, str]"
    ) -> None:
        self._posted = posted.copy()  # `lay_out` adds the values of a page that was not sent.
        super().__init__(self._posted)
        self.action, self._original = action, original
        self._inputs = Inputs({name: posted.get(name, "") for name in posted})
        #: What is wrong, if it belongs to no one value.
        self.problem = DAMAGED if self._inputs.is_damaged else ""
        self.page: layout.Part | None = None
        self._focus: Node | None = None
        self._read()

    def _read(self) -> None:
        self.root = Node(self._inputs, Shape.of(self.action), self._original)
        self._results = Results(self.root)
        self.arguments = self._results.arguments
        self.refused = dict(self._results.problems)

    def follow_button(self) -> bool:
        """Do what a button among the values asks. Return False if none was pressed."""
        if "add" in self._posted:
            self._add_to(self._posted.get("add", ""))
        elif "show" in self._posted:
            self._focus = self.root.named(self._posted.get("show", ""))
        elif self._posted.get("step") == "use-total":
            self._use_total()
        else:
            return self._find()
        return True

    def _add_to(self, name: str) -> None:
        try:
            self._inputs.add_to(name)
        except InvalidInput as error:
            self.problem = error.message
        self._read()
        if (group := self.root.named(name)) and group.children:
            self._focus = group.children[-1] if group.can_grow else group

    def _use_total(self) -> None:
        if self._amount and self.total:
            currency, _, figure = self.total.partition(" ")
            # With three decimals, only the currency's code keeps a figure from being ambiguous.
            typed = self.total if decimals_of(currency) == 3 else figure
            self._inputs.set(self.add_prefix(self._amount.field), typed)
            self._read()
            self._focus = self._amount

    def _find(self) -> bool:
        """Go to the line that was asked for, by its number or by some of its text."""
        for name in self._posted:
            wanted = self._posted.get(name, "").strip()
            if wanted and name.startswith("find-"):
                group = self.root.named(name.removeprefix("find-")) or self.root
                self._focus = _line_of(group, wanted)
                if self._focus is None:
                    self.problem = f'No line has the number or the text "{wanted[:80]}".'
                return True
        return False

    def check(self) -> bool:
        """Have the action judge the edited arguments. Return whether they can be proposed."""
        if not (self.problem or self.refused):
            try:
                checked = self.action.validate(self.arguments)
                order = traits.of(self.action).order_of(self.arguments)
                self.arguments = plans.in_order(checked, order)
                complete = traits.of(self.action).with_defaults(self.arguments)
                self.action.amount_of(complete)
                self.action.payee_of(complete)
            except InvalidInput as error:
                self.add_refusal(error)
        self._focus = next(iter(self.refused), None)
        return not (self.problem or self.refused)

    def add_refusal(self, error: InvalidInput) -> None:
        """Show the action's refusal at the value that it names."""
        node, sentence = refusals.explain(error, self.root, self._results)
        if node is self.root:
            self.problem = sentence
        else:
            self.refused[node], self._focus = sentence, node

    @property
    def _amount(self) -> Node | None:
        return self.root.member(self.action.money[0]) if self.action.money else None

    @property
    def has_lines(self) -> bool:
        return hints.of(self.action).lines is not None

    @cached_property
    def total(self) -> str:
        """What the lines add up to, as money. It is empty if that cannot be said."""
        if self._amount is None or self._results.problems.keys() - {self._amount}:
            return ""
        try:
            complete = dict(traits.of(self.action).with_defaults(self.arguments))
            complete[str(self._amount.key)] = 10_000  # Only its units count, not what was typed.
            total = totals.of_lines(self.action, complete)
            currency = actions.currency_of(self.action, complete)
        except InvalidInput:
            return ""
        return "" if total is None else format_money(total, currency)

    @property
    def stated(self) -> str:
        """The amount, as money. It is empty if it cannot be read."""
        try:
            amount = self.action.amount_of(traits.of(self.action).with_defaults(self.arguments))
        except InvalidInput:
            return ""
        is_read = self._amount not in self._results.problems
        return format_money(*amount) if amount and is_read else ""

    @property
    def at(self) -> Node:
        """A node on the present page, by which the next request finds that page again."""
        return self._focus or self.root.named(self._posted.get("at", "")) or self.root

    @property
    def carried(self) -> str:
        """The edits that have no input on this page."""
        on_page = {part.node for part in self.page.walk()} if self.page else set()
        carried = {
            name: text
            for node in self.root.walk_touched()
            for name, text in node.edits.items()
            if node not in on_page or name.startswith("added-")
        }
        return json.dumps(carried, ensure_ascii=False, separators=(",", ":"))

    def lay_out(self) -> None:
        """Give the form a field for each value on the page."""
        self.page, focus = layout.page_with(self.at), self._focus
        for part in self.page.walk():
            node = part.node
            part.problem = self.refused.get(node, "")
            if node.key_field:
                self._fill(node.key_field, "")
                self.fields[node.key_field] = forms.Field(label="Name", required=False)
                part.key_input = self[node.key_field]
            if node.is_group:
                continue
            text = self._fill(node.field, node.cell.shown)
            self.fields[node.field] = widgets.field_for(node, text, self._results)
            part.input = self[node.field]
            if focus in node.path:
                first = node.field if part.problem else node.key_field or node.field
                self.fields[first].widget.attrs["autofocus"], focus = True, None

    def _fill(self, name: str, untouched: str) -> str:
        text = self._inputs.texts.get(self.add_prefix(name), untouched)
        self._posted[self.add_prefix(name)] = text
        return text

    def clean(self) -> None:
        for node, problem in self.refused.items():
            if node.field in self.fields:
                self.add_error(node.field, problem)


def _line_of(group: Node, wanted: str) -> Node | None:
    number = re.sub("[,. ]", "", wanted)
    if number.isdecimal() and len(number) < 9 and 0 < int(number) <= len(group.children):
        return group.children[int(number) - 1]
    for node in group.walk():
        texts = [str(node.key)] if node.parent is group and not node.is_line else []
        texts += [] if node.is_group else [node.cell.shown, *node.edits.values()]
        if any(wanted.casefold() in text.casefold() for text in texts):
            return node
    return None
