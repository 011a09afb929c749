"""A JSON value as a form, nested as Stripe, Rails and PHP read it: `lines[0][price]`. Pure."""

import json
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

from effects.errors import InvalidInput
from effects.validation import field_path


def encode(value: Mapping[str, Any]) -> str:
    return urlencode([*_fields(value, ())])


def check(value: Any, path: tuple[str | int, ...], *, is_the_form: bool = False) -> None:
    """Refuse an argument that would arrive as something else, or not at all."""
    field = field_path("arguments", *path)
    if is_the_form and not isinstance(value, Mapping):
        raise InvalidInput("must be an object, to be sent as a form", field)
    if value is None:
        raise InvalidInput("cannot be null, which a form has no way to say", field)
    if not is_the_form and value in ([], {}):
        raise InvalidInput("cannot be empty, which a form has no way to say", field)
    if isinstance(value, Mapping):
        if any(not name or {"[", "]"} & set(name) for name in value):
            raise InvalidInput("has a field whose name is empty or holds a bracket", field)
        if not is_the_form and value.keys() == set(map(str, range(len(value)))):
            raise InvalidInput("has fields numbered from 0, which a form turns into a list", field)
    for name, item in _members(value):
        check(item, (*path, name))


def _fields(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[str, str]]:
    for name, item in _members(value):
        yield from _fields(item, (*path, name))
    if not isinstance(value, Mapping | list):
        name = str(path[0]) + "".join(f"[{step}]" for step in path[1:])
        yield name, value if isinstance(value, str) else json.dumps(value)


def _members(value: Any) -> list[tuple[str | int, Any]]:
    if isinstance(value, Mapping):
        return [*value.items()]
    return [*enumerate(value)] if isinstance(value, list) else []
