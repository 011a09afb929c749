"""The Python client, sync and async."""

import asyncio
import os
import re
import time
from collections.abc import Mapping
from typing import Any, Self, TypeVar

import httpx

from approvals.agents.protocol import Attachments, Call, Calls, Outcome, Request, Steps
from approvals.agents.schemas import ActionInfo, Answer, SequenceAnswer
from effects.errors import UsageError

# Long enough to sit out a restart of the gateway.
DEFAULT_RETRY_SECONDS = 30

T = TypeVar("T")


class Client:
    """One agent's calls to the gateway. Threads may share it.

    `url` and `token` default to COUNTERFOIL_URL and COUNTERFOIL_TOKEN. A call that fails on the
    way is repeated for `retry_seconds`, and then raises `NoAnswer`. A refusal is a `GatewayError`.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        retry_seconds: float = DEFAULT_RETRY_SECONDS,
    ) -> None:
        self._http = httpx.Client(base_url=_base_url(url), headers=_headers(token))
        self._calls = Calls(retry_seconds)

    def propose(
        self,
        operation_id: str,
        action: str,
        arguments: Mapping[str, Any],
        *,
        note: str = "",
        attachments: Attachments = (),
    ) -> Answer:
        """Ask for a write. Take the ID from your own records, so that a rerun is a replay.

        Each of `attachments` has a `name`, and the `sha256` that `upload` returned.
        """
        return self._run(self._calls.propose(operation_id, action, arguments, note, attachments))

    def upload(self, content: bytes) -> str:
        """Store a file for a proposal to attach, and return its SHA-256 digest."""
        return self._run(self._calls.upload(content))

    def get(self, operation_id: str) -> Answer:
        return self._run(self._calls.get(operation_id))

    def wait(
        self,
        operation_id: str,
        *,
        timeout_seconds: float | None = None,
        until_question: bool = False,
    ) -> Answer:
        """Return the answer once it is final or quarantined, or the latest when time is up.

        With `until_question`, also return it when it has `open_questions`: at once for a new one,
        and within 25 seconds for one that an earlier wait has seen.
        """
        return self._run(self._calls.wait(operation_id, timeout_seconds, until_question))

    def reply(self, operation_id: str, text: str, *, question: int | None = None) -> Answer:
        """Reply to the question with this `id`, or else to the oldest one without a reply."""
        return self._run(self._calls.reply(operation_id, text, question))

    def withdraw(self, operation_id: str) -> Answer:
        return self._run(self._calls.withdraw(operation_id))

    def propose_sequence(self, sequence_id: str, steps: Steps, *, note: str = "") -> SequenceAnswer:
        """Ask for writes that are approved together and sent in order.

        Each step has an `id`, an `action` and `arguments`, and may have `attachments` and `undo`.
        """
        return self._run(self._calls.propose_sequence(sequence_id, steps, note))

    def get_sequence(self, sequence_id: str) -> SequenceAnswer:
        return self._run(self._calls.get_sequence(sequence_id))

    def wait_sequence(
        self,
        sequence_id: str,
        *,
        timeout_seconds: float | None = None,
        until_question: bool = False,
    ) -> SequenceAnswer:
        return self._run(self._calls.wait_sequence(sequence_id, timeout_seconds, until_question))

    def withdraw_sequence(self, sequence_id: str) -> SequenceAnswer:
        return self._run(self._calls.withdraw_sequence(sequence_id))

    def actions(self) -> list[ActionInfo]:
        return self._run(self._calls.actions())

    def read(self, action: str, arguments: Mapping[str, Any]) -> Any:
        """Call a read-only action, and return its result."""
        return self._run(self._calls.read(action, arguments))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, call: Call[T]) -> T:
        outcome: Outcome = None
        while True:
            try:
                step = call.send(outcome)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            if not isinstance(step, Request):
                time.sleep(step)
                continue
            try:
                outcome = self._http.send(_build(self._http, step))
            except httpx.RequestError as error:
                outcome = error


class AsyncClient:
    """`Client` for asyncio. Cancelling a call does not withdraw its operation."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        retry_seconds: float = DEFAULT_RETRY_SECONDS,
    ) -> None:
        self._http = httpx.AsyncClient(base_url=_base_url(url), headers=_headers(token))
        self._calls = Calls(retry_seconds)

    async def propose(
        self,
        operation_id: str,
        action: str,
        arguments: Mapping[str, Any],
        *,
        note: str = "",
        attachments: Attachments = (),
    ) -> Answer:
        call = self._calls.propose(operation_id, action, arguments, note, attachments)
        return await self._run(call)

    async def upload(self, content: bytes) -> str:
        return await self._run(self._calls.upload(content))

    async def get(self, operation_id: str) -> Answer:
        return await self._run(self._calls.get(operation_id))

    async def wait(
        self,
        operation_id: str,
        *,
        timeout_seconds: float | None = None,
        until_question: bool = False,
    ) -> Answer:
        return await self._run(self._calls.wait(operation_id, timeout_seconds, until_question))

    async def reply(self, operation_id: str, text: str, *, question: int | None = None) -> Answer:
        return await self._run(self._calls.reply(operation_id, text, question))

    async def withdraw(self, operation_id: str) -> Answer:
        return await self._run(self._calls.withdraw(operation_id))

    async def propose_sequence(
        self, sequence_id: str, steps: Steps, *, note: str = ""
    ) -> SequenceAnswer:
        return await self._run(self._calls.propose_sequence(sequence_id, steps, note))

    async def get_sequence(self, sequence_id: str) -> SequenceAnswer:
        return await self._run(self._calls.get_sequence(sequence_id))

    async def wait_sequence(
        self,
        sequence_id: str,
        *,
        timeout_seconds: float | None = None,
        until_question: bool = False,
    ) -> SequenceAnswer:
        return await self._run(
            self._calls.wait_sequence(sequence_id, timeout_seconds, until_question)
        )

    async def withdraw_sequence(self, sequence_id: str) -> SequenceAnswer:
        return await self._run(self._calls.withdraw_sequence(sequence_id))

    async def actions(self) -> list[ActionInfo]:
        return await self._run(self._calls.actions())

    async def read(self, action: str, arguments: Mapping[str, Any]) -> Any:
        return await self._run(self._calls.read(action, arguments))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def _run(self, call: Call[T]) -> T:
        outcome: Outcome = None
        while True:
            try:
                step = call.send(outcome)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            if not isinstance(step, Request):
                await asyncio.sleep(step)
                continue
            try:
                outcome = await self._http.send(_build(self._http, step))
            except httpx.RequestError as error:
                outcome = error


def _build(http: httpx.Client | httpx.AsyncClient, request: Request) -> httpx.Request:
    return http.build_request(
        request.method,
        request.path,
        content=request.body,
        headers={"Content-Type": request.media_type},
        timeout=request.timeout_seconds,
    )


def _base_url(given: str | None) -> str:
    text = (os.environ.get("COUNTERFOIL_URL", "") if given is None else given).strip().rstrip("/")
    try:
        url = httpx.URL(text)
        usable = url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable or url.userinfo or url.query or url.fragment:
        raise UsageError(
            "Set COUNTERFOIL_URL to the gateway's address, such as http://localhost:8000."
        )
    return f"{text.removesuffix('/api/v1')}/api/v1/"


def _headers(given: str | None) -> dict[str, str]:
    token = (os.environ.get("COUNTERFOIL_TOKEN", "") if given is None else given).strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError("Set COUNTERFOIL_TOKEN to the token that `agent add` printed.")
    return {"Authorization": f"Bearer {token}"}
