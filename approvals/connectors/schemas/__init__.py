"""Arguments checked against a JSON Schema. Pure."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from approvals.connectors.schemas import faults, fields, meaning, patterns
from approvals.connectors.schemas.checking import Checker
from approvals.connectors.schemas.drafts import Part, Translation
from approvals.plans import in_order
from effects import canonical
from effects.errors import InvalidInput
from effects.validation import field_path

__all__ = ["Schema", "in_order"]


class Schema:
    """Accepts what the specification accepts, except undeclared fields and `1.0` for an integer.

    `whole_floats` is for MCP tools and reads. There `1.0` is the integer 1, and arguments that
    are valid as given need not be valid with their defaults too.
    """

    def __init__(self, document: Part, where: str, *, whole_floats: bool = False) -> None:
        self.document, self.where, self.whole_floats = document, where, whole_floats
        if document.get("type") != "object":
            raise InvalidInput('must be "object"', f"{where}.type")
        canonical.encode(document, where)  # Bounds the nesting of what a server lists.
        self._translation = Translation(document, where)
        self._root = self._translation.root
        self._strict = Checker(self._translation.targets, whole_floats=False)
        self._lenient = Checker(self._translation.targets, whole_floats=True)

    @property
    def properties(self) -> Part:
        return dict(self.document.get("properties", {}))

    @cached_property
    def meaning(self) -> str:
        """A digest of what is accepted and of the defaults, however the schema spells them."""
        with _bounded(self.where):
            return meaning.digest(
                self._strict, self._root, self._translation.parts, whole_floats=self.whole_floats
            )

    def taking_anything_for(self, names: Collection[str]) -> "Schema":
        anything: Part = {}  # Draft 4 has no `true`.
        properties = self.properties | dict.fromkeys(names, anything)
        document = {**self.document, "properties": properties}
        return Schema(document, self.where, whole_floats=self.whole_floats)

    def always_has(self, name: str) -> bool:
        declared = self.properties.get(name)
        has_default = isinstance(declared, dict) and "default" in declared
        return has_default or name in self.document.get("required", ())

    def published(self) -> Part:
        """Return the schema for agents, saying that it is closed wherever that can be said."""
        if fields.names_every_field(self._root):
            return {**self.document, "additionalProperties": False}
        return self.document

    def check_for_mistakes(self) -> None:
        """Refuse what JSON Schema would ignore, such as a misspelt keyword or a bad default."""
        for keyword in self._translation.unknown_keywords:
            raise InvalidInput(f'has the unknown keyword "{keyword}"', self.where)
        for part in self._translation.parts:
            with _bounded(self.where):
                usable = self._strict.defaults(part)
            for name, declared in part.get("properties", {}).items():
                if "default" in declared and name not in usable:
                    raise InvalidInput(f"gives {name} a default that it refuses", self.where)
        for name in self.document.get("required", ()):
            if name not in self.properties:
                raise InvalidInput(f"{name} is not among the properties", f"{self.where}.required")

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments as given, or raise `InvalidInput` naming the field."""
        canonical.encode(arguments, "arguments")
        given, checker, root = _copy(arguments), self._strict, self._root
        with _bounded("arguments"):
            if self.whole_floats and not checker.fits(given, root):
                given = fields.with_integers(checker, self._lenient, given, [root])
            fault = None
            if not (self.whole_floats and checker.fits(given, root)):
                complete = self._complete(given)
                if not checker.fits(complete, root):
                    fault = faults.first(checker, complete, root)
            # An unknown field is often a misspelling of the one that is missing.
            if fault is None or fault.message == faults.MISSING:
                for path in fields.undeclared(checker, given, root):
                    raise InvalidInput(faults.UNDECLARED, field_path("arguments", *path))
            if fault:
                raise fault
        return given

    def with_defaults(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        with _bounded("arguments"):
            return self._complete(arguments)

    def order_of(self, arguments: Mapping[str, Any]) -> dict[str, list[str]]:
        """Map the JSON pointer of each map that is not in sorted order to its keys."""
        checker = self._lenient if self.whole_floats else self._strict
        with _bounded("arguments"):
            return dict(fields.unsorted_maps(checker, _copy(arguments), [self._root]))

    def _complete(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        complete = _copy(arguments)
        if any(self._strict.defaults(part) for part in self._translation.parts):
            fields.add_defaults(self._strict, complete, [self._root])
        return complete


@contextmanager
def _bounded(where: str) -> Iterator[None]:
    with patterns.time_limit():
        try:
            yield
        except RecursionError:
            raise InvalidInput("cannot be checked, as references go too deep", where) from None
        # A match that was given up counted as none, which `not` would take for a success.
        if patterns.out_of_time():
            raise InvalidInput(faults.TOO_SLOW, where)


def _copy(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(arguments, default=dict)))
