"""A charge, a capture and a refund through Stripe's SDK, for a server that may ignore keys."""

import os
from contextlib import contextmanager
from fractions import Fraction
from typing import Annotated

import pydantic
import stripe

import approvals
from effects import (
    EffectPending,
    EffectRejected,
    InvalidInput,
    NotSent,
    OutcomeProbeResult,
    ProbeStatus,
    TryLater,
)

# Stripe's units to one ISO minor unit, where they differ. Stripe gives MGA no decimals and ISO
# gives it two. With ISK and UGX it is the other way round.
STRIPE_UNITS = {"MGA": Fraction(1, 100), "ISK": Fraction(100), "UGX": Fraction(100)}
FAILED = ("failed", "canceled")


def api():
    return stripe.StripeClient(
        os.environ["STRIPE_KEY"],
        base_addresses={"api": os.environ["STRIPE_URL"]},
        max_network_retries=0,  # Only the ledger may decide to send again.
    ).v1


@contextmanager
def writing():
    """Tell the ledger of the errors after which Stripe has done nothing. Any other is unknown."""
    try:
        yield
    except stripe.RateLimitError as error:
        raise TryLater(str(error)) from error
    except (
        stripe.AuthenticationError,
        stripe.CardError,
        stripe.InvalidRequestError,
        stripe.PermissionError,
    ) as error:
        raise EffectRejected(str(error)) from error


def stripe_amount(arguments):
    amount = arguments["amount_minor"] * STRIPE_UNITS.get(arguments["currency"], 1)
    if amount != int(amount):
        message = f"must be a multiple of {STRIPE_UNITS[arguments['currency']].denominator}"
        raise InvalidInput(message, "arguments.amount_minor")
    return int(amount)


def iso_minor(amount, currency):
    return amount // STRIPE_UNITS.get(currency.upper(), 1)


def key_of(record):
    return record.metadata.to_dict().get("counterfoil_key")


MinorUnits = Annotated[
    approvals.Amount,
    pydantic.Field(
        description="In ISO 4217 minor units, which for MGA, ISK and UGX are not Stripe's."
    ),
]
Currency = Annotated[str, pydantic.Field(pattern=r"^[A-Z]{3}$")]


class Payment(approvals.Arguments):
    payment_intent: Annotated[str, pydantic.Field(pattern=r"^pi_[A-Za-z0-9]+$")]
    amount_minor: MinorUnits
    currency: Currency


def intent_of(arguments):
    """The payment, provided that the agent has told the truth about its currency."""
    try:
        intent = api().payment_intents.retrieve(arguments["payment_intent"])
    except stripe.InvalidRequestError:
        raise InvalidInput("is not a known payment", "arguments.payment_intent") from None
    if intent.currency.upper() != arguments["currency"]:
        raise InvalidInput(f"must be {intent.currency.upper()}", "arguments.currency")
    return intent


def captured(intent):
    """How much of the payment has been captured, in Stripe's units."""
    if "amount_received" in intent:
        return intent.amount_received
    charge = intent.latest_charge  # localstripe shows what was not captured as refunded.
    return charge.amount - charge.amount_refunded if charge and charge.captured else 0


def receipt(record, amount):
    # Not the whole record: a payment intent holds a client secret, and the agent sees this.
    return {"provider_operation_id": record.id, "amount_minor": iso_minor(amount, record.currency)}


class PaymentAction(approvals.Action):
    money = ("amount_minor", "currency")
    payee = "payment_intent"

    def postcondition(self, plan, output):
        return output["amount_minor"] == plan.arguments["amount_minor"]


@approvals.register
class Charge(PaymentAction):
    """Charges a card for an order, in one request."""

    name = "charge"
    payee = None
    from_results = ("order_id",)

    class Arguments(approvals.Arguments):
        payment_method: Annotated[str, pydantic.Field(pattern=r"^pm_[A-Za-z0-9_]+$")]
        order_id: int | str = pydantic.Field(description="Kept in the payment's metadata.")
        amount_minor: MinorUnits
        currency: Currency

    def validate(self, arguments):
        checked = super().validate(arguments)
        stripe_amount(checked)
        return checked

    def send(self, plan, idempotency_key):
        parameters = {
            "amount": stripe_amount(plan.arguments),
            "currency": plan.arguments["currency"].lower(),
            "payment_method": plan.arguments["payment_method"],
            "payment_method_types": ["card"],
            "confirm": True,
            "metadata": {"order": plan.arguments["order_id"], "counterfoil_key": idempotency_key},
        }
        with writing():
            intent = api().payment_intents.create(parameters, {"idempotency_key": idempotency_key})
        if intent.status != "succeeded":
            raise EffectPending(f"The payment's status is {intent.status}.")
        return receipt(intent, intent.amount)

    def probe(self, plan, idempotency_key):
        latest = api().payment_intents.list({"limit": 100}).data
        intent = next((each for each in latest if key_of(each) == idempotency_key), None)
        if intent is None:
            return OutcomeProbeResult(ProbeStatus.UNKNOWN)
        if intent.status == "succeeded":
            output = receipt(intent, intent.amount)
            return OutcomeProbeResult(ProbeStatus.COMMITTED, output, intent.id)
        if intent.status in ("requires_payment_method", "canceled"):  # The first: declined.
            evidence = {"detail": f"Payment {intent.id} has the status {intent.status}."}
            return OutcomeProbeResult(ProbeStatus.REFUSED, evidence=evidence)
        return OutcomeProbeResult(ProbeStatus.PENDING)


@approvals.register
class Capture(PaymentAction):
    """Captures the whole of an authorised payment."""

    name = "capture"
    Arguments = Payment
    business_key = ("payment_intent",)

    def read(self, arguments):
        intent = intent_of(arguments)
        if (whole := iso_minor(intent.amount, intent.currency)) != arguments["amount_minor"]:
            raise InvalidInput(f"must be {whole}", "arguments.amount_minor")
        if intent.status != "requires_capture":
            raise InvalidInput(f"has the status {intent.status}", "arguments.payment_intent")
        if captured(intent):
            raise InvalidInput("is partly captured already", "arguments.payment_intent")
        return approvals.Reading(expected={"status": intent.status})

    def send(self, plan, idempotency_key):
        intents, intent_id = api().payment_intents, plan.arguments["payment_intent"]
        amount = stripe_amount(plan.arguments)
        try:
            intent = intents.retrieve(intent_id)
        except stripe.StripeError as error:
            raise NotSent("The payment could not be read.") from error
        # localstripe would capture even a cancelled payment.
        if intent.status != plan.expected["status"]:
            raise EffectRejected(f"The payment's status is now {intent.status}.", reason="stale")
        if captured(intent) or intent.amount != amount:
            raise EffectRejected("The amount left to capture has changed.", reason="stale")
        with writing():  # Without the amount, Stripe would capture whatever is left.
            intent = intents.capture(
                intent_id, {"amount_to_capture": amount}, {"idempotency_key": idempotency_key}
            )
        if intent.status != "succeeded":
            raise EffectPending(f"The payment's status is {intent.status}.")
        return receipt(intent, captured(intent))

    def probe(self, plan, idempotency_key):
        intent = api().payment_intents.retrieve(plan.arguments["payment_intent"])
        amount = captured(intent)
        if intent.status == "succeeded" and amount == stripe_amount(plan.arguments):
            return OutcomeProbeResult(ProbeStatus.COMMITTED, receipt(intent, amount), intent.id)
        # Our request may still be on its way, or someone else has captured another amount.
        evidence = {"status": intent.status, "captured_minor": iso_minor(amount, intent.currency)}
        return OutcomeProbeResult(ProbeStatus.UNKNOWN, evidence=evidence)


@approvals.register
class Refund(PaymentAction):
    name = "refund"
    business_key = ("refund_id",)

    class Arguments(Payment):
        refund_id: str = pydantic.Field(min_length=1, description="Your own name for the refund.")

    def read(self, arguments):
        intent = intent_of(arguments)
        paid = iso_minor(captured(intent), intent.currency)
        if stripe_amount(arguments) > captured(intent):
            raise InvalidInput(f"must be at most {paid}", "arguments.amount_minor")
        return approvals.Reading(facts={"paid_minor": paid, "status": intent.status})

    def send(self, plan, idempotency_key):
        parameters = {
            "payment_intent": plan.arguments["payment_intent"],
            "amount": stripe_amount(plan.arguments),
            "metadata": {"counterfoil_key": idempotency_key},  # What the probe looks for.
        }
        with writing():
            refund = api().refunds.create(parameters, {"idempotency_key": idempotency_key})
        if refund.status in FAILED:
            raise EffectRejected(status_of(refund))
        if refund.status != "succeeded":
            raise EffectPending(status_of(refund))
        return receipt(refund, refund.amount)

    def probe(self, plan, idempotency_key):
        refunds = api().refunds.list({"payment_intent": plan.arguments["payment_intent"]})
        ours = [each for each in refunds.auto_paging_iter() if key_of(each) == idempotency_key]
        for refund in ours:
            if refund.status == "succeeded":
                output = receipt(refund, refund.amount)
                return OutcomeProbeResult(ProbeStatus.COMMITTED, output, refund.id)
        if not ours:
            return OutcomeProbeResult(ProbeStatus.UNKNOWN)
        if all(refund.status in FAILED for refund in ours):
            return OutcomeProbeResult(ProbeStatus.REFUSED, evidence={"detail": status_of(ours[0])})
        return OutcomeProbeResult(ProbeStatus.PENDING)

    def records(self, start, end):
        # The newest come first. localstripe refuses Stripe's `created` filter.
        for refund in api().refunds.list({"limit": 100}).auto_paging_iter():
            if refund.created < start.timestamp():
                return
            output = receipt(refund, refund.amount)
            yield {
                "id": refund.id,
                "key": key_of(refund),
                "at": refund.created,
                "amount_minor": output["amount_minor"],
                "currency": refund.currency,
                "payment_intent": refund.payment_intent,
                "applied": refund.status == "succeeded",
                "item": output,
            }


def status_of(refund):
    why = getattr(refund, "failure_reason", None)
    return f"Refund {refund.id} has the status {refund.status}" + (f" ({why})." if why else ".")
