"""Rewrite a schema of any draft as 2020-12, with nothing but what decides acceptance. Pure."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

import jsonschema_rs

from approvals import pointers
from approvals.connectors.schemas import patterns
from effects.errors import InvalidInput
from effects.validation import field_path

Part = dict[str, Any]

#: Keywords that hold one schema, a list of schemas, and schemas by name.
ONE = (
    *("additionalProperties", "contains", "else", "if", "items", "not", "propertyNames", "then"),
    *("unevaluatedItems", "unevaluatedProperties"),
)
LISTED = ("allOf", "anyOf", "oneOf", "prefixItems")
NAMED = ("dependentSchemas", "patternProperties", "properties")
NOTHING: Part = {"not": {}}

_DRAFTS = {
    2020: "https://json-schema.org/draft/2020-12/schema",
    2019: "https://json-schema.org/draft/2019-09/schema",
    7: "http://json-schema.org/draft-07/schema",
    6: "http://json-schema.org/draft-06/schema",
    4: "http://json-schema.org/draft-04/schema",
}
_FIRST_DRAFT = {
    **dict.fromkeys(("$ref", "additionalItems", "additionalProperties", "allOf", "anyOf"), 4),
    **dict.fromkeys(("default", "dependencies", "enum", "exclusiveMaximum", "exclusiveMinimum"), 4),
    **dict.fromkeys(("format", "items", "maxItems", "maxLength", "maxProperties", "maximum"), 4),
    **dict.fromkeys(("minItems", "minLength", "minProperties", "minimum", "multipleOf", "not"), 4),
    **dict.fromkeys(("oneOf", "pattern", "patternProperties", "properties", "required"), 4),
    **dict.fromkeys(("type", "uniqueItems"), 4),
    **dict.fromkeys(("const", "contains", "propertyNames"), 6),
    **dict.fromkeys(("else", "if", "then"), 7),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "maxContains", "minContains"), 2019),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), 2019),
    "prefixItems": 2020,
}
_LAST_DRAFT = {"additionalItems": 2019, "dependencies": 7}
_PASSIVE = {
    *("$anchor", "$comment", "$defs", "$id", "$schema", "definitions", "deprecated"),
    *("description", "else", "examples", "maxContains", "minContains", "then", "title"),
    *("contentEncoding", "contentMediaType", "readOnly", "writeOnly"),
}
# The formats that are checked, and from which draft. Any other is a note for the reader.
_FORMATS = {"email": 4, "idn-email": 4, "ipv4": 4, "ipv6": 4, "json-pointer": 6, "date": 7}
_FORMATS |= {"relative-json-pointer": 7, "uuid": 2019}
_BASE = "https://schema.invalid/"


class Translation:
    """Every schema in it is a dict, and every `$ref` is a key of `targets`."""

    def __init__(self, document: Part, where: str) -> None:
        self.parts: list[Part] = []
        self.targets: dict[str, Part] = {}
        self.unknown_keywords: list[str] = []
        self._where, self._draft = where, _draft_of(document, where)
        self._named: dict[str, Any] = {_BASE: document}
        self._bases: dict[int, str] = {}
        self._references: dict[int, str] = {}
        self._waiting: list[tuple[str, Any]] = []
        self._find_names(document, _BASE)
        self.root = self._part(document)
        while self._waiting:
            reference, target = self._waiting.pop()
            self.targets[reference] = self._part(target)

    def _find_names(self, schema: Any, base: str) -> None:
        """Note each `$id` and `$anchor`, and the keywords that this draft does not have."""
        if not isinstance(schema, dict):
            return
        if isinstance(name := schema.get("id" if self._draft == 4 else "$id"), str):
            base, anchor = urldefrag(self._joined(base, name))
            self._named.setdefault(f"{base}#{anchor}" if anchor else base, schema)
        if "$anchor" in schema:
            self._named.setdefault(f"{base}#{schema['$anchor']}", schema)
        self._bases[id(schema)] = base
        self.unknown_keywords += [
            keyword
            for keyword in sorted(schema.keys() - _PASSIVE)
            if not self._knows(keyword) and not keyword.startswith("x-")
        ]
        for child in children(schema):
            self._find_names(child, base)

    def _knows(self, keyword: str) -> bool:
        return _FIRST_DRAFT.get(keyword, 9999) <= self._draft <= _LAST_DRAFT.get(keyword, 2020)

    def _part(self, schema: Any) -> Part:
        if isinstance(schema, bool):
            return {} if schema else NOTHING
        for keyword in schema.keys() & {"$dynamicRef", "$recursiveRef"}:
            raise self._bad_reference(keyword)
        part = {keyword: value for keyword, value in schema.items() if self._knows(keyword)}
        _rename_old_keywords(part)
        if _FORMATS.get(part.get("format", ""), 9999) > self._draft:
            part.pop("format", None)
        for keyword, value in part.items():
            if keyword in ONE:
                part[keyword] = self._part(value)
            elif keyword in LISTED:
                part[keyword] = [self._part(each) for each in value]
            elif keyword in NAMED:
                part[keyword] = {name: self._part(each) for name, each in value.items()}
        self._translate_patterns(part)
        self.parts.append(part)
        if "$ref" in part:
            part["$ref"] = self._reference(schema)
            if (
                self._draft <= 7
            ):  # What stands beside a `$ref` may name fields, but demands nothing.
                beside = part
                part = {key: beside.pop(key) for key in ("$ref", "default") if key in beside}
                if "properties" in beside:
                    part["anyOf"] = [beside, {}]
        return part

    def _translate_patterns(self, part: Part) -> None:
        if "pattern" in part:
            part["$comment"] = part["pattern"]  # As its author wrote it, for messages.
            part["pattern"] = self._pattern(part["pattern"])
        for pattern, schema in part.pop("patternProperties", {}).items():
            by_pattern, key = part.setdefault("patternProperties", {}), self._pattern(pattern)
            if not patterns.can_name_fields(key):
                raise InvalidInput(f"cannot match names with {pattern[:80]!r}", self._where)
            by_pattern[key] = {"allOf": [by_pattern[key], schema]} if key in by_pattern else schema

    def _pattern(self, written: str) -> str:
        if not patterns.is_valid(pattern := patterns.translated(written)):
            message = f"has a pattern that is not a regular expression: {written[:80]!r}"
            raise InvalidInput(message, self._where)
        return pattern

    def _reference(self, schema: Part) -> str:
        base = self._bases.get(id(schema), _BASE)
        address, fragment = urldefrag(self._joined(base, str(schema["$ref"])))
        target = self._named.get(f"{address}#{fragment}")
        if target is None and pointers.is_pointer(pointer := unquote(fragment)):
            target = pointers.at(self._named.get(address), pointer)
            if target is pointers.ABSENT and address == base:  # Its author overlooked an `$id`.
                target = pointers.at(self._named[_BASE], pointer)
        if not isinstance(target, dict | bool):
            raise self._bad_reference("$ref")
        if id(target) not in self._references:
            # It may lie under a keyword that the draft does not have, and so be unchecked.
            if isinstance(target, dict) and (mistake := _mistake(target, self._draft)):
                raise InvalidInput(f"has a $ref to a schema that {_demand(mistake)}", self._where)
            self._references[id(target)] = f"#/$defs/{len(self._references)}"
            self._waiting.append((self._references[id(target)], target))
        return self._references[id(target)]

    def _joined(self, base: str, reference: str) -> str:
        try:
            return base + reference if reference.startswith("#") else urljoin(base, reference)
        except ValueError:
            raise InvalidInput("has an $id or a $ref that is not a URI", self._where) from None

    def _bad_reference(self, keyword: str) -> InvalidInput:
        message = f"has a {keyword} that is not a pointer into this same schema"
        return InvalidInput(message, self._where)


def _draft_of(document: Part, where: str) -> int:
    """Return the draft that the schema names, or else the latest in which it is valid."""
    named = document.get("$schema", "")
    if not isinstance(named, str):
        raise InvalidInput('must be of type "string"', f"{where}.$schema")
    if "/draft-03/" in named:  # Its `required` means something else.
        raise InvalidInput("must be draft 4 or later", f"{where}.$schema")
    drafts = [draft for draft, uri in _DRAFTS.items() if uri == named.rstrip("#")] or [*_DRAFTS]
    mistakes = []
    for draft in drafts:
        if (mistake := _mistake(document, draft)) is None:
            return draft
        mistakes.append(mistake)
    raise InvalidInput(_demand(mistakes[0]), field_path(where, *mistakes[0].instance_path))


def _mistake(schema: Part, draft: int) -> jsonschema_rs.ValidationError | None:
    try:
        jsonschema_rs.meta.validate({**schema, "$schema": _DRAFTS[draft]})
    except jsonschema_rs.ValidationError as error:
        return error
    return None


def _demand(mistake: jsonschema_rs.ValidationError) -> str:
    """Word a mistake without its value, which may be a secret."""
    if isinstance(mistake.kind, jsonschema_rs.ValidationErrorKind.Type):
        return "must be of type " + " or ".join(f'"{name}"' for name in mistake.kind.types)
    return "is not valid JSON Schema"


def children(schema: Part) -> Iterator[Any]:
    for keyword, value in schema.items():
        if keyword in (*NAMED, "$defs", "definitions", "dependencies") and isinstance(value, dict):
            yield from value.values()
        elif keyword in (*ONE, *LISTED, "additionalItems"):
            yield from value if isinstance(value, list) else [value]


def _rename_old_keywords(part: Part) -> None:
    rest = part.pop("additionalItems", True)
    if isinstance(part.get("items"), list):
        first, part["items"] = part["items"], rest
        if first:
            part["prefixItems"] = first
    for name, needed in part.pop("dependencies", {}).items():
        keyword = "dependentRequired" if isinstance(needed, list) else "dependentSchemas"
        part.setdefault(keyword, {})[name] = needed
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(part.get(exclusive), bool) and part.pop(exclusive):
            part[exclusive] = part.pop(bound)
