"""Arguments checked against a pydantic model, more strictly than pydantic would. Pure."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

import pydantic

from effects import canonical, validation
from effects.errors import InvalidInput
from effects.money import MAX_AMOUNT_MINOR
from effects.text import visible

#: Money in minor units.
Amount = Annotated[int, pydantic.Field(ge=1, le=MAX_AMOUNT_MINOR)]


class Arguments(pydantic.BaseModel):
    """Base for an action's arguments: no unknown field, and no value of a merely similar type."""

    model_config = pydantic.ConfigDict(strict=True, extra="forbid")


def validated(shape: type[pydantic.BaseModel], arguments: Mapping[str, Any]) -> dict[str, Any]:
    try:
        # As JSON, so that dates and UUIDs may come as the strings that JSON has for them.
        model = shape.model_validate_json(
            canonical.encode(arguments, "arguments"), strict=True, extra="forbid"
        )
    except pydantic.ValidationError as error:
        unknown = "is not a field of this action"
        raise validation.first_fault(error, "arguments", extra_forbidden=unknown) from None
    checked = model.model_dump(mode="json", by_alias=True)
    _refuse_lookalike_numbers(arguments, checked, "arguments")
    return checked


@cache
def with_optional(
    shape: type[pydantic.BaseModel], names: frozenset[str]
) -> type[pydantic.BaseModel]:
    """Derive a model in which these arguments may be left out, and are then not checked."""
    fields: dict[str, Any] = {
        key: (Any, pydantic.Field(None, alias=field.alias, validate_default=False))
        for key, field in shape.model_fields.items()
        if (field.alias or key) in names
    }
    return pydantic.create_model(shape.__name__, __base__=shape, **fields)


def _refuse_lookalike_numbers(given: object, checked: object, path: str) -> None:
    """Refuse `true` and `1.0` for `Literal[1]`, which even strict pydantic accepts."""
    if isinstance(given, dict) and isinstance(checked, dict):
        for key in given.keys() & checked.keys():
            _refuse_lookalike_numbers(given[key], checked[key], f"{path}.{visible(key)}")
    elif isinstance(given, list) and isinstance(checked, list):
        for index, pair in enumerate(zip(given, checked, strict=False)):
            _refuse_lookalike_numbers(*pair, f"{path}.{index}")
    elif type(checked) in (int, bool) and type(given) is not type(checked) and given == checked:
        raise InvalidInput(f"must be written as {json.dumps(checked)}", path)
