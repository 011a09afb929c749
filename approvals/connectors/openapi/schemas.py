"""Rewrite a document's schemas as JSON Schema 2020-12 for what a request may hold. Pure."""

import functools
import json
from dataclasses import dataclass, field
from typing import Any

from approvals.connectors.definitions import MAX_BYTES
from approvals.connectors.openapi.document import Document
from approvals.connectors.openapi.words import identifier, prose
from approvals.connectors.schemas import Schema
from effects.errors import InvalidInput

Part = dict[str, Any]

TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
# Each level nests up to four tables, and actions.toml may nest 32.
MAX_INLINE_LEVELS = 6
# What it costs to visit a schema, counted as characters of output.
VISIT_CHARACTERS = 10

# Keywords are kept only if they are listed here, by what their value is.
_PLAIN = (
    *("format", "enum", "const", "pattern", "minLength", "maxLength", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"),
    *("uniqueItems", "minContains", "maxContains", "minProperties", "maxProperties"),
    "dependentRequired",
)
_ONE_SCHEMA = ("propertyNames", "contains", "not", "if", "then", "else")
_LIST_OF_SCHEMAS = ("anyOf", "oneOf", "prefixItems")
_TABLE_OF_SCHEMAS = ("patternProperties", "dependentSchemas")
_MERGED = ("properties", "items", "additionalProperties")
_NESTING = {*_ONE_SCHEMA, *_LIST_OF_SCHEMAS, *_TABLE_OF_SCHEMAS, *_MERGED}
_RULES = {*_PLAIN, *_NESTING, "type", "required"}
_UNSUPPORTED = ("$dynamicRef", "unevaluatedItems", "unevaluatedProperties", "dependencies")


@dataclass
class _Nested:
    """A schema that holds others. It goes into `$defs` if it is used twice, or lies too deep."""

    parts: list[Part]
    too_deep: bool
    rules: Part = field(default_factory=dict)
    #: The tables that stand for it, and whether each allows null.
    uses: list[tuple[Part, bool]] = field(default_factory=list)


class Schemas:
    """Converts the schemas of one operation. Its results are complete only after `finish`."""

    def __init__(self, document: Document, notes: list[str]) -> None:
        self.document, self.notes = document, notes
        self._nested: dict[tuple[int, ...], _Nested] = {}
        self._names: dict[int, str] = {}
        self._characters = self._depth = 0

    def parts(self, *schemas: Any) -> list[Part]:
        """List the schemas that a value must all satisfy, following `$ref` and `allOf`."""
        found: dict[int, Part] = {}
        waiting = list(reversed(schemas))
        while waiting:
            self._spend(VISIT_CHARACTERS)
            schema = waiting.pop()
            if schema is None or isinstance(schema, bool):
                schema = {"not": {}} if schema is False else {}
            if not isinstance(schema, dict):
                raise InvalidInput(f"A schema is not an object: {prose(json.dumps(schema), 60)}")
            if id(schema) not in found:
                found[id(schema)] = schema
                waiting += reversed(_get(schema, "allOf", list))
                if "$ref" in schema:
                    waiting.append(target := self.document.target(schema["$ref"]))
                    self._names[id(target)] = schema["$ref"].rpartition("/")[2]
                    if self.document.ignores_rules_beside_references:
                        found[id(schema)] = {k: v for k, v in schema.items() if k not in _RULES}
        return list(found.values())

    def fields(self, parts: list[Part]) -> tuple[dict[str, list[Part]], list[str]]:
        """Return the fields that a request may hold, and the names of those that it must."""
        declared: dict[str, list[Any]] = {}
        required = [str(name) for part in parts for name in _required(part)]
        self._spend(sum(map(len, required)) + len(required))
        for part in parts:
            for name, schema in _get(part, "properties", dict).items():
                self._spend(len(name))
                declared.setdefault(name, []).append(schema)
        if declared:
            declared |= {name: [] for name in required if name not in declared}
        fields = {name: self.parts(*schemas) for name, schemas in declared.items()}
        read_only = {name for name, each in fields.items() if _first(each, "readOnly") is True}
        return (
            {name: each for name, each in fields.items() if name not in read_only},
            [name for name in dict.fromkeys(required) if name not in read_only],
        )

    def keywords(self, parts: list[Part]) -> set[str]:
        """List the keywords that restrict a value."""
        choices = set() if self.branches(parts) else {"anyOf", "oneOf"}
        return {keyword for part in parts for keyword in part.keys() & _RULES} - choices

    def items(self, parts: list[Part]) -> list[Part]:
        return self.parts(*(part["items"] for part in parts if "items" in part))

    def branches(self, parts: list[Part]) -> list[list[Part]]:
        """List the alternatives that `anyOf` and `oneOf` give."""
        return [
            self.parts(branch)
            for part in parts
            for keyword in ("anyOf", "oneOf")
            for branch in self._open_choice(part, keyword, parts)
        ]

    def convert(self, parts: list[Part], description: str = "") -> Part:
        """Convert a schema. Its default is only described, since an action would send it."""
        words = [description or prose(_first(parts, "description") or _first(parts, "title"))]
        if (default := _first(parts, "default")) is not None:
            words.append(f"(The provider's default is {prose(self._dumped(default), 80)}.)")
        result: Part = {"description": text} if (text := " ".join(words).strip()) else {}
        self._spend(len(text))
        nullable = _allows_null(parts)
        parts = [part for part in parts if not _RULES.isdisjoint(part)]
        if all(_NESTING.isdisjoint(part) for part in parts):
            return _or_null(self._rules(parts), nullable) | result
        key = tuple(map(id, parts))
        if key not in self._nested:
            self._depth += 1
            self._nested[key] = _Nested(parts, too_deep=self._depth % MAX_INLINE_LEVELS == 0)
            self._nested[key].rules = self._rules(parts)
            self._depth -= 1
        self._nested[key].uses.append((result, nullable))
        return result

    def finish(self) -> dict[str, Part]:
        """Fill in the schemas that hold others, and return the `$defs` that they refer to."""
        shared: dict[str, Part] = {}
        for key, nested in self._nested.items():
            rules = nested.rules
            if len(nested.uses) > 1 or nested.too_deep:
                name = identifier(self._names.get(key[0], "part"), shared)
                shared[name], rules = rules, {"$ref": f"#/$defs/{name}"}
            for use, nullable in nested.uses:
                use.update(_or_null(rules, nullable))
        return shared

    def _rules(self, parts: list[Part]) -> Part:
        """Merge the parts, so that one part's `readOnly` meets another's `required`."""
        rules: Part = {}
        if types := stated_types(parts):
            rules["type"] = types[0] if len(types) == 1 else types
        fields, required = self.fields(parts)
        if required:
            rules["required"] = required
        if any(part.get("properties") for part in parts):
            rules["properties"] = {name: self.convert(each) for name, each in fields.items()}
        for keyword in ("items", "additionalProperties"):
            values = [part[keyword] for part in parts if part.get(keyword) is not None]
            if values and all(isinstance(value, bool) for value in values):
                rules[keyword] = all(values)
            elif values:
                rules[keyword] = self.convert(self.parts(*values))
        for part in parts:
            own = self._own_rules(part, parts)
            if _can_merge(rules, own):
                rules |= own
            else:
                rules.setdefault("allOf", []).append(own)
        if rules.get("enum") == []:
            del rules["enum"]
            rules["type"] = "null"
        return rules

    def _own_rules(self, part: Part, parts: list[Part]) -> Part:
        """Convert the keywords of one part that `_rules` does not merge."""
        rules: Part = {}
        for keyword, value in _plain_rules(part).items():
            if _is_usable(keyword, text := self._dumped(value)):
                rules[keyword] = value
            else:
                self.notes.append(f"Not checked: {keyword} {prose(text, 80)}.")
        self.notes += [f"Not checked: {keyword}." for keyword in _UNSUPPORTED if keyword in part]
        for keyword in _ONE_SCHEMA:
            if keyword in part:
                rules[keyword] = self.convert(self.parts(part[keyword]))
        for keyword in _TABLE_OF_SCHEMAS:
            if table := _get(part, keyword, dict):
                rules[keyword] = {name: self.convert(self.parts(table[name])) for name in table}
        for keyword in _LIST_OF_SCHEMAS:
            if schemas := self._open_choice(part, keyword, parts):
                rules[keyword] = [self.convert(self.parts(schema)) for schema in schemas]
        # The discriminator picks one branch, even where the value would fit several.
        if "discriminator" in part and "oneOf" in rules and "anyOf" not in rules:
            rules["anyOf"] = rules.pop("oneOf")
        return rules

    def _open_choice(self, part: Part, keyword: str, parts: list[Part]) -> list[Any]:
        """List a keyword's schemas. A subtype that extends the list of subtypes has chosen."""
        schemas: list[Any] = _get(part, keyword, list)
        self._spend(len(schemas))
        if keyword == "prefixItems":
            return schemas
        targets = {id(self.document.resolve(schema)) for schema in schemas}
        return schemas if targets.isdisjoint(map(id, parts)) else []

    def _dumped(self, value: Any) -> str:
        text = json.dumps(value, ensure_ascii=False)
        self._spend(len(text))
        return text

    def _spend(self, characters: int) -> None:
        """Bound the work, which references can multiply."""
        self._characters += characters
        if self._characters > 2 * MAX_BYTES:
            raise InvalidInput("Its schemas are too large for actions.toml.")


def stated_types(parts: list[Part]) -> list[str]:
    """List the types that every part allows. The list is empty if none names a type."""
    allowed = None
    for part in parts:
        stated = part.get("type")
        named = stated if isinstance(stated, list) else [stated]
        types = {name for name in TYPES if name in named}
        if types:
            types |= {"integer"} if "number" in types else set()
            allowed = types if allowed is None else allowed & types
    if allowed is not None and not allowed:
        raise InvalidInput("A schema asks for two types at once, so no value fits it.")
    allowed = allowed or set()
    return [t for t in TYPES if t in allowed and not (t == "integer" and "number" in allowed)]


def _plain_rules(part: Part) -> Part:
    rules = {keyword: part[keyword] for keyword in _PLAIN if part.get(keyword) is not None}
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        # Before OpenAPI 3.1, the exclusive keyword is a flag on the other.
        if isinstance(rules.get(exclusive), bool) and rules.pop(exclusive) and bound in rules:
            rules[exclusive] = rules.pop(bound)
    if part.get("const", "") is None:
        rules["enum"] = []
    elif _get(rules, "enum", list):
        rules["enum"] = [value for value in rules["enum"] if value is not None]  # TOML has no null.
    else:
        rules.pop("enum", None)
    return rules


@functools.lru_cache(maxsize=1024)
def _is_usable(keyword: str, text: str) -> bool:
    """Whether TOML can hold a keyword's JSON value, and an action's schema accepts it."""
    value = json.loads(text)
    try:
        Schema({"type": "object", "properties": {"x": {keyword: value}}}, "").check_for_mistakes()
    except InvalidInput:
        return False
    return not _holds_null(value)


def _holds_null(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_null, value.values() if isinstance(value, dict) else value))
    return value is None


def _can_merge(rules: Part, more: Part) -> bool:
    conditional = {"if", "then", "else"}
    if conditional & rules.keys() and conditional & more.keys():
        return False
    shared = rules.keys() & more.keys()
    return all(keyword in _PLAIN and rules[keyword] == more[keyword] for keyword in shared)


def _allows_null(parts: list[Part]) -> bool:
    """Whether null is allowed in a way that the converted rules do not say."""
    if _first(parts, "nullable") is True or _first(parts, "x-nullable") is True:
        return True
    enums = [enum for part in parts if (enum := _get(part, "enum", list))]
    listed = bool(enums) and all(None in enum for enum in enums)
    return listed and "null" in (stated_types(parts) or TYPES)


def _or_null(rules: Part, nullable: bool) -> Part:
    if not nullable:
        return rules
    if rules.keys() & {"$ref", "enum", "const", "allOf", "anyOf", "oneOf", "not", "if"}:
        return {"anyOf": [rules, {"type": "null"}]}
    types = stated_types([rules])
    return rules | {"type": [*types, "null"]} if types and "null" not in types else rules


def _first(parts: list[Part], keyword: str) -> Any:
    return next((part[keyword] for part in parts if keyword in part), None)


def _required(part: Part) -> list[Any]:
    # A Swagger 2 parameter has a flag of this name.
    return [] if isinstance(part.get("required"), bool) else _get(part, "required", list)


def _get(part: Part, keyword: str, kind: type) -> Any:
    value = part.get(keyword)
    if value is not None and not isinstance(value, kind):
        raise InvalidInput(f"A schema's {keyword} is not {'a list' if kind is list else 'a map'}.")
    return value or kind()
