"""The gateway's HTTP client for the ERP. It decides what each reply proves."""

import atexit
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Any
from urllib.parse import quote, urlencode

import httpx
from django.conf import settings

from effects import (
    EffectPending,
    EffectRejected,
    InvalidInput,
    NotSent,
    OutcomeProbeResult,
    ProbeStatus,
    redaction,
)

# Longer than the wait for a reply, so that a sender which gives up is known to have stopped, and
# short enough for a resend within the life of a key that lasts a minute.
SEND_SECONDS = 15

# The ERP gives these before it runs a write. They refuse one request, not its key.
REFUSALS = {400, 401, 409, 412, 413}
WITHOUT_RECEIPT = {
    "pending": ProbeStatus.PENDING,
    "abandoned": ProbeStatus.NOT_COMMITTED,
    "absent": ProbeStatus.UNKNOWN,  # A request may still be on its way.
}


class ErpFailure(Exception):
    """A reply that settles nothing, such as a 500."""

    def __init__(self, response: httpx.Response) -> None:
        super().__init__(f"The ERP answered {response.status_code} {response.reason_phrase}.")
        self.retry_after = response.headers.get("Retry-After")


def read(path: str, *, named_by: str | None = None) -> dict[str, Any]:
    """Read a record. If there is none, raise InvalidInput for the argument `named_by`."""
    response = _request("GET", path)
    if named_by and response.status_code == 404 and response.json()["code"] == "not_found":
        raise InvalidInput(response.json()["detail"], f"arguments.{named_by}")
    if response.status_code != 200:
        raise ErpFailure(response)
    return dict(response.json())


def write(side: str, body: dict[str, Any], key: str, *, keyed: bool = True) -> dict[str, Any]:
    """Send a write, and return its result. A refusal is final for the key only if `keyed`."""
    response = _request("POST", f"/{side}", json=body, headers={"Idempotency-Key": key})
    if response.status_code in (200, 201):
        result = response.json()["result"]
        return {**result, "provider_operation_id": _number(result)}
    if response.status_code == 202:
        raise EffectPending("The ERP has accepted the request, and has yet to run it.")
    if response.status_code == 422:
        receipt = response.json()
        evidence = {"changes": receipt["changes"]}
        raise EffectRejected(
            receipt["detail"], receipt=keyed, reason=receipt["reason"], evidence=evidence
        )
    if response.status_code in REFUSALS:
        raise EffectRejected(response.json()["detail"], reason=response.json()["code"])
    raise ErpFailure(response)


def listed(side: str, start: datetime, end: datetime) -> Iterator[dict[str, Any]]:
    """Yield a period's orders, payouts or captures."""
    path = f"/{side}?{urlencode({'from': start.isoformat(), 'to': end.isoformat()})}"
    while path:
        page = read(path)
        yield from page["data"]
        path = page["next"]


def record(item: dict[str, Any], number: str, argument: str) -> dict[str, Any]:
    """Describe a listed item as `Action.records` does. The ERP lists only what it has booked."""
    same = {name: item[name] for name in ("key", "amount_minor", "currency", argument)}
    return {"id": item[number], "at": item["created_at"], "applied": True, "item": item, **same}


def look_up(side: str, key: str) -> OutcomeProbeResult:
    return _answer(_request("GET", f"/{side}/receipts/{quote(key, safe='')}"))


def fence(side: str, key: str) -> OutcomeProbeResult:
    return _answer(_request("POST", f"/{side}/fences/{quote(key, safe='')}"))


def _answer(response: httpx.Response) -> OutcomeProbeResult:
    found = response.json() if response.status_code in (200, 404) else {}
    status = found.get("status")
    if status == "applied":
        return OutcomeProbeResult(
            ProbeStatus.COMMITTED, found["result"], provider_operation_id=_number(found["result"])
        )
    if status == "not_applied":
        evidence = {name: found[name] for name in ("reason", "detail", "changes")}
        return OutcomeProbeResult(ProbeStatus.REFUSED, evidence=evidence)
    if status in WITHOUT_RECEIPT:
        return OutcomeProbeResult(WITHOUT_RECEIPT[status], evidence={"lookup": status})
    raise ErpFailure(response)


def _number(result: dict[str, Any]) -> str | None:
    """Find the ERP's own number for an effect, such as `order_number`. It comes first."""
    return next((value for name, value in result.items() if name.endswith("_number")), None)


def _request(
    method: str, path: str, *, json: object = None, headers: dict[str, str] | None = None
) -> httpx.Response:
    try:
        # Read for each call, because an ERP that restarts may listen elsewhere.
        address = (settings.COUNTERFOIL_HOME / "erp.url").read_text().strip()
    except FileNotFoundError:
        raise NotSent("The mock ERP is not running. `serve` starts it.") from None
    redaction.hide(settings.ERP_TOKEN)
    headers = {"Authorization": f"Bearer {settings.ERP_TOKEN}", **(headers or {})}
    try:
        return _client().request(
            method, address + path, json=json, headers=headers, timeout=settings.ERP_TIMEOUT_SECONDS
        )
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise NotSent(f"The ERP did not take the connection: {error}") from error


@cache
def _client() -> httpx.Client:
    # The worker bounds how many calls run at once, so the pool need not make any of them wait.
    limits = httpx.Limits(max_connections=None)
    client = httpx.Client(limits=limits, trust_env=False)
    atexit.register(client.close)
    return client
