"""The ERP's HTTP routes. A route returns its reply, or None to hang up without one."""

import codecs
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from pydantic import ValidationError

from erp_mock import deliveries, documents, faults, listings, payments, receipts, suppliers
from erp_mock.errors import ErpError, KeyConflict, ModesChanged, NotFound, Unsupported, causes
from erp_mock.models import Fault, Invoice, Receipt, Side
from erp_mock.receipts import NoReceipt
from erp_mock.writes import WRITES, Write

RETRY_AFTER_SECONDS = 2  # Long enough to tell a sender that waits from one that does not.
ERROR_STATUSES = {
    ErpError: 400,
    NotFound: 404,
    KeyConflict: 409,
    ModesChanged: 412,
    Unsupported: 501,
}


@dataclass(frozen=True)
class Reply:
    status: int
    body: documents.Document
    headers: dict[str, str] = field(default_factory=dict)


def problem(status: int, code: str, detail: str, headers: dict[str, str] | None = None) -> Reply:
    return Reply(status, {"code": code, "detail": detail}, headers or {})


#: Not a reply at all: the connection stays open, and silent, until the sender gives up.
SILENCE = Reply(0, {})

FAULT_REPLIES: dict[str, Reply | None] = {
    Fault.BEFORE_COMMIT: None,
    Fault.AFTER_COMMIT_BEFORE_ACK: None,
    Fault.LATE_COMMIT: None,
    Fault.TIMEOUT_AFTER_COMMIT: SILENCE,
    Fault.ERROR_AFTER_COMMIT: problem(500, "internal_error", "The ERP failed."),
    Fault.OUTAGE: problem(503, "outage", "The ERP is unavailable."),
    Fault.RATE_LIMIT: problem(
        429, "rate_limited", "Too many requests.", {"Retry-After": str(RETRY_AFTER_SECONDS)}
    ),
}


def respond(method: str, target: str, key: str, body: bytes) -> Reply | None:
    path, _, query = target.partition("?")
    segments = [unquote(part) for part in path.split("/")[1:]]
    try:
        match method, segments:
            case "POST", [side] if side in WRITES:
                return _write(Side(side), key, body)
            case _ if faults.take(only=Fault.OUTAGE):
                return FAULT_REPLIES[Fault.OUTAGE]
            case "GET", ["orders" | "payouts" | "captures" as side]:
                return _list(Side(side), query)
            case "GET", [side, "receipts", named_key] if side in WRITES:
                return _look_up(Side(side), _checked(named_key))
            case "POST", [side, "fences", named_key] if side in WRITES:
                receipt = receipts.fence(Side(side), _checked(named_key))
                return Reply(200, documents.receipt(receipt))
            case "GET", ["suppliers", supplier_id]:
                return Reply(200, documents.supplier(suppliers.get(supplier_id)))
            case "GET", ["invoices", invoice_id]:
                return _invoice(invoice_id)
            case "GET", ["payments"]:
                return Reply(200, documents.modes(payments.modes()))
            case _:
                return problem(404, "no_route", f"There is no route {method} {target}.")
    except ErpError as error:
        return problem(ERROR_STATUSES[type(error)], error.code, str(error))


def _write(side: Side, key: str, body: bytes) -> Reply | None:
    # A capture may come without a key, as it does from a careless client.
    if key or side != Side.CAPTURES:
        _checked(key)
    outcome = deliveries.deliver(_parse(side, body), key)
    if outcome.fault in FAULT_REPLIES:
        return FAULT_REPLIES[outcome.fault]
    if outcome.conflict:
        raise outcome.conflict
    if outcome.receipt is None:
        return Reply(202, {"status": NoReceipt.PENDING, "key": key})
    if outcome.receipt.status == Receipt.Status.NOT_APPLIED:
        return Reply(422, documents.receipt(outcome.receipt))
    return Reply(200 if outcome.replayed else 201, documents.receipt(outcome.receipt))


def _list(side: Side, query: str) -> Reply:
    try:
        wanted = listings.Query.model_validate(dict(parse_qsl(query)))
    except ValidationError as error:
        raise ErpError(causes(error)) from None
    return Reply(200, listings.page(side, wanted))


def _look_up(side: Side, key: str) -> Reply:
    found = receipts.look_up(side, key)
    if isinstance(found, Receipt):
        return Reply(200, documents.receipt(found))
    return Reply(404 if found == NoReceipt.ABSENT else 200, {"status": found, "key": key})


def _invoice(invoice_id: str) -> Reply:
    invoice = Invoice.objects.filter(id=invoice_id).first()
    if invoice is None:
        raise NotFound(f"There is no invoice {invoice_id!r}.")
    return Reply(200, documents.invoice(invoice))


def _checked(key: str) -> str:
    if not re.fullmatch(r"[!-~]{1,255}", key):
        raise ErpError("An Idempotency-Key is 1 to 255 visible ASCII characters.")
    return key


def _parse(side: Side, body: bytes) -> Write:
    try:
        return WRITES[side].model_validate_json(body.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        raise ErpError(causes(error)) from None
