"""Spot a success whose body plainly reports a failure. This guess only ever adds doubt. Pure."""

import re
from collections.abc import Iterator
from typing import Any

from approvals.outbound import json_values

_FLAGS = {"ok", "success", "succeeded", "successful"}
_ERRORS = {"error", "errors", "errormessage", "errormessages", "errordescription"}
_ERRORS |= {"errorcode", "errcode"}
_CODES = {"status", "statuscode"}
_STATES = {"status", "state", "result", "outcome"}
#: Each word for a failure, and the verb of an action whose purpose is that very state.
_VERBS = {
    **dict.fromkeys(("fail", "failed", "failure"), "fail"),
    **dict.fromkeys(("error", "errored", "invalid", "notfound", "unauthorized", "forbidden"), ""),
    "declined": "decline",
    "denied": "deny",
    "refused": "refuse",
    "rejected": "reject",
}
_NO_ERROR = {"", "0", "0.0", "200", "false", "na", "none", "noerror", "null", "ok", "success"}


def reported(body: Any, sent: Any, action: str) -> str | None:
    """Say how the body reports a failure, if it does.

    A provider that repeats what it was sent, or that rejects what the action is meant to reject,
    reports none.
    """
    verbs = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", action).lower()))
    if isinstance(body, dict) and body.keys() == {"result"}:  # As MCP's Python SDK wraps a value.
        inner = body["result"]
        inner = json_values.parse_loosely(inner) if isinstance(inner, str) else inner
        body = inner if isinstance(inner, dict) else body
    for record in body if isinstance(body, list) else [body]:
        for name, value in record.items() if isinstance(record, dict) else ():
            field, word = _plain(name), _plain(value)
            if (field in _FLAGS and word in ("false", "0")) or (
                field == "status" and value is False
            ):
                sign = f'"{name}" is {word}'
            elif field in _ERRORS and _is_filled(value):
                sign = f'"{name}" is filled'
            elif field in _CODES and re.fullmatch(r"[45]\d\d(?: [A-Za-z ]+)?", str(value)):
                sign = f'"{name}" is {str(value)[:3]}'
            elif field in _STATES and word in _VERBS and _VERBS[word] not in verbs:
                sign = f'"{name}" is "{word}"'
            else:
                continue
            if not any(_is_echo(field, value, *member) for member in _members(sent)):
                return sign
    return None


def begins_as_an_error(text: str, sent: Any) -> bool:
    """Whether a tool's text begins with "Error" or "Failed", and is not just what it was sent."""
    begins = re.match(r"(?i)[^\w{\[\"]{0,8}(?:error|failed)\b(?![-_./]\w)", text) is not None
    return begins and not any(value == text for _, value in _members(sent))


def _is_echo(field: str, value: Any, name: str, given: Any) -> bool:
    kinds = _STATES if field in _STATES else {field}
    same = _plain(value) == _plain(given) if isinstance(value, str) else value == given
    return same and any(kind in _plain(name) for kind in kinds)


def _members(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from value.items()
        value = [*value.values()]
    for item in value if isinstance(value, list) else ():
        yield from _members(item)


def _is_filled(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_is_filled, value.values() if isinstance(value, dict) else value))
    return _plain(value) not in _NO_ERROR


def _plain(value: Any) -> str:
    return "?" if isinstance(value, dict | list) else re.sub(r"[\s/_-]", "", str(value).lower())
