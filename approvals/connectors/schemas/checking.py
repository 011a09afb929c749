"""Say whether a value fits a part of a translated schema, and which parts apply to it. Pure."""

from collections.abc import Iterable, Iterator
from typing import Any

import jsonschema_rs

from approvals.connectors.schemas import patterns
from approvals.connectors.schemas.drafts import LISTED, NAMED, ONE, Part
from effects import canonical

#: Keywords of our own. One refuses `1.0` where the schema asks for `1`, and the other holds a
#: pattern that needs a time limit.
INTEGER = "x-integer"
SLOW_PATTERN = "x-pattern"
#: The keywords through which further parts apply to the same value.
BRANCHES = frozenset(("$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas"))


class Checker:
    def __init__(self, targets: dict[str, Part], *, whole_floats: bool) -> None:
        self.targets, self._whole_floats = targets, whole_floats
        self._validators: dict[int, jsonschema_rs.Validator] = {}
        self._defaults: dict[int, dict[str, Any]] = {}

    def fits(self, value: Any, part: Part) -> bool:
        return not part or self.validator(part).is_valid(value)

    def validator(self, part: Part) -> jsonschema_rs.Validator:
        if id(part) not in self._validators:
            references: list[str] = []
            schema = self._marked(part, references)
            schema["$defs"] = definitions = {}
            for reference in references:  # The list grows as targets refer to others.
                if (name := reference.rpartition("/")[2]) not in definitions:
                    definitions[name] = self._marked(self.targets[reference], references)
            self._validators[id(part)] = jsonschema_rs.Draft202012Validator(
                schema,
                offline=True,
                validate_formats=True,
                formats=dict.fromkeys(("email", "idn-email"), lambda text: "@" in text),
                keywords={
                    INTEGER: _Integer,
                    SLOW_PATTERN: _SlowPattern,
                    "uniqueItems": _UniqueItems,
                },
            )
        return self._validators[id(part)]

    def defaults(self, part: Part) -> dict[str, Any]:
        """Return the usable defaults. Some servers give a string null, to say it is optional."""
        if id(part) not in self._defaults:
            self._defaults[id(part)] = {
                name: declared["default"]
                for name, declared in part.get("properties", {}).items()
                if "default" in declared and self.fits(declared["default"], declared)
            }
        return self._defaults[id(part)]

    def always(self, part: Part) -> list[Part]:
        """Return the parts that must hold together with this one, whatever the value."""
        target = [self.targets[part["$ref"]]] if "$ref" in part else []
        return [*target, *part.get("allOf", ())]

    def chosen(self, value: Any, part: Part) -> list[Part]:
        """Return the part's `then` or its `else`, if it has the one that the value calls for."""
        if "if" not in part:
            return []
        keyword = "then" if self.fits(value, part["if"]) else "else"
        return [part[keyword]] if keyword in part else []

    def fitting(self, value: Any, branches: Iterable[Part]) -> list[Part]:
        return [branch for branch in branches if self.fits(value, branch)]

    def applicable(self, value: Any, parts: list[Part]) -> list[Part]:
        """Return the parts, each followed by its references and the branches that apply."""
        found: dict[int, Part] = {}
        waiting = parts[::-1]
        while waiting:
            if id(part := waiting.pop()) in found:
                continue
            found[id(part)] = part
            if not BRANCHES.isdisjoint(part):
                fitting = self.fitting(value, [*part.get("anyOf", ()), *part.get("oneOf", ())])
                waiting += reversed([*self.always(part), *fitting, *self.chosen(value, part)])
        return list(found.values())

    def _marked(self, part: Part, references: list[str]) -> Part:
        """Copy a part for the library, adding our keywords and collecting its references."""
        marked = dict(part)
        for keyword, value in part.items():
            if keyword in ONE:
                marked[keyword] = self._marked(value, references)
            elif keyword in LISTED:
                marked[keyword] = [self._marked(each, references) for each in value]
            elif keyword in NAMED:
                marked[keyword] = {key: self._marked(v, references) for key, v in value.items()}
            elif keyword == "$ref":
                references.append(value)
            elif keyword == "pattern" and not patterns.linear(value):
                marked[SLOW_PATTERN] = marked.pop(keyword)
            elif keyword == "uniqueItems" and not value:
                del marked[keyword]
        if not self._whole_floats and (keyword_for_integers := _asks_for_integers(part)):
            marked[INTEGER] = keyword_for_integers
        return marked


def members(value: Any) -> Iterable[tuple[Any, Any]]:
    """Return the names and values of an object, or the indexes and items of a list."""
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else ()


def declared(part: Part, step: str | int) -> Iterator[Part]:
    """Yield the schemas that a part gives to a field by name or pattern, or to a list's item."""
    if isinstance(step, int):
        if step < len(first := part.get("prefixItems", ())):
            yield first[step]
        elif "items" in part:
            yield part["items"]
        return
    if step in part.get("properties", ()):
        yield part["properties"][step]
    for pattern, schema in part.get("patternProperties", {}).items():
        if patterns.matches(pattern, step):
            yield schema


def schemas_of(parts: list[Part], step: str | int) -> list[Part]:
    """Return the schemas of one member of an object or a list."""
    found = [schema for part in parts for schema in declared(part, step)]
    if found or isinstance(step, int):
        return found
    return [part["additionalProperties"] for part in parts if "additionalProperties" in part]


def types_of(part: Part) -> set[str]:
    named = part.get("type", ())
    return {named} if isinstance(named, str) else set(named)


def by_value(value: Any) -> Any:
    """Copy a JSON value with each whole number as an integer."""
    if isinstance(value, dict):
        return {name: by_value(item) for name, item in value.items()}
    if isinstance(value, list):
        return [by_value(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _asks_for_integers(part: Part) -> str | None:
    if types_of(part) & {"integer", "number"} == {"integer"}:
        return "type"
    if type(part.get("const")) is int:
        return "const"
    return "enum" if any(type(each) is int for each in part.get("enum", ())) else None


class _Integer:
    def __init__(self, parent_schema: Part, value: Any, schema_path: list[str | int]) -> None:
        listed = parent_schema["enum"] if value == "enum" else ()
        self.floats = {each for each in listed if isinstance(each, float)}

    def validate(self, instance: Any) -> None:
        if isinstance(instance, float) and instance not in self.floats:
            raise ValueError("It is not written as an integer.")


class _SlowPattern:
    def __init__(self, parent_schema: Part, value: Any, schema_path: list[str | int]) -> None:
        self.pattern = value

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not patterns.matches(self.pattern, instance):
            raise ValueError("It does not match.")


class _UniqueItems:
    """The library's own check compares every pair of integers that are too large for a float."""

    def __init__(self, parent_schema: Part, value: Any, schema_path: list[str | int]) -> None:
        pass

    def validate(self, instance: Any) -> None:
        if isinstance(instance, list):
            distinct = {canonical.encode_trusted(item) for item in by_value(instance)}
            if len(distinct) < len(instance):
                raise ValueError("An item is repeated.")
