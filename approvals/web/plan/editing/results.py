"""Works out the amended arguments from the plan's and from what was typed. Pure.

A browser rewrites line ends, and a form cannot tell absent from empty. So an input that comes back
as it was shown, or does not come back, is never read: the value stays exactly as the plan has it.
"""

from typing import Any

from approvals.pointers import ABSENT
from approvals.web.plan.editing.cells import Kind, as_plain_decimal
from approvals.web.plan.editing.nodes import Node
from effects.errors import InvalidInput
from effects.money import format_money, is_currency


class Results:
    def __init__(self, root: Node) -> None:
        #: Why an input cannot be read. Its node keeps the value that it had.
        self.problems: dict[Node, str] = {}
        self._known: dict[Node, Any] = {}
        # Only another currency changes values that have no input on any page that was sent.
        self._reads_all = any(map(_may_change_a_currency, root.walk_touched()))
        self.arguments: dict[str, Any] = self.of(root)

    def of(self, node: Node) -> Any:
        """Return a node's value in the amended plan, or ABSENT."""
        if node not in self._known:
            result = self._read(node)
            if result is ABSENT and node.is_required and node.parent and node.parent.is_empty:
                result = self._only_possible_value(node)
            self._known[node] = result
        return self._known[node]

    def currency_of(self, node: Node) -> str:
        """Return the currency that money has in the amended plan."""
        return node.currency_by(self.of)

    def _read(self, node: Node) -> Any:
        if not (node.is_touched or self._reads_all):
            return node.value
        if node.is_removed:
            return None if node.is_declared and node.shape.nullable else ABSENT
        if node.is_group:
            return self._group(node)
        typed = node.edits.get(f"argument-{node.field}")
        try:
            if node.kind is Kind.MONEY:
                return self._money(node, typed)
            if typed and node.in_major_units and is_currency(currency := self.currency_of(node)):
                typed = as_plain_decimal(typed, currency)
            return node.value if typed is None else node.cell.read(typed)
        except InvalidInput as error:
            self.problems[node] = str(error)
            return node.value

    def _money(self, node: Node, typed: str | None) -> Any:
        currency, source = self.currency_of(node), node.currency_source
        if typed is None and (node.is_empty or currency == node.cell.currency):
            return node.value
        if isinstance(source, Node) and not is_currency(currency):  # Said once, not at each price.
            self.problems[source] = f'"{currency[:80]}" is not a currency code such as EUR.'
            return node.value
        if typed is None:
            return node.cell.same_figure_in(currency)
        value = node.cell.read(typed, currency)
        if node.is_amount and not (isinstance(value, int) and value > 0):
            raise InvalidInput(f"{node.label} must be at least {format_money(1, currency)}.")
        return value

    def _group(self, node: Node) -> Any:
        if node.is_empty and not _has_a_typed_value(node):
            return node.value  # A line that was added and left blank is no line.
        results = {child: self.of(child) for child in node.children}
        if node.kind is Kind.LIST:
            return [each for each in results.values() if each is not ABSENT]
        fields = {} if node.is_empty else dict(node.value)  # The keys keep their order.
        for child, result in results.items():
            if isinstance(child.key, int):
                self._add_field(fields, child, result)
            elif result is ABSENT:
                fields.pop(child.key, None)
            else:
                fields[child.key] = result
        return fields

    def _add_field(self, fields: dict[str, Any], node: Node, value: Any) -> None:
        if node in self.problems or not _has_a_typed_value(node):
            return
        if not node.new_key:
            self.problems[node] = "Give the new field a name."
        elif node.new_key in fields:
            self.problems[node] = "There is already a field of this name."
        elif value is ABSENT:
            self.problems[node] = "Give the new field a value."
        else:
            fields[node.new_key] = value

    def _only_possible_value(self, node: Node) -> Any:
        """Fill in a field that a new object requires, where a blank can mean only one thing."""
        if "const" in node.shape.schema:
            return node.shape.schema["const"]
        if node.shape.nullable:
            return None
        if node.kind is Kind.OBJECT:
            results = {child.key: self.of(child) for child in node.children}
            return {key: each for key, each in results.items() if each is not ABSENT}
        return [] if node.kind is Kind.LIST else ABSENT


def _has_a_typed_value(node: Node) -> bool:
    if node.is_removed or not node.is_touched:
        return False
    own = any(name.startswith("argument-") for name in node.edits)
    return own or any(map(_has_a_typed_value, node.children))


def _may_change_a_currency(node: Node) -> bool:
    if node.is_group or not node.edits:
        return False
    texts = [node.value, *node.edits.values()]
    return any(isinstance(each, str) and is_currency(each.strip('" ').upper()) for each in texts)
