"""Arguments checked against a JSON Schema, as strictly as a pydantic model checks them. Pure."""

import copy
import json
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import unquote

from jsonschema import Draft3Validator, Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing.jsonschema import specification_with

from approvals.outbound import json_values
from effects import canonical, json_schema
from effects.errors import InvalidInput
from effects.validation import field_path

Part = dict[str, Any]

# Keywords that no validator acts on by their own name.
_PASSIVE_KEYWORDS = {
    *("$comment", "$defs", "$id", "$schema", "default", "definitions", "deprecated"),
    *("description", "else", "examples", "maxContains", "minContains", "then", "title"),
    *("contentEncoding", "contentMediaType", "readOnly", "writeOnly"),
}


class Schema:
    def __init__(self, document: Part, where: str) -> None:
        self.document, self.where = document, where
        if document.get("type") != "object":
            raise InvalidInput('must be "object"', f"{where}.type")
        dialect: Any = Draft202012Validator
        if isinstance(document.get("$schema"), str):
            dialect = validators.validator_for(document, default=dialect)
        if dialect is Draft3Validator:  # Its `required` means something else.
            raise InvalidInput("must be draft 4 or later", f"{where}.$schema")
        canonical.encode(document, where)  # Bounds the nesting of what a server lists.
        exact = {"const": _const, "enum": _enum, "pattern": _pattern}
        # With `$schema` left in, a reference to the root would return to the lenient validator.
        root = {k: v for k, v in document.items() if k != "$schema" or not isinstance(v, str)}
        fault = partial(json_schema.fault, root=where)
        self.validator = json_schema.validator(root, fault, dialect, exact, dialect.FORMAT_CHECKER)
        self.dialect = dialect
        for part in self._every_part(document):
            for keyword in part.keys() & {"$ref", "$dynamicRef", "$recursiveRef"}:
                if keyword != "$ref" or not isinstance(self._target(part), dict | bool):
                    message = f"has a {keyword} that is not a pointer into this same schema"
                    raise InvalidInput(message, where)

    @property
    def properties(self) -> Part:
        return dict(self.document.get("properties", {}))

    def always_has(self, name: str) -> bool:
        return _has_default(self.properties.get(name)) or name in self.document.get("required", ())

    def published(self) -> Part:
        if _is_open([self.document], top=True):
            return self.document
        return {**self.document, "additionalProperties": False}

    def check_for_mistakes(self) -> None:
        """Refuse what JSON Schema would ignore, such as a misspelt keyword or a bad default."""
        for part in self._every_part(self.document):
            for keyword in sorted(part.keys() - self.dialect.VALIDATORS.keys() - _PASSIVE_KEYWORDS):
                if not keyword.startswith("x-"):
                    raise InvalidInput(f'has the unknown keyword "{keyword}"', self.where)
            for name, declared in part.get("properties", {}).items():
                if _has_default(declared) and not self._fits(declared["default"], declared):
                    raise InvalidInput(f"gives {name} a default that it refuses", self.where)
        for name in self.document.get("required", ()):
            if name not in self.properties:
                raise InvalidInput(f"{name} is not among the properties", f"{self.where}.required")

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments with their defaults, or raise `InvalidInput` naming the field."""
        checked: dict[str, Any] = json.loads(canonical.encode(arguments, "arguments"))
        try:
            self._complete(checked, [self.validator.schema], ())
            error = best_match(self.validator.iter_errors(checked))
        except InvalidInput:
            raise
        except Exception:  # A valid schema can still loop, overflow or refer to nonsense.
            raise InvalidInput("cannot be checked against the schema", "arguments") from None
        if error is not None:
            raise json_schema.fault(error, "arguments")
        return checked

    def _complete(self, value: Any, schemas: list[Any], path: tuple[str | int, ...]) -> None:
        """Refuse undeclared fields and add defaults, at every level."""
        if not isinstance(value, dict | list):
            return
        parts = [part for schema in schemas for part in self._applicable(schema, value)]
        if isinstance(value, list):
            for index, item in enumerate(value):
                self._complete(item, [_item_schema(part, index) for part in parts], (*path, index))
            return
        for part in parts:
            for name, declared in part.get("properties", {}).items():
                # Some servers give a string the default null, to say that it may be left out.
                if _has_default(declared) and self._fits(declared["default"], declared):
                    value.setdefault(name, copy.deepcopy(declared["default"]))
        for name, item in value.items():
            declared = [schema for part in parts for schema in _field_schemas(part, name)]
            if not declared and not _is_open(parts, top=not path):
                raise InvalidInput(
                    "is not a field of this action", field_path("arguments", *path, name)
                )
            others = [part.get("additionalProperties") for part in parts]
            self._complete(item, declared or others, (*path, name))

    def _applicable(self, schema: Any, value: Any) -> Iterator[Part]:
        """Return the schema, and those of its references and branches that apply to the value."""
        if not isinstance(schema, dict):
            return
        yield schema
        branches = [self._target(schema), *schema.get("allOf", ())]
        for keyword in ("anyOf", "oneOf"):
            branches += [each for each in schema.get(keyword, ()) if self._fits(value, each)]
        if "if" in schema:
            branches.append(schema.get("then" if self._fits(value, schema["if"]) else "else"))
        for branch in branches:
            yield from self._applicable(branch, value)

    def _fits(self, value: Any, schema: Any) -> bool:
        return next(self.validator.descend(value, schema), None) is None

    def _target(self, part: Part) -> Any:
        reference = unquote(str(part.get("$ref", "")))
        local = reference.startswith("#") and json_values.is_pointer(reference[1:])
        return json_values.at(self.document, reference[1:]) if local else None

    def _every_part(self, schema: Any) -> Iterator[Part]:
        if isinstance(schema, dict):
            yield schema
            specification = specification_with(self.dialect.ID_OF(self.dialect.META_SCHEMA))
            for child in specification.subresources_of(schema):
                yield from self._every_part(child)


def _has_default(schema: Any) -> bool:
    return isinstance(schema, dict) and "default" in schema


def _is_open(parts: list[Part], *, top: bool) -> bool:
    """Whether an object may have fields that are not named: only a map may."""
    others = [part["additionalProperties"] for part in parts if "additionalProperties" in part]
    if others:
        typed = any(isinstance(schema, dict) and schema for schema in others)
        return False not in others and (typed or not any(part.get("properties") for part in parts))
    return not top and not any("properties" in part for part in parts)


def _field_schemas(part: Part, name: str) -> Iterator[Any]:
    if name in part.get("properties", {}):
        yield part["properties"][name]
    for pattern, schema in part.get("patternProperties", {}).items():
        if re.search(pattern, name):
            yield schema


def _item_schema(part: Part, index: int) -> Any:
    first, rest = part.get("prefixItems", []), part.get("items")
    if isinstance(rest, list):  # As drafts before 2020 wrote it.
        first, rest = rest, part.get("additionalItems")
    return first[index] if index < len(first) else rest


def _enum(validator: Any, allowed: list[Any], value: Any, part: Part) -> Iterator[ValidationError]:
    if not any(json_values.same(value, each) for each in allowed):
        yield ValidationError("It is none of the allowed values.")


def _const(validator: Any, allowed: Any, value: Any, part: Part) -> Iterator[ValidationError]:
    return _enum(validator, [allowed], value, part)


def _pattern(validator: Any, pattern: str, value: Any, part: Part) -> Iterator[ValidationError]:
    """Check a pattern. Python's `$` accepts a final newline, and JSON Schema's must not."""
    if isinstance(value, str) and not re.search(re.sub(r"(?<!\\)\$$", r"\\Z", pattern), value):
        yield ValidationError("It does not match.")
