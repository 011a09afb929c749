"""Request bodies, read strictly. Ninja's own reader would let a repeated key through."""

from typing import TypeVar

import pydantic
from django.http import HttpRequest

from approvals.errors import TooLarge
from effects import canonical, validation
from effects.errors import InvalidInput

MAX_BODY_BYTES = 1024 * 1024

Body = TypeVar("Body", bound=pydantic.BaseModel)


def parse(request: HttpRequest, shape: type[Body]) -> Body:
    """Parse the body as JSON, whatever content type it claims."""
    return validate(canonical.parse(read(request)), shape)


def validate(value: object, shape: type[Body]) -> Body:
    if not isinstance(value, dict):
        raise InvalidInput("The body must be a JSON object.")
    try:
        return shape.model_validate(value)
    except pydantic.ValidationError as error:
        raise validation.first_fault(
            error,
            extra_forbidden=f"is not a field. There are: {', '.join(shape.model_fields)}",
            dict_type="must be a JSON object",
            string_type="must be a string",
        ) from None


def read(request: HttpRequest) -> bytes:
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
