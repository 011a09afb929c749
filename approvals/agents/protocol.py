"""The client's requests and retries, written once and without I/O.

A call is a generator. It yields a `Request` and is sent the response or error, or it yields a
number of seconds to sleep. The sync and async clients differ only in how they send and sleep.
"""

import json
import math
import random
import re
import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel

from approvals.agents.schemas import (
    MAX_FILE_BYTES,
    MAX_WAIT_SECONDS,
    ActionInfo,
    ActionList,
    Answer,
    Problem,
    QueryResult,
    SequenceAnswer,
    StoredFile,
)
from effects import canonical, redaction
from effects.errors import CounterfoilError, InvalidInput

# A proposal reads its destination before it is answered, and an action may allow that 30 seconds.
TIMEOUT_SECONDS = 40
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 5
# A gateway with no room for another waiter answers at once, and must not be asked in a tight loop.
POLL_SECONDS = 1

_PATH_SEGMENT = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:~@-]{0,254}")
#: Refusals that are worth a retry. The gateway recorded nothing.
_TRANSIENT = ("rate_limited", "destination_unavailable")


class GatewayError(CounterfoilError):
    """The gateway refused the call. `code` is one of the API's problem codes."""

    def __init__(
        self, code: str, detail: str, status: int | None = None, field: str | None = None
    ) -> None:
        super().__init__(code, detail, status, field)
        self.code, self.detail, self.status, self.field = code, detail, status, field

    def __str__(self) -> str:
        return self.detail


class NoAnswer(CounterfoilError):
    """The gateway may or may not have recorded the call. Repeat it with the same operation ID."""

    code = "no_answer"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: bytes | None = None
    timeout_seconds: float = TIMEOUT_SECONDS
    media_type: str = "application/json"


T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)
Waited = TypeVar("Waited", Answer, SequenceAnswer)
Steps = Sequence[Mapping[str, Any]]
Attachments = Sequence[Mapping[str, str]]
Outcome = httpx.Response | httpx.RequestError | None
Call = Generator[Request | float, Outcome, T]


@dataclass(frozen=True)
class Calls:
    retry_seconds: float

    def propose(
        self,
        operation_id: str,
        action: str,
        arguments: Mapping[str, Any],
        note: str,
        attachments: Attachments = (),
    ) -> Call[Answer]:
        files = {"attachments": attachments} if attachments else {}  # An older gateway has none.
        body = _body({"action": action, "arguments": arguments, "note": note, **files})
        return self._send(Request("PUT", _path(operation_id), body), Answer)

    def upload(self, content: bytes) -> Call[str]:
        if not isinstance(content, bytes | bytearray | memoryview):
            raise InvalidInput("must be the file's bytes, as `Path.read_bytes` gives", "content")
        if len(content := bytes(content)) > MAX_FILE_BYTES:  # A proxy's refusal would not say why.
            detail = f"The file is larger than {MAX_FILE_BYTES:,} bytes. Nothing was recorded."
            raise GatewayError("too_large", detail, 413)
        request = Request("POST", "files", content, media_type="application/octet-stream")
        return (yield from self._send(request, StoredFile)).sha256

    def get(self, operation_id: str) -> Call[Answer]:
        return self._send(Request("GET", _path(operation_id)), Answer)

    def wait(
        self, operation_id: str, timeout_seconds: float | None, until_question: bool = False
    ) -> Call[Answer]:
        return self._wait(_path(operation_id), Answer, timeout_seconds, until_question)

    def reply(self, operation_id: str, text: str, question: int | None) -> Call[Answer]:
        body = _body({"text": text, "question": question})
        return self._send(Request("POST", f"{_path(operation_id)}/replies", body), Answer)

    def withdraw(self, operation_id: str) -> Call[Answer]:
        return self._send(Request("POST", f"{_path(operation_id)}/withdraw"), Answer)

    def propose_sequence(self, sequence_id: str, steps: Steps, note: str) -> Call[SequenceAnswer]:
        body = _body({"steps": steps, "note": note})
        return self._send(Request("PUT", _sequence_path(sequence_id), body), SequenceAnswer)

    def get_sequence(self, sequence_id: str) -> Call[SequenceAnswer]:
        return self._send(Request("GET", _sequence_path(sequence_id)), SequenceAnswer)

    def wait_sequence(
        self, sequence_id: str, timeout_seconds: float | None, until_question: bool
    ) -> Call[SequenceAnswer]:
        path = _sequence_path(sequence_id)
        return self._wait(path, SequenceAnswer, timeout_seconds, until_question)

    def withdraw_sequence(self, sequence_id: str) -> Call[SequenceAnswer]:
        path = f"{_sequence_path(sequence_id)}/withdraw"
        return self._send(Request("POST", path), SequenceAnswer)

    def actions(self) -> Call[list[ActionInfo]]:
        return (yield from self._send(Request("GET", "actions"), ActionList)).actions

    def read(self, action: str, arguments: Mapping[str, Any]) -> Call[Any]:
        if not _PATH_SEGMENT.fullmatch(action):
            raise InvalidInput("is not the name of an action", "action")
        body = _body({"arguments": arguments})
        return (yield from self._send(Request("POST", f"reads/{action}", body), QueryResult)).result

    def _wait(
        self, path: str, model: type[Waited], timeout_seconds: float | None, until_question: bool
    ) -> Call[Waited]:
        deadline = time.monotonic() + (math.inf if timeout_seconds is None else timeout_seconds)
        while True:
            asked_at = time.monotonic()
            seconds = max(0, min(deadline - asked_at, MAX_WAIT_SECONDS))
            query = f"{path}?wait={seconds:.3f}"
            request = Request("GET", query, timeout_seconds=seconds + TIMEOUT_SECONDS)
            answer = yield from self._send(request, model)
            now = time.monotonic()
            if answer.at_rest or now >= deadline or (until_question and answer.open_questions):
                return answer
            yield max(0, min(asked_at + POLL_SECONDS, deadline) - now)

    def _send(self, request: Request, model: type[Model]) -> Call[Model]:
        """Send the request until it is answered or `retry_seconds` pass. All are safe to repeat."""
        deadline, pause, doubt = math.inf, FIRST_PAUSE_SECONDS, None
        while True:
            outcome = yield request
            failure, retry_after = None, 0.0
            if isinstance(outcome, httpx.Response):
                if outcome.is_success and (parsed := _parsed(outcome, model)):
                    return parsed
                failure, retry_after = _failure(outcome), _retry_after(outcome)
                if _is_definite(failure, outcome, in_doubt=bool(doubt)):
                    raise failure
                if failure.code not in _TRANSIENT:
                    doubt = f"HTTP {outcome.status_code}"
            elif outcome is not None:
                doubt = redaction.describe(outcome)

            now = time.monotonic()
            deadline = min(deadline, now + self.retry_seconds)  # Counted from the first failure.
            seconds = retry_after + pause * random.uniform(0.5, 1)
            if now + seconds > deadline:
                # "Nothing was recorded" is true of the last try only, not of an earlier lost one.
                if failure and not doubt:
                    raise failure
                raise NoAnswer(
                    f"The gateway gave no answer ({doubt}). The call may have been recorded: "
                    "repeat it with the same operation ID, never with a new one."
                )
            yield seconds
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)


def checked_id(operation_id: object, field: str = "operation_id") -> str:
    if not (isinstance(operation_id, str) and _PATH_SEGMENT.fullmatch(operation_id)):
        raise InvalidInput(
            "must be 1 to 128 ASCII letters, digits and _.:- and start with a letter or digit",
            field,
        )
    return operation_id


def _path(operation_id: str) -> str:
    return f"operations/{checked_id(operation_id)}"


def _sequence_path(sequence_id: str) -> str:
    return f"sequences/{checked_id(sequence_id, 'sequence_id')}"


def _body(value: Mapping[str, Any]) -> bytes:
    """Refuse what JSON cannot hold exactly, and keep the keys in the caller's order."""
    canonical.encode(value)
    return _as_given(value).encode()


def _as_given(value: object) -> str:
    """Write JSON. A number from an MCP host keeps all its digits, for the gateway to judge."""
    if isinstance(value, canonical.Rounded):
        return value.text
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_as_given(k)}:{_as_given(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_as_given, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _parsed(response: httpx.Response, model: type[Model]) -> Model | None:
    try:
        return model.model_validate(json.loads(response.content))
    except ValueError:
        return None


def _failure(response: httpx.Response) -> GatewayError:
    status = response.status_code
    if problem := _parsed(response, Problem):
        return GatewayError(problem.code, problem.detail, status, problem.field)
    detail = f"HTTP {status} is not an answer of Counterfoil's. Check the gateway's address."
    return GatewayError("unexpected_response", detail, status)


def _is_definite(failure: GatewayError, response: httpx.Response, *, in_doubt: bool) -> bool:
    if failure.code == "unexpected_response" and (in_doubt or response.status_code in (408, 429)):
        return False  # From a proxy, which cannot say what became of an earlier try.
    return 300 <= response.status_code < 500 and failure.code not in _TRANSIENT


def _retry_after(response: httpx.Response) -> float:
    seconds = response.headers.get("Retry-After", "")
    return float(seconds) if seconds.isdecimal() else 0
