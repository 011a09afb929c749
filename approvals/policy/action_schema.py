"""What an action's schema says about the fields and values that a policy names. Pure."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.exceptions import Unresolvable

from approvals import actions, traits
from approvals.actions import Action
from approvals.expressions import EACH
from approvals.schema_parts import SchemaPart

#: The code set aside for tests: a schema that takes it takes any currency.
ANY_CURRENCY = "XTS"
MAX_DEPTH = 4  # A schema can contain itself.

_SCALARS = ("string", "integer", "number", "boolean")


class ActionSchema:
    """Says which values an action's schema accepts. In doubt, it says yes."""

    def __init__(self, action: Action) -> None:
        self.action, schema = action, action.schema()
        self.properties: dict[str, Any] = schema.get("properties", {})
        self.root = SchemaPart.root(schema)
        # With a registry of its own, the validator fetches no reference from elsewhere.
        self.validator = Draft202012Validator(schema, registry=Registry())

    def accepts(self, name: str, value: object) -> bool:
        if name not in self.properties:
            return False
        try:
            return bool(self.validator.evolve(schema=self.properties[name]).is_valid(value))
        except (Unresolvable, re.error):
            return True

    def takes(self, currency: str) -> bool:
        if actions.fixed_currency(self.action):
            return currency == actions.fixed_currency(self.action)
        money = self.action.money
        return bool(money and any(self.accepts(money[1], c) for c in (currency, currency.lower())))

    @cached_property
    def currencies(self) -> set[str]:
        """Those that its plans can have. `ANY_CURRENCY` stands for more than the schema lists."""
        if self.action.money is None:
            return set()
        if fixed := actions.fixed_currency(self.action):
            return {fixed}
        declared = self.root.member(self.action.money[1]).schema
        listed = declared.get("enum") or [declared.get("const", ANY_CURRENCY)]
        return {str(code).upper() for code in listed if code}

    def names_beside(self, path: Sequence[str]) -> list[str] | None:
        """If the last step of a path is certainly no field, list the fields that there are."""
        name, *steps = path
        if name == "facts" and len(steps) == 1:
            facts = traits.of(self.action).fact_names
            return None if facts is None or steps[0] in (*facts, EACH) else list(facts)
        if name != "arguments" or not steps or steps[-1] == EACH:
            return None
        part = self.root
        for step in steps[:-1]:
            part = part.item() if step == EACH else part.member(step)
        schema = part.schema
        is_open = schema.get("additionalProperties") or schema.get("patternProperties")
        is_known = part.names or part.is_root or part.is_list or schema.get("type") in _SCALARS
        return part.names if is_known and not is_open and steps[-1] not in part.names else None

    def naming_fields(self) -> dict[tuple[str, ...], bool]:
        """Find the arguments whose values could name groups, and whether each is a number."""
        return dict(_naming_fields(self.root, ()))


def _naming_fields(
    part: SchemaPart, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], bool]]:
    if (kind := part.schema.get("type")) in ("string", "integer"):
        yield path, kind == "integer"
    elif part.is_list and EACH not in path:
        yield from _naming_fields(part.item(), (*path, EACH))
    elif len(path) < MAX_DEPTH:
        for name in part.names:
            if name.isascii() and name.isidentifier():
                yield from _naming_fields(part.member(name), (*path, name))
