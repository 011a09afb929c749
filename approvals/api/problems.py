"""Every error of the API, as an RFC 9457 problem with a stable code."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja.errors import AuthenticationError, ValidationError

from approvals.agents.schemas import Problem
from approvals.api.access import RateLimited
from effects import databases, redaction
from effects.errors import CounterfoilError, InvalidInput, Refused
from effects.text import visible

MEDIA_TYPE = "application/problem+json"
STATUSES: Mapping[str, int] = {
    "not_json": 400,
    "incomplete": 400,
    "unauthenticated": 401,
    "not_delegated": 403,
    "delegation_revoked": 403,
    "delegation_expired": 403,
    "subject_inactive": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "conflict": 409,
    "duplicate": 409,
    "too_large": 413,
    "unsupported_media_type": 415,
    "invalid": 422,
    "rate_limited": 429,
    "too_many_waiting": 429,
    "quota_exceeded": 429,
    "internal_error": 500,
    "destination_unavailable": 503,
    "database_unavailable": 503,
}
# The first two last until a person decides a plan, or an upload is a day old. The others may
# clear at any moment.
_RETRY_AFTER_SECONDS = {
    "too_many_waiting": 60,
    "quota_exceeded": 3600,
    "destination_unavailable": 1,
    "database_unavailable": 1,
}
_REPEAT = "Repeat the same call with the same operation ID, which is safe. Do not use a new ID."

logger = logging.getLogger(__name__)


def problem(code: str, detail: str) -> HttpResponse:
    return _response(_body(code, detail))


def for_error(request: HttpRequest, error: Exception) -> HttpResponse:
    if isinstance(error, AuthenticationError):
        return _unauthenticated(request)
    response = _response(describe(error, request.path))
    if isinstance(error, RateLimited):
        response["Retry-After"] = error.retry_after
    return response


def describe(error: Exception, path: str) -> Problem:
    """Say what an agent may know of an error, and log one that is the gateway's own."""
    match error:
        case ValidationError(errors=[fault, *_]):
            invalid = InvalidInput(fault["msg"].removeprefix("Input "), fault["loc"][-1])
            return describe(invalid, path)
        case InvalidInput():
            code = error.code if error.code in STATUSES else InvalidInput.code
            return _body(code, str(error), error.field)
        case CounterfoilError() if error.code in STATUSES:
            return _body(error.code, str(error))
        case Refused():
            return _body("conflict", str(error))
        case _ if isinstance(error, databases.OUTAGES):
            logger.error("The database cannot be used: %s", redaction.describe(error))
            return _body("database_unavailable", f"The database did not answer. {_REPEAT}")
    logger.error("%s failed:\n%s", visible(path), redaction.trace(error))
    return _body("internal_error", f"Something went wrong in the gateway. {_REPEAT}")


def _body(code: str, detail: str, field: str | None = None) -> Problem:
    status = STATUSES[code]
    return Problem(
        type="about:blank",
        title=HTTPStatus(status).phrase,
        status=status,
        code=code,
        detail=detail,
        field=field or None,
    )


def _response(body: Problem) -> HttpResponse:
    content = body.model_dump(exclude_none=True)
    response = JsonResponse(content, status=body.status, content_type=MEDIA_TYPE)
    if body.code in _RETRY_AFTER_SECONDS:
        response["Retry-After"] = _RETRY_AFTER_SECONDS[body.code]
    return response


def _unauthenticated(request: HttpRequest) -> HttpResponse:
    if request.headers.get("Authorization", "").lower().startswith("bearer "):
        detail = "The token is unknown, has been replaced, or belongs to a revoked agent."
    else:
        detail = "Send an agent's token in the header `Authorization: Bearer TOKEN`."
    response = problem("unauthenticated", detail)
    response["WWW-Authenticate"] = 'Bearer realm="counterfoil"'
    return response
