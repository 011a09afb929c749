"""Request bodies, read strictly. Ninja's own reader would let a repeated key through."""

from typing import TypeVar

import pydantic
from django.http import HttpRequest

from approvals.errors import TooLarge
from effects import canonical
from effects.errors import InvalidInput
from effects.text import visible

MAX_BODY_BYTES = 1024 * 1024

Body = TypeVar("Body", bound=pydantic.BaseModel)


def parse(request: HttpRequest, shape: type[Body]) -> Body:
    """The body as JSON, whatever content type it claims."""
    value = canonical.parse(_read(request))
    if not isinstance(value, dict):
        raise InvalidInput("The body must be a JSON object.")
    try:
        return shape.model_validate(value)
    except pydantic.ValidationError as error:
        # An unknown field is often a misspelling of the one that is then missing.
        fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        message = {
            "extra_forbidden": f"is not a field. There are: {', '.join(shape.model_fields)}",
            "missing": "is required",
            "dict_type": "must be a JSON object",
            "string_type": "must be a string",
        }.get(fault["type"], fault["msg"])
        raise InvalidInput(message, visible(str(fault["loc"][0])[:80])) from None


def _read(request: HttpRequest) -> bytes:
    declared = str(request.META.get("CONTENT_LENGTH") or "")
    if declared.isdecimal() and float(declared) > MAX_BODY_BYTES:
        raise _too_large()
    # Under WSGI, Django takes a chunked body for an empty one.
    chunked = not declared and request.META.get("wsgi.input_terminated")
    stream = request.META["wsgi.input"] if chunked else request
    try:
        body: bytes = stream.read(MAX_BODY_BYTES + 1)
    except OSError:
        raise canonical.NotJSON("The body broke off before its end.") from None
    if len(body) > MAX_BODY_BYTES:
        raise _too_large()
    return body


def _too_large() -> TooLarge:
    return TooLarge(f"The body is larger than {MAX_BODY_BYTES:,} bytes. Nothing was recorded.")
