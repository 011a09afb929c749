"""Request bodies, read strictly. Ninja's own reader would let a repeated key through."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

import pydantic
from django.http import HttpRequest

from approvals.agents.schemas import MAX_FILE_BYTES, Attachment, Step, Write
from approvals.errors import TooLarge
from approvals.plans import MAX_ATTACHMENTS, MAX_STEPS
from effects import canonical, validation
from effects.errors import InvalidInput

MAX_BODY_BYTES = 1024 * 1024

#: What each field that holds objects has in it.
_INNER: Mapping[str | int, type[pydantic.BaseModel]] = {
    "attachments": Attachment,
    "steps": Step,
    "undo": Write,
}

Body = TypeVar("Body", bound=pydantic.BaseModel)


class Incomplete(InvalidInput):
    code = "incomplete"


class Wrapped(InvalidInput):
    code = "unsupported_media_type"


def parse(request: HttpRequest, shape: type[Body]) -> Body:
    """Parse the body as JSON, whatever content type it claims."""
    return validate(canonical.parse(read(request)), shape)


def validate(value: object, shape: type[Body]) -> Body:
    if not isinstance(value, dict):
        raise InvalidInput("The body must be a JSON object.")
    try:
        return shape.model_validate(value)
    except pydantic.ValidationError as error:
        places = {each["type"]: each["loc"] for each in reversed(error.errors())}
        around = [_INNER[key] for key in places.get("extra_forbidden", ())[:-1] if key in _INNER]
        fields = (around[-1] if around else shape).model_fields
        of_steps = places.get("too_long") == ("steps",)
        most = f"{MAX_STEPS} steps" if of_steps else f"{MAX_ATTACHMENTS} files"
        raise validation.first_fault(
            error,
            extra_forbidden=f"is not a field. There are: {', '.join(fields)}",
            model_type="must be a JSON object",
            list_type="must be a list",
            too_long=f"has more than {most}",
            too_short="must not be empty",
            dict_type="must be a JSON object",
            int_type="must be an integer",
            string_type="must be a string",
        ) from None


def read(request: HttpRequest) -> bytes:
    try:
        return _read(request, MAX_BODY_BYTES, "body")
    except Incomplete as error:
        raise canonical.NotJSON(error.message) from None


def read_file(request: HttpRequest) -> bytes:
    """Read a body that is a file's bytes and nothing else, whatever type it claims to have."""
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    if (request.content_type or "").startswith("multipart/") or encoding not in ("", "identity"):
        raise Wrapped(
            "Send the file's bytes as the whole body, as `curl --data-binary @FILE` does: not as "
            "a multipart form, and with no Content-Encoding. Nothing was recorded."
        )
    return _read(request, MAX_FILE_BYTES, "file")


def _read(request: HttpRequest, limit: int, noun: str) -> bytes:
    too_large = TooLarge(f"The {noun} is larger than {limit:,} bytes. Nothing was recorded.")
    declared = str(request.META.get("CONTENT_LENGTH") or "")
    expected = float(declared) if declared.isdecimal() else 0
    if expected > limit:
        raise too_large
    # Under WSGI, Django takes a chunked body for an empty one.
    chunked = not declared and request.META.get("wsgi.input_terminated")
    stream = request.META["wsgi.input"] if chunked else request
    with suppress(OSError):
        body: bytes = stream.read(limit + 1)
        if len(body) > limit:
            raise too_large
        if len(body) >= expected:
            return body
    raise Incomplete(f"The {noun} broke off before its end. Nothing was recorded.")
