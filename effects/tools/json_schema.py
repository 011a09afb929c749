"""Build a strict JSON Schema validator for an in-process tool. Pure."""

from collections.abc import Mapping
from typing import Any

from effects.errors import InvalidInput


def validator(schema: Mapping[str, Any], field: str) -> Any:
    """Check a schema of draft 2020-12, and build its validator."""
    # Imported here, as they would double the start-up of a script that defines no tool.
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    try:
        Draft202012Validator.check_schema(dict(schema))
    except SchemaError as error:
        raise InvalidInput(error.message, field) from None
    # JSON Schema takes 5.0 for an integer, but to the ledger it is another request than 5.
    types = Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, v: type(v) is int)
    strict = validators.extend(Draft202012Validator, type_checker=types)  # type: ignore[no-untyped-call]
    # An empty registry, because the default one fetches a remote `$ref`.
    return strict(schema, registry=Registry())
