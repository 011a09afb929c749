"""A plan's arguments as a tree of the values that it has, or could be given. Pure.

A node is named by its path in the plan, and keeps that name whatever is removed. Added lines are
numbered on from the plan's last.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from approvals import actions, pointers, traits
from approvals.connectors.defined import DefinedAction
from approvals.hints import ANY
from approvals.pointers import ABSENT
from approvals.web.display.shapes import Shape
from approvals.web.plan.editing.cells import Cell, Kind, kind_of
from approvals.web.plan.editing.inputs import Inputs
from effects import canonical
from effects.money import is_currency
from effects.text import visible

# Lines with no schema are offered one another's fields, unless they have more than this in all.
MAX_SHARED_FIELDS = 20
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LONGEST_STEP = 32  # A longer key is named by its digest, as its name is repeated in every input.


class Node:
    """One value that the plan has, or could have."""

    def __init__(
        self,
        inputs: Inputs,
        shape: Shape,
        value: Any,
        parent: "Node | None" = None,
        key: str | int = "",
        name: str = "",
        example: Any = ABSENT,
    ) -> None:
        """`key` is a number for a line or an added field. `example` is a like value elsewhere."""
        self.inputs, self.shape, self.value = inputs, shape, value
        self.parent, self.key, self.name = parent, key, name
        self.depth: int = parent.depth + 1 if parent else 0
        self.root: Node = parent.root if parent else self
        self.is_empty = value is ABSENT or value is None
        self.example = example if self.is_empty else value

    # What it is.

    @cached_property
    def kind(self) -> Kind:
        if self.depth == 1 and self._was_json:
            as_json = Cell(Kind.JSON, self.value, None if self.shape.nullable else ABSENT)
            if as_json.is_edited(self.inputs.texts.get(f"argument-{self.name}")):
                return Kind.JSON
        return self._usual_kind

    @cached_property
    def _usual_kind(self) -> Kind:
        if self.parent is None:
            return Kind.OBJECT
        kind = kind_of(self.shape.schema, self.value, self.example)
        if self.depth >= canonical.MAX_NESTING and kind in (Kind.OBJECT, Kind.LIST):
            return Kind.JSON  # A schema may require an object to hold another like it.
        is_whole = type(self.example) is int and self.shape.schema.get("type") != "number"
        may_be_money = kind is Kind.INTEGER or (kind is Kind.NUMBER and is_whole) or self.is_amount
        if self.shape.money and may_be_money and self.currency_source:
            is_known = type(self.value) is int and is_currency(self._old_currency)
            return Kind.MONEY if is_known or self.is_empty else kind
        return kind

    @property
    def is_group(self) -> bool:
        return self.kind in (Kind.OBJECT, Kind.LIST)

    @property
    def is_line(self) -> bool:
        return self.parent is not None and self.parent.kind is Kind.LIST

    @property
    def is_in_a_list(self) -> bool:
        return any(each.is_line for each in self.path)

    @property
    def is_added(self) -> bool:
        return isinstance(self.key, int) and self.value is ABSENT

    @property
    def is_amount(self) -> bool:
        return self.shape.is_the_amount

    @property
    def is_declared(self) -> bool:
        return bool(self.parent and self.key in self.parent.shape.schema.get("properties", {}))

    @property
    def is_required(self) -> bool:
        names = self.parent.shape.schema.get("required") if self.parent else None
        return isinstance(names, list) and self.key in names

    @property
    def is_open(self) -> bool:
        """Whether a group shows its members. An object that may be absent must be added first."""
        if self.kind is Kind.LIST or not self.is_empty or isinstance(self.key, int):
            return True
        return (self.is_required and not self.shape.nullable) or bool(self.added)

    @property
    def can_grow(self) -> bool:
        """Whether lines, or fields under a name of the person's choice, can be added to a group."""
        if self.kind is Kind.LIST:
            return True
        schema = self.shape.schema
        others = schema.get("additionalProperties", not schema.get("properties"))
        is_map = others is not False or "patternProperties" in schema
        return is_map and self.parent is not None and not self.is_line

    @property
    def can_be_removed(self) -> bool:
        if self.parent is None or isinstance(self.key, int):
            return self.parent is not None
        if self.value is ABSENT:
            return False
        if not self.is_declared:
            return not self.parent.is_line
        is_optional = not self.is_required and "default" not in self.shape.schema
        return self.is_group and not self.is_empty and (self.shape.nullable or is_optional)

    @cached_property
    def label(self) -> str:
        if isinstance(self.key, int):
            return f"Line {self.key + 1}" if self.is_line else "New field"
        title = self.shape.title or self.key
        if self.kind is Kind.MONEY:  # It is not typed in minor units.
            title = re.sub(r"(?i)[ _]minor$", "", title)
        return visible(title[:200]) or '""'

    @property
    def description(self) -> str:
        """The schema's, except for money: it may say "in cents", which is not how it is typed."""
        return "" if self.kind is Kind.MONEY else str(self.shape.schema.get("description", ""))

    @property
    def is_figure(self) -> bool:
        return self.kind in (Kind.INTEGER, Kind.NUMBER, Kind.MONEY) or self.in_major_units

    @property
    def full_label(self) -> str:
        """Say where it is: "Lines, line 3, Quantity"."""
        if self.parent is None or self.parent.parent is None:
            return self.label
        return f"{self.parent.full_label}, {self.label.lower() if self.is_line else self.label}"

    @property
    def choices(self) -> list[Any]:
        schema = self.shape.schema
        return [schema["const"]] if "const" in schema else schema.get("enum") or [True, False]

    @cached_property
    def cell(self) -> Cell:
        if_emptied = None if self.shape.nullable or self.value is None else ABSENT
        if self.kind is Kind.JSON and not self.shape.nullable:
            if_emptied = ABSENT
        elif self.kind is Kind.TEXT and if_emptied is ABSENT:
            optional = self.is_declared and not self.is_required and self.depth > 1
            if_emptied = ABSENT if optional and "default" not in self.shape.schema else ""
        currency = self._old_currency if self.kind is Kind.MONEY else ""
        return Cell(self.kind, self.value, if_emptied, currency)

    # Its members.

    @cached_property
    def children(self) -> list["Node"]:
        if not (self.is_group and self.is_open):
            return []
        return list(self._lines() if self.kind is Kind.LIST else self._fields())

    def _lines(self) -> Iterator["Node"]:
        example = _typical(self.example if isinstance(self.example, list) else [])
        for index, line in enumerate([*(self.value if not self.is_empty else ()), *self._blanks]):
            node = self._child(self.shape.item(index), line, index, str(index), example)
            if isinstance(line, dict) and isinstance(example, dict):
                node.example = example | line
            yield node

    def _fields(self) -> Iterator["Node"]:
        given = {} if self.is_empty else self.value
        example = self.example if isinstance(self.example, dict) else {}
        declared = self.shape.schema.get("properties", {})
        # The plan may have an argument that a newer version of the action has dropped.
        names = self.shape.ordered([*declared, *({} if declared else example), *given])
        for place, key in enumerate(names):
            step = key
            if not _PLAIN_NAME.fullmatch(key) or (self.parent and len(key) > _LONGEST_STEP):
                step = f"~{canonical.digest(key)[:12]}" if self.parent else str(place)
            value, like = given.get(key, ABSENT), example.get(key, ABSENT)
            yield self._child(self.shape.member(key), value, key, step, like)
        if self.can_grow:
            values = [each for key, each in given.items() if key not in declared]
            like = values[0] if len({type(each) for each in values}) == 1 else ABSENT
            for index, blank in enumerate(self._blanks):
                yield self._child(self.shape.member(ANY), blank, index, str(index), like)

    def _child(self, shape: Shape, value: Any, key: str | int, step: str, example: Any) -> "Node":
        name = f"{self.name}.{step}" if self.parent else step
        return Node(self.inputs, shape, value, self, key, name, example)

    @property
    def _blanks(self) -> list[Any]:
        return [ABSENT] * self.added

    def named(self, name: str) -> "Node | None":
        """Find the node of this name below it."""
        for child in self.children:
            if f"{name}.".startswith(f"{child.name}."):
                return child if child.name == name else child.named(name)
        return None

    def member(self, key: str | int) -> "Node | None":
        return self._by_key.get(key)

    @cached_property
    def _by_key(self) -> dict[str | int, "Node"]:
        return {child.key: child for child in self.children}

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def walk_touched(self) -> Iterator["Node"]:
        yield self
        for child in (each for each in self.children if each.is_touched):
            yield from child.walk_touched()

    # Its inputs.

    @property
    def field(self) -> str:
        """The name of its value's input, after `argument-`."""
        is_new_form = self.depth == 1 and self.kind is not Kind.JSON and self._was_json
        return f"{self.name}:typed" if is_new_form else self.name

    @property
    def key_field(self) -> str | None:
        return f"{self.name}:key" if self.is_added and not self.is_line else None

    @property
    def new_key(self) -> str:
        return (
            self.inputs.texts.get(f"argument-{self.name}:key", "")
            if self.key_field
            else str(self.key)
        )

    @property
    def added(self) -> int:
        return self.inputs.added_to(self.name)

    @property
    def is_touched(self) -> bool:
        return self.name in self.inputs.touched

    @property
    def is_removed(self) -> bool:
        return f"remove-{self.name}" in self.inputs.texts and self.can_be_removed

    @cached_property
    def edits(self) -> dict[str, str]:
        """Those of its own inputs that differ from what an untouched form has."""
        texts, own = self.inputs.texts, f"argument-{self.field}"
        differs = {
            own: not self.is_group and self.cell.is_edited(texts.get(own)),
            f"argument-{self.name}:key": self.key_field and self.new_key,
            f"remove-{self.name}": self.is_removed,
            f"added-{self.name}": self.is_group and self.added,
        }
        return {name: texts[name] for name in differs if differs[name]}

    @property
    def _was_json(self) -> bool:
        """Whether the first release took JSON for this argument, which is now typed otherwise."""
        kind = self._usual_kind
        if kind is Kind.MONEY:
            return not self.is_amount
        if kind is not Kind.TEXT:
            return kind in (Kind.OBJECT, Kind.LIST)
        declared = self.root.shape.schema.get("properties", {}).get(self.key)
        if not isinstance(declared, dict) or self.shape.schema.get("type") != "string":
            return True
        # That release found a type behind `anyOf` and `$defs`, and nowhere else.
        is_followed = declared.get("$ref", "#/$defs/").startswith("#/$defs/")
        return not is_followed or (
            "type" not in declared and bool({"allOf", "oneOf"} & {*declared})
        )

    # Money.

    @property
    def in_major_units(self) -> bool:
        action = self.shape.action
        amounts = action.connector.amounts if isinstance(action, DefinedAction) else None
        is_major = amounts is not None and amounts.definition.unit == "major"
        return is_major and self.shape.in_the_amounts_units and self.kind is not Kind.JSON

    @cached_property
    def _old_currency(self) -> str:
        return self.currency_by(lambda source: source.value)

    def currency_by(self, value_of: Callable[["Node"], Any]) -> str:
        """Read its currency, with `value_of`, from the first source that has one."""
        for source in self._currency_sources:
            code: Any = source
            if isinstance(source, Node) and (code := value_of(source)) in (ABSENT, None):
                code = self.root.defaults.get(source.name) or source.shape.schema.get("default")
            if code:
                return str(code).strip().upper()
        return ""

    @cached_property
    def defaults(self) -> Mapping[str, Any]:
        """Of the root: the arguments as the provider reads them."""
        return traits.of(self.shape.action).with_defaults(self.value)

    @property
    def currency_source(self) -> "Node | str | None":
        return next(iter(self._currency_sources), None)

    @cached_property
    def _currency_sources(self) -> list["Node | str"]:
        """List the fixed codes and the fields that may give its currency, the nearest first."""
        hinted = self.shape.display.money
        if isinstance(hinted, str):
            found = [hinted if is_currency(hinted) else self._at(hinted)]
        else:
            names = self.shape.currency_names(str(self.key))
            around = [node.parent for node in reversed(self.path) if node.parent]
            found = [node.member(name) for node in around for name in names]
            found.append(self.root._action_currency)
        return [each for each in found if each and (isinstance(each, str) or each._can_be_a_code)]

    @property
    def _can_be_a_code(self) -> bool:
        # Money is ruled out first, or two values could each wait for the other's currency.
        return not (self.shape.money or self.shape.in_the_amounts_units or self.is_group)

    @cached_property
    def _action_currency(self) -> "Node | str | None":
        action = self.shape.action
        if action is None or action.money is None:
            return None
        return actions.fixed_currency(action) or self.member(action.money[1])

    def _at(self, pointer: str) -> "Node | None":
        """Follow a hint's pointer, in which `*` stands for this node's own line."""
        own = [node.key for node in self.path]
        node: Node | None = self.root
        for depth, step in enumerate(pointers.steps(pointer)):
            if node is None:
                break
            key: str | int = own[depth] if step == ANY and depth < len(own) else step
            node = node.member(int(step) if node.kind is Kind.LIST and step.isdecimal() else key)
        return node

    @property
    def path(self) -> list["Node"]:
        """The nodes from its argument down to itself."""
        return [*self.parent.path, self] if self.parent else []


def _typical(lines: list[Any]) -> Any:
    """Return a value that shows what a line with no schema looks like."""
    first = next((line for line in lines if line is not None), ABSENT)
    if not isinstance(first, dict):
        return first
    fields: dict[str, Any] = {}
    for line in (each for each in lines if isinstance(each, dict)):
        fields |= {key: value for key, value in line.items() if fields.get(key) is None}
        if len(fields) > MAX_SHARED_FIELDS:
            return {}
    return fields
