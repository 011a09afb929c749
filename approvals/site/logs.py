"""The site's log: one line for each record, as text or JSON, with no secret in it."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.http import HttpRequest
from django.http.response import HttpResponseBase

from approvals.conf import environment
from approvals.site.security import View
from effects import redaction
from effects.host import log_context
from effects.text import visible

LEVELS: tuple[str, ...] = ("debug", "info", "warning", "error")
SECRET_SETTINGS = (
    "SECRET_KEY",
    "COUNTERFOIL_METRICS_TOKEN",
    "COUNTERFOIL_SLACK_URL",
    "COUNTERFOIL_WEBHOOK_URL",
    "COUNTERFOIL_WEBHOOK_SECRET",
)
SECRET_VARIABLES = ("COUNTERFOIL_AUDIT_KEY", "COUNTERFOIL_OIDC_CLIENT_SECRET")

logger = logging.getLogger("approvals.requests")

_request: ContextVar[HttpRequest | None] = ContextVar("request", default=None)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        about = f" [{fields['operation_id']}]" if "operation_id" in fields else ""
        text = "\n".join(fields[name] for name in ("message", "exception") if name in fields)
        line = f"{fields['time']} {fields['level']} {fields['logger']}{about}: {text}"
        # Tracebacks too: an error may quote untrusted text, which could otherwise forge a line.
        return visible(line.replace("\n", r"\n"))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(record))


FORMATTERS: dict[str, type[logging.Formatter]] = {"text": TextFormatter, "json": JsonFormatter}


def configuration(level: str, style: str, apps: Iterable[str]) -> dict[str, Any]:
    """Return Django's `LOGGING`. Only `apps` go below warnings: libraries log URLs and SQL."""
    floor = "ERROR" if level == "error" else "WARNING"
    verbose = {app: {"level": level.upper()} for app in apps if level.upper() != floor}
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": FORMATTERS[style]}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
        "root": {"handlers": ["stderr"], "level": floor},
        "loggers": {
            **verbose,
            "django": {"handlers": [], "level": floor},
            "django.request": {"level": "ERROR"},  # A 4xx is an answer, not a fault of the server.
        },
    }


def requests(get_response: View) -> View:
    """Middleware that ties records to their request, and logs each write to an operation."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        token = _request.set(request)
        try:
            response = get_response(request)
            if request.method not in ("GET", "HEAD") and _operation_id(request):
                logger.info("%s %s answered %s", request.method, request.path, response.status_code)
            return response
        finally:
            _request.reset(token)

    return middleware


def _operation_id(request: object) -> str | None:
    """Return the ledger ID of the operation in the URL. In the API, the token names the agent."""
    route = getattr(request, "resolver_match", None)
    if route is None or "operation_id" not in route.kwargs:
        return None
    agent = route.kwargs.get("agent") or getattr(getattr(request, "auth", None), "name", None)
    return "/".join(filter(None, [agent, route.kwargs["operation_id"]]))


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname,
        "logger": record.name,
        "process": record.process,
        "message": redaction.scrubbed(_masked(record.getMessage())),
    }
    request = _request.get() or getattr(record, "request", None)
    if operation_id := log_context.operation_of(record) or _operation_id(request):
        fields["operation_id"] = redaction.masked(_masked(str(operation_id)))
    if record.name == log_context.logger.name:
        fields["status"] = getattr(record, "status", None)
    if record.exc_info and (error := record.exc_info[1]):
        fields["exception"] = _masked(redaction.trace(error))
    return fields


def _masked(text: str) -> str:
    # Not `redaction.hide`, which would also rewrite a provider's result that held such a word.
    for secret in _secrets():
        if len(secret) >= redaction.MIN_SECRET_CHARACTERS:
            for form in (secret, quote(secret, safe="")):
                text = text.replace(form, redaction.MASK)
    return text


def _secrets() -> Iterator[str]:
    for name in SECRET_SETTINGS:
        yield from getattr(settings, name).split()
    yield settings.DATABASES["default"].get("PASSWORD") or ""
    yield from map(environment.text, SECRET_VARIABLES)
