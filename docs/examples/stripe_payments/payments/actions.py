"""A capture and a refund through Stripe's SDK, for a server that may ignore idempotency keys."""

import os
from typing import Annotated

import pydantic
import stripe

import approvals
from effects import EffectPending, EffectRejected, NotSent, OutcomeProbeResult, ProbeStatus
from effects.errors import InvalidInput


def api():
    return stripe.StripeClient(
        os.environ["STRIPE_KEY"],
        base_addresses={"api": os.environ["STRIPE_URL"]},
        max_network_retries=0,  # Only the ledger may decide to send again.
    ).v1


class Payment(approvals.Arguments):
    payment_intent: Annotated[str, pydantic.Field(pattern=r"^pi_[A-Za-z0-9]+$")]
    amount_minor: approvals.Amount
    currency: Annotated[str, pydantic.Field(pattern=r"^[A-Z]{3}$")]


def intent_of(arguments):
    """The payment, provided that the agent has told the truth about its currency."""
    try:
        intent = api().payment_intents.retrieve(arguments["payment_intent"])
    except stripe.InvalidRequestError:
        raise InvalidInput("is not a known payment", "arguments.payment_intent") from None
    if intent.currency.upper() != arguments["currency"]:
        raise InvalidInput(f"must be {intent.currency.upper()}", "arguments.currency")
    return intent


def receipt(record):
    # Not the whole record: a payment intent holds a client secret, and the agent sees this.
    return {"provider_operation_id": record.id, "amount_minor": record.amount}


@approvals.register
class Capture(approvals.Action):
    """Captures the whole of an authorised payment."""

    name = "capture"
    Arguments = Payment
    money = ("amount_minor", "currency")
    payee = "payment_intent"
    business_key = ("payment_intent",)

    def read(self, arguments):
        intent = intent_of(arguments)
        if intent.amount != arguments["amount_minor"]:
            raise InvalidInput(f"must be {intent.amount}", "arguments.amount_minor")
        if intent.status != "requires_capture":
            raise InvalidInput(f"has the status {intent.status}", "arguments.payment_intent")
        return approvals.Reading(expected={"status": intent.status})

    def send(self, plan, idempotency_key):
        intents, intent_id = api().payment_intents, plan.arguments["payment_intent"]
        try:
            status = intents.retrieve(intent_id).status
        except stripe.StripeError as error:
            raise NotSent("The payment could not be read.") from error
        # localstripe would capture even a cancelled payment.
        if status != plan.expected["status"]:
            raise EffectRejected(f"The payment's status is now {status}.", reason="stale")
        # A 400 is also the answer to a payment that is captured already, so the probe judges it.
        intent = intents.capture(intent_id, options={"idempotency_key": idempotency_key})
        if intent.status != "succeeded":
            raise EffectPending(f"The payment's status is {intent.status}.")
        return receipt(intent)

    def probe(self, plan, idempotency_key):
        intent = api().payment_intents.retrieve(plan.arguments["payment_intent"])
        if intent.status == "succeeded":
            return OutcomeProbeResult(ProbeStatus.COMMITTED, receipt(intent), intent.id)
        return OutcomeProbeResult(ProbeStatus.UNKNOWN)  # Our request may still be on its way.


@approvals.register
class Refund(approvals.Action):
    name = "refund"
    money = ("amount_minor", "currency")
    payee = "payment_intent"
    business_key = ("refund_id",)

    class Arguments(Payment):
        refund_id: str = pydantic.Field(min_length=1, description="Your own name for the refund.")

    def read(self, arguments):
        intent = intent_of(arguments)
        if arguments["amount_minor"] > intent.amount:
            raise InvalidInput(f"must be at most {intent.amount}", "arguments.amount_minor")
        return approvals.Reading(facts={"paid_minor": intent.amount, "status": intent.status})

    def send(self, plan, idempotency_key):
        parameters = {
            "payment_intent": plan.arguments["payment_intent"],
            "amount": plan.arguments["amount_minor"],
            "metadata": {"counterfoil_key": idempotency_key},  # What the probe looks for.
        }
        try:
            refund = api().refunds.create(parameters, {"idempotency_key": idempotency_key})
        except (stripe.AuthenticationError, stripe.CardError, stripe.InvalidRequestError) as error:
            raise EffectRejected(str(error)) from error
        if refund.status != "succeeded":
            raise EffectPending(f"The refund's status is {refund.status}.")
        return receipt(refund)

    def probe(self, plan, idempotency_key):
        refunds = api().refunds.list({"payment_intent": plan.arguments["payment_intent"]})
        for refund in refunds.auto_paging_iter():
            ours = refund.metadata.to_dict().get("counterfoil_key") == idempotency_key
            if ours and refund.status == "succeeded":
                return OutcomeProbeResult(ProbeStatus.COMMITTED, receipt(refund), refund.id)
        return OutcomeProbeResult(ProbeStatus.UNKNOWN)

    def postcondition(self, plan, output):
        return output["amount_minor"] == plan.arguments["amount_minor"]
