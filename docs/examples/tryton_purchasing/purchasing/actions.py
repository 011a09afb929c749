"""Create and cancel a purchase order in Tryton, which has no keys and no conditional create."""

import os
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal

import httpx
import pydantic

import approvals
from effects import EffectRejected, NotSent, OutcomeProbeResult, ProbeStatus, redaction
from effects.errors import InvalidInput

redaction.hide(os.environ.get("TRYTON_PASSWORD", ""))
PAGE_SIZE = 100
TIME_PARTS = ("year", "month", "day", "hour", "minute", "second", "microsecond")


class TrytonError(Exception):
    """Tryton answers a failed call with HTTP 200 and an error, whose first item is its kind."""


def call(method, *parameters, **context):
    reply = httpx.post(
        os.environ["TRYTON_URL"],
        json={"id": 1, "method": f"model.{method}", "params": [*parameters, context]},
        auth=(os.environ["TRYTON_USER"], os.environ["TRYTON_PASSWORD"]),
        timeout=20,
    )
    answer = reply.raise_for_status().json()
    if "error" in answer:
        raise TrytonError(*answer["error"])
    return answer["result"]


@contextmanager
def writing():
    """After a `UserError`, Tryton has rolled its transaction back. Any other error is unknown."""
    try:
        yield
    except TrytonError as error:
        if error.args[0] == "UserError":
            raise EffectRejected(error.args[1][0]) from error
        raise


def current_company():
    return call("res.user.get_preferences", True)["company"]


def find(model, field, value, fields, **context):
    domain = [[field, "=", value]]
    found = call(f"{model}.search_read", domain, 0, 1, None, fields, active_test=False, **context)
    return found[0] if found else None


def every(model, domain, fields, **context):
    """Page by ID. With an offset, a draft that is deleted meanwhile would hide another."""
    method, order, last = f"{model}.search_read", [["id", "ASC"]], 0
    while page := call(
        method, [*domain, ["id", ">", last]], 0, PAGE_SIZE, order, fields, **context
    ):
        yield from page
        last = page[-1]["id"]


def to_tryton(moment):
    parts = {part: getattr(moment.astimezone(UTC), part) for part in TIME_PARTS}
    return {"__class__": "datetime", **parts}


def from_tryton(moment):
    return datetime(*(moment[part] for part in TIME_PARTS), tzinfo=UTC)


def supplier_of(arguments):
    fields = ["name", "active", "addresses", "_timestamp"]
    return find("party.party", "code", arguments["supplier_code"], fields)


@approvals.register
class PurchaseOrder(approvals.Action):
    """Creates a draft order with one line. That is one call, and one transaction in Tryton."""

    name = "purchase_order"
    money = ("amount_minor", "currency")
    payee = "supplier_code"
    timeout_seconds = 60  # A send makes two calls.

    class Arguments(approvals.Arguments):
        supplier_code: str
        description: str = pydantic.Field(min_length=1)
        amount_minor: approvals.Amount
        currency: str

    def read(self, arguments):
        supplier = supplier_of(arguments)
        if not (supplier and supplier["active"] and supplier["addresses"]):
            message = "is not an active supplier with an address"
            raise InvalidInput(message, "arguments.supplier_code")
        currency = find("currency.currency", "code", arguments["currency"], ["digits"])
        if not currency:
            raise InvalidInput("is not set up in Tryton", "arguments.currency")
        return approvals.Reading(
            # It changes with every write, so it also shows active, inactive and active again.
            expected={"supplier_timestamp": supplier["_timestamp"]},
            facts={
                "supplier_name": supplier["name"],
                "price": str(Decimal(arguments["amount_minor"]).scaleb(-currency["digits"])),
                "tryton_ids": {
                    "company": current_company(),
                    "party": supplier["id"],
                    "invoice_address": supplier["addresses"][0],
                    "currency": currency["id"],
                },
            },
        )

    def send(self, plan, idempotency_key):
        ids = plan.facts["tryton_ids"]
        try:
            supplier = supplier_of(plan.arguments)
        except (httpx.HTTPError, TrytonError) as error:
            raise NotSent("The supplier could not be read, so no order was sent.") from error
        approved = (ids["party"], plan.expected["supplier_timestamp"], True)
        if not supplier or (supplier["id"], supplier["_timestamp"], supplier["active"]) != approved:
            raise EffectRejected("The supplier has changed since the proposal.", reason="stale")

        # The gap: a supplier that is deactivated at this moment still gets the order.
        price = {"__class__": "Decimal", "decimal": plan.facts["price"]}
        line = {"description": plan.arguments["description"], "quantity": 1, "unit_price": price}
        order = {**ids, "reference": idempotency_key, "lines": [["create", [line]]]}
        with writing():
            [order_id] = call("purchase.purchase.create", [order], company=ids["company"])
        return {"provider_operation_id": order_id}

    def probe(self, plan, idempotency_key):
        company = plan.facts["tryton_ids"]["company"]
        if order := find(
            "purchase.purchase", "reference", idempotency_key, ["id"], company=company
        ):
            output = {"provider_operation_id": order["id"]}
            return OutcomeProbeResult(ProbeStatus.COMMITTED, output, str(order["id"]))
        # Not NOT_COMMITTED: people can edit a reference and delete a draft.
        return OutcomeProbeResult(ProbeStatus.UNKNOWN)

    def records(self, start, end):
        company = current_company()
        period = [["create_date", ">=", to_tryton(start)], ["create_date", "<", to_tryton(end)]]
        fields = ["reference", "create_date", "state", "untaxed_amount"]
        fields += ["party.code", "currency.code", "currency.digits"]
        for order in every("purchase.purchase", period, fields, company=company):
            amount = Decimal(order["untaxed_amount"]["decimal"])
            yield {
                "id": order["id"],
                "key": order["reference"],
                "at": from_tryton(order["create_date"]),
                "amount_minor": int(amount.scaleb(order["currency."]["digits"])),
                "currency": order["currency."]["code"],
                "supplier_code": order["party."]["code"],
                "applied": order["state"] != "cancelled",
                "item": {"provider_operation_id": order["id"]},
            }


def state_of(order_id, company):
    order = find("purchase.purchase", "id", order_id, ["state"], company=company)
    return order["state"] if order else "missing"


@approvals.register
class CancelOrder(approvals.Action):
    """Cancels a draft or a quotation. An order that is cancelled already counts as done."""

    name = "cancel_order"
    from_results = ("order_id",)
    timeout_seconds = 90  # A send makes four calls.

    class Arguments(approvals.Arguments):
        order_id: int = pydantic.Field(ge=1, description="The `provider_operation_id` of an order.")

    def send(self, plan, idempotency_key):
        order_id = plan.arguments["order_id"]
        try:
            company = current_company()
            state = state_of(order_id, company)
        except (httpx.HTTPError, TrytonError) as error:
            raise NotSent("The order could not be read, so nothing was sent.") from error
        if state in ("draft", "quotation"):
            with writing():
                call("purchase.purchase.cancel", [order_id], company=company)
            state = state_of(order_id, company)  # Tryton's reply does not say what it did.
        if state != "cancelled":
            raise EffectRejected(f"The order is {state}, so it cannot be cancelled.")
        return {"provider_operation_id": order_id}

    def probe(self, plan, idempotency_key):
        order_id = plan.arguments["order_id"]
        if state_of(order_id, current_company()) == "cancelled":
            output = {"provider_operation_id": order_id}
            return OutcomeProbeResult(ProbeStatus.COMMITTED, output, str(order_id))
        return OutcomeProbeResult(ProbeStatus.UNKNOWN)  # Our request may still be on its way.
