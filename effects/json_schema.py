"""Build strict JSON Schema validators, for in-process tools and for defined actions. Pure."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from effects.errors import InvalidInput
from effects.validation import field_path

_DEMANDS = {
    "const": "must be {}",
    "enum": "must be one of {}",
    "exclusiveMaximum": "must be less than {}",
    "exclusiveMinimum": "must be more than {}",
    "format": "must have the format {}",
    "maximum": "must be at most {}",
    "maxItems": "must have at most {} items",
    "maxLength": "must have at most {} characters",
    "minimum": "must be at least {}",
    "minItems": "must have at least {} items",
    "minLength": "must have at least {} characters",
    "pattern": "must match {}",
    "type": "must be of type {}",
}


def validator(
    schema: Mapping[str, Any],
    refusal: Callable[[Any], InvalidInput],
    dialect: Any = None,
    keywords: Mapping[str, Any] | None = None,
    format_checker: Any = None,
) -> Any:
    """Check a schema and build its validator. `refusal` words a mistake in the schema.

    The dialect is 2020-12 unless one is given. `keywords` replaces some of its checks.
    """
    # Imported here, as they would double the start-up of a script that defines no tool.
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    dialect = dialect or Draft202012Validator
    try:
        dialect.check_schema(dict(schema))
    except SchemaError as error:
        raise refusal(error) from None
    # JSON Schema takes 5.0 for an integer, but to the ledger it is another request than 5.
    types = dialect.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int)
    strict = validators.extend(dialect, keywords or {}, type_checker=types)  # type: ignore[no-untyped-call]
    # An empty registry, because the default one fetches a remote `$ref`.
    return strict(schema, registry=Registry(), format_checker=format_checker)


def fault(error: Any, root: str) -> InvalidInput:
    """Turn a jsonschema error into one that names the field and does not repeat its value."""
    path = list(error.absolute_path)
    if error.validator == "required":
        missing = next(name for name in error.validator_value if name not in error.instance)
        return InvalidInput("is required", field_path(root, *path, missing))
    wording = _DEMANDS.get(str(error.validator), f"does not satisfy the schema's {error.validator}")
    message = wording.format(json.dumps(error.validator_value)[:300])
    return InvalidInput(message, field_path(root, *path))
