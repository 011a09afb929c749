"""MCP's JSON-RPC messages: reading one strictly, and finding the revision that it speaks."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Self

from effects import canonical
from effects.errors import InvalidInput

Json = dict[str, Any]

#: A host agrees on one of these with `initialize`. Revisions are dates, so they sort as text.
HANDSHAKE_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
#: A host names one of these in each request's `_meta`.
PER_REQUEST_REVISIONS = ("2026-07-28",)
#: The only revision with batches, and the one to assume of a host that names none.
DEFAULT_REVISION = "2025-03-26"
MAX_BATCH = 50

RESERVED = "io.modelcontextprotocol/"
_REVISION, _CAPABILITIES = f"{RESERVED}protocolVersion", f"{RESERVED}clientCapabilities"
#: The parameter that the header Mcp-Name repeats.
_NAMES = {"tools/call": "name"} | {
    f"tasks/{verb}": "taskId" for verb in ("get", "update", "cancel")
}


class Code(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    HEADER_MISMATCH = -32020
    MISSING_CAPABILITY = -32021
    UNSUPPORTED_REVISION = -32022


class RpcError(Exception):
    """A JSON-RPC error, and the status that it has over HTTP."""

    def __init__(
        self, code: Code, message: str, data: Json | None = None, *, status: int = 200
    ) -> None:
        super().__init__(message)
        self.code, self.data, self.status = code, data, status

    def reply(self, request_id: str | int | None = None) -> "Reply":
        error = {"code": self.code, "message": str(self)}
        data = {"data": self.data} if self.data else {}
        return Reply.of(request_id, {"error": error | data}, self.status)


@dataclass(frozen=True)
class Reply:
    text: str
    status: int = 200

    @classmethod
    def of(cls, request_id: str | int | None, outcome: Json, status: int = 200) -> Self:
        message = {"jsonrpc": "2.0", "id": request_id, **outcome}
        return cls(json.dumps(message, separators=(",", ":"), allow_nan=False), status)


@dataclass(frozen=True)
class Request:
    id: str | int | None  # None in a notification.
    method: str
    params: Json
    revision: str
    #: Why the message is not strict JSON. Such a message is read only in order to refuse it.
    fault: InvalidInput | None = None

    @property
    def has_handshake(self) -> bool:
        return self.revision in HANDSHAKE_REVISIONS

    @property
    def meta(self) -> Json:
        return _object(self.params.get("_meta"))

    def declares(self, extension: str) -> bool:
        return extension in _object(_object(self.meta.get(_CAPABILITIES)).get("extensions"))

    def text(self, name: str) -> str:
        if not isinstance(value := self.params.get(name), str):
            raise RpcError(Code.INVALID_PARAMS, f"params.{name} must be a string.")
        return value


def read(body: bytes, revision: str) -> Request | list[Request]:
    """Read a message or a batch. `revision` is what the connection or the header has named."""
    fault = None
    try:
        value = canonical.parse(body)
    except InvalidInput as error:
        fault = error
        try:  # The host needs the request's ID to match the refusal to its call.
            value = json.loads(body.decode("utf-8-sig", "replace"), parse_int=_short_integer)
        except (ValueError, RecursionError):
            raise RpcError(Code.PARSE_ERROR, str(error), status=400) from None
    if not isinstance(value, list):
        return _request(value, revision, fault)
    if revision != DEFAULT_REVISION or not 0 < len(value) <= MAX_BATCH:
        message = f"A batch needs revision {DEFAULT_REVISION}, and 1 to {MAX_BATCH} messages."
        raise RpcError(Code.INVALID_REQUEST, message, status=400)
    return [_request(each, revision, fault) for each in value]


def checked(request: Request, headers: Mapping[str, str] | None) -> Request:
    """Settle the request's revision, and check what that demands of `_meta` and HTTP's headers."""
    if _REVISION not in request.meta and request.revision not in PER_REQUEST_REVISIONS:
        _require_among(HANDSHAKE_REVISIONS, request.revision)
        return request
    revision = request.meta.get(_REVISION)
    if not (isinstance(revision, str) and isinstance(request.meta.get(_CAPABILITIES), dict)):
        message = f"params._meta must hold {_REVISION} and {_CAPABILITIES}."
        raise RpcError(Code.INVALID_PARAMS, message, status=400)
    if headers is not None:
        repeated = {"MCP-Protocol-Version": revision, "Mcp-Method": request.method}
        if request.method in _NAMES:
            repeated["Mcp-Name"] = request.text(_NAMES[request.method])
        for name, value in repeated.items():
            if headers.get(name, "").strip() not in (value, _in_base64(value)):
                message = f"The header {name} is missing, or differs from the body."
                raise RpcError(Code.HEADER_MISMATCH, message, status=400)
    _require_among(PER_REQUEST_REVISIONS, revision)
    return replace(request, revision=revision)


def _request(value: object, revision: str, fault: InvalidInput | None) -> Request:
    match value:
        case {"jsonrpc": "2.0", "method": str(method), **rest} if type(rest.get("id", 0)) in (
            str,
            int,
        ):
            params = rest.get("params")
            if not isinstance(params, dict | None):
                fault = fault or InvalidInput("must be a JSON object", "params")
            request_id: Any = rest.get("id")
            return Request(request_id, method, _object(params), revision, fault)
    message = 'A request has "jsonrpc": "2.0", a method, and an id that is a string or an integer.'
    raise RpcError(Code.INVALID_REQUEST, message, status=400)


def _require_among(supported: tuple[str, ...], revision: str) -> None:
    if revision not in supported:
        data = {"supported": supported, "requested": revision}
        message = "This protocol version is not supported."
        raise RpcError(Code.UNSUPPORTED_REVISION, message, data, status=400)


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _short_integer(digits: str) -> int | None:
    return int(digits) if len(digits) < 100 else None


def _in_base64(value: str) -> str:
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="
