"""Arguments checked against a pydantic model, more strictly than pydantic would. Pure."""

import json
from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import pydantic
from pydantic_core import to_jsonable_python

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


def with_defaults(shape: Any, value: Any) -> Any:
    """Add the defaults of the models within a type to a JSON value that cannot be validated yet."""
    inner = [each for each in get_args(shape) if each is not NoneType]
    origin = get_origin(shape)
    if origin is Annotated or (origin in (Union, UnionType) and len(inner) == 1):
        return with_defaults(inner[0], value)
    if origin is list and inner and isinstance(value, list):
        return [with_defaults(inner[0], each) for each in value]
    if origin is dict and inner and isinstance(value, dict):
        return {key: with_defaults(inner[-1], each) for key, each in value.items()}
    is_model = isinstance(shape, type) and not origin and issubclass(shape, pydantic.BaseModel)
    if not (is_model and isinstance(value, dict)):
        return value
    complete = dict(value)
    for name, field in shape.model_fields.items():
        if (key := field.alias or name) in value:
            complete[key] = with_defaults(field.annotation, value[key])
        elif not (field.is_required() or field.default_factory_takes_validated_data):
            complete[key] = to_jsonable_python(field.get_default(call_default_factory=True))
    return complete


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
