"""Walk arguments beside their schema: defaults, undeclared fields, order and integers. Pure."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from approvals import pointers
from approvals.connectors.schemas.checking import BRANCHES, Checker, declared, members, schemas_of
from approvals.connectors.schemas.drafts import NOTHING, Part
from effects import canonical
from effects.errors import InvalidInput

Path = tuple[str | int, ...]

# Beyond this, a float no longer holds every integer, so it may not be the one that was meant.
MAX_EXACT_FLOAT = 2**53
_OTHER_FIELDS = ("additionalProperties", "unevaluatedProperties")


def add_defaults(checker: Checker, value: Any, parts: list[Part], depth: int = 0) -> None:
    if not parts or not isinstance(value, dict | list):
        return
    if depth > canonical.MAX_NESTING:
        raise InvalidInput("cannot be checked, as the schema's defaults never end", "arguments")
    parts = checker.applicable(value, parts)
    if isinstance(value, dict):
        for part in parts:
            for name, default in checker.defaults(part).items():
                value.setdefault(name, copy.deepcopy(default))
    for step, item in members(value):
        if isinstance(item, dict | list):
            add_defaults(checker, item, schemas_of(parts, step), depth + 1)


def with_integers(strict: Checker, lenient: Checker, value: Any, parts: list[Part]) -> Any:
    """Copy a value, with `1` for `1.0` where only an integer will do."""
    if isinstance(value, float) and value.is_integer() and abs(value) < MAX_EXACT_FLOAT:
        return value if all(strict.fits(value, part) for part in parts) else int(value)
    if not parts or not isinstance(value, dict | list):
        return value
    parts = lenient.applicable(value, parts)
    result = copy.copy(value)
    for step, item in members(value):
        result[step] = with_integers(strict, lenient, item, schemas_of(parts, step))
    return result


def unsorted_maps(
    checker: Checker, value: Any, parts: list[Part], pointer: str = ""
) -> Iterator[tuple[str, list[str]]]:
    parts = checker.applicable(value, parts)
    if isinstance(value, dict):
        keys = [key for key in value if not any(key in p.get("properties", ()) for p in parts)]
        if keys != sorted(keys):
            yield pointer, keys
    for step, item in members(value):
        if item and isinstance(item, dict | list):
            yield from unsorted_maps(
                checker, item, schemas_of(parts, step), pointer + pointers.to(str(step))
            )


def names_every_field(root: Part) -> bool:
    """Whether `additionalProperties: false` at the top would refuse only what is refused anyway."""
    return (
        not any(keyword in root for keyword in (*BRANCHES, *_OTHER_FIELDS))
        and _required(root) <= root.get("properties", {}).keys()
    )


def undeclared(checker: Checker, arguments: dict[str, Any], root: Part) -> list[Path]:
    """Return the fields that no part names, in objects that are not maps.

    A map is a nested object that lists no properties, or one that says it takes others.
    """
    found = _Search(checker).fields(arguments, root, ())
    return sorted((found.unlisted | {(name,) for name in arguments}) - found.allowed, key=str)


@dataclass
class _Fields:
    allowed: set[Path] = field(default_factory=set)
    unlisted: set[Path] = field(default_factory=set)  # By a part that lists its properties.

    def add(self, other: "_Fields") -> None:
        self.allowed |= other.allowed
        self.unlisted |= other.unlisted


class _Search:
    def __init__(self, checker: Checker) -> None:
        self.checker = checker
        self.seen: dict[tuple[int, Path], _Fields] = {}

    def fields(self, value: Any, part: Part, path: Path) -> _Fields:
        if (id(part), path) not in self.seen:
            found = self.seen[id(part), path] = _Fields()
            self._add_members(found, value, part, path)
            if not BRANCHES.isdisjoint(part):
                self._add_branches(found, value, part, path)
        return self.seen[id(part), path]

    def _add_members(self, found: _Fields, value: Any, part: Part, path: Path) -> None:
        takes_others = any(part.get(keyword, NOTHING) != NOTHING for keyword in _OTHER_FIELDS)
        required = _required(part)
        for step, item in members(value):
            if isinstance(step, str):
                if takes_others or step in required or list(declared(part, step)):
                    found.allowed.add((*path, step))
                elif part.get("properties"):
                    found.unlisted.add((*path, step))
            if item and isinstance(item, dict | list):
                for schema in schemas_of([part], step):
                    found.add(self.fields(item, schema, (*path, step)))

    def _add_branches(self, found: _Fields, value: Any, part: Part, path: Path) -> None:
        for branch in [*self.checker.always(part), *self.checker.chosen(value, part)]:
            found.add(self.fields(value, branch, path))
        for branches in (part[keyword] for keyword in ("anyOf", "oneOf") if keyword in part):
            fitting = self.checker.fitting(value, branches)
            each = [self.fields(value, branch, path) for branch in fitting or branches]
            found.allowed.update(*(one.allowed for one in each))
            found.unlisted |= set.intersection(*(one.unlisted for one in each))
        # A condition may name further fields, but closes no object.
        conditions = self.checker.fitting(value, [part["if"]] if "if" in part else [])
        for branch in [*conditions, *dependent(part, value)]:
            found.allowed |= self.fields(value, branch, path).allowed


def dependent(part: Part, value: Any) -> list[Part]:
    """Return the schemas that apply because the value has a certain field."""
    by_name = part.get("dependentSchemas", {}) if isinstance(value, dict) else {}
    return [schema for name, schema in by_name.items() if name in value]


def _required(part: Part) -> set[str]:
    return set(part.get("required", ())).union(*part.get("dependentRequired", {}).values())
