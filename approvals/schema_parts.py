"""Walk a JSON Schema for its titles, types and order of fields. It never validates. Pure."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from approvals import pointers

Schema = Mapping[str, Any]


class SchemaPart:
    """The schema of one value, with `$ref` followed and "or null" taken out."""

    def __init__(self, declared: object, document: Schema) -> None:
        self._document, self.is_root = document, declared is document
        self.schema, self.nullable = _flattened(declared, document, set())

    @classmethod
    def root(cls, document: Schema) -> "SchemaPart":
        return cls(document, document)

    @property
    def title(self) -> str:
        return str(self.schema.get("title") or "")

    @property
    def is_list(self) -> bool:
        return self.schema.get("type") == "array" or "items" in self.schema

    @cached_property
    def names(self) -> list[str]:
        return list(self.schema.get("properties", {}))

    def member(self, name: str) -> "SchemaPart":
        declared = self.schema.get("properties", {}).get(name)
        if declared is None:  # The title of a map's values would hide its keys.
            part = SchemaPart(self.schema.get("additionalProperties"), self._document)
            part.schema = {**part.schema, "title": None}
            return part
        return SchemaPart(declared, self._document)

    def item(self) -> "SchemaPart":
        return SchemaPart(self.schema.get("items"), self._document)

    def ordered(self, names: Iterable[str]) -> list[str]:
        """Put the declared names first, in the schema's order. The others keep theirs."""
        given = dict.fromkeys(names)
        return list(dict.fromkeys([*(name for name in self.names if name in given), *given]))


def _flattened(declared: object, document: Schema, seen: set[int]) -> tuple[Schema, bool]:
    if not isinstance(declared, dict) or id(declared) in seen:  # `true`, or a circle.
        return {}, False
    seen.add(id(declared))
    schema, nullable, parts = dict(declared), False, list(declared.get("allOf", ()))
    if isinstance(kinds := schema.get("type"), list):
        nullable = "null" in kinds
        with suppress(ValueError):
            (schema["type"],) = (kind for kind in kinds if kind != "null")
    if options := schema.get("anyOf") or schema.get("oneOf"):
        others = [each for each in options if each != {"type": "null"}]
        nullable |= len(others) < len(options)
        parts += others if len(others) == 1 else []
    if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
        parts.append(pointers.at(document, unquote(reference[1:])))
    for part in parts:
        more, or_null = _flattened(part, document, seen)
        properties = {**more.get("properties", {}), **schema.get("properties", {})}
        # A part's title names a type, which several arguments may share.
        schema = {**more, "title": None, **schema} | (
            {"properties": properties} if properties else {}
        )
        nullable |= or_null
    return schema, nullable
