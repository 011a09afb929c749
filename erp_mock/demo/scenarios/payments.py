"""Payment captures: what recovery does under each kind of guarantee, and under none."""

import time

from django.test import override_settings

from effects import OperationConflictError
from effects.models import Operation
from erp_mock import by_hand, faults, payments
from erp_mock.demo.actions.captures import KEY_LIFETIME_SECONDS
from erp_mock.demo.reconciling import reconcile_captures
from erp_mock.demo.scenarios.processes import DEADLINE_SECONDS, Point
from erp_mock.demo.scenarios.stage import Stage, propose, scenario, work
from erp_mock.models import Capture, Delivery, Fault

CAPTURE = {"invoice_id": "INV-1042", "amount_minor": 1_250_000, "currency": "EUR"}
KEYS = {
    "honoured": "honours keys",
    "forgotten": f"forgets a key after {KEY_LIFETIME_SECONDS} seconds",
    "ignored": "ignores keys",
}
LOOKUPS = {"prompt": "has a prompt lookup", "none": "has no lookup"}


@scenario("payment:after-commit-before-ack", "Captured, and the acknowledgement is lost", effects=1)
def after_commit_before_ack(stage: Stage) -> None:
    _approve_capture(stage, keys="ignored", lookup="prompt")
    faults.arm(Fault.AFTER_COMMIT_BEFORE_ACK)
    stage.work("sends it; the ERP captures and hangs up", "unknown")
    stage.work("looks before it would resend", "applied")
    stage.see_settled_by("probe")
    stage.see_attempts(1)


@scenario("payment:before-commit", "It fails before the commit, and the ERP proves it", effects=1)
def before_commit(stage: Stage) -> None:
    _approve_capture(stage, keys="ignored", lookup="prompt")
    faults.arm(Fault.BEFORE_COMMIT)
    stage.work("sends it; the ERP hangs up before it captures", "unknown")
    stage.work("is told that the request never ran, and sends again", "applied")
    first = stage.operation.attempts.get(number=1)
    stage.see("ledger", "had ruled the first attempt out", first.absent, True)
    stage.see_attempts(2)


@scenario("payment:timeout-quarantine", "Captured, then silence; no key and no lookup", effects=1)
def timeout_quarantine(stage: Stage) -> None:
    _approve_capture(stage, keys="ignored", lookup="none")
    faults.arm(Fault.TIMEOUT_AFTER_COMMIT)
    with override_settings(ERP_TIMEOUT_SECONDS=0.5):
        stage.work("sends it; the ERP captures and stays silent", "unknown")
    _await_delivery()
    stage.see("ledger", "records a timeout", "Timeout" in str(stage.operation.error), True)
    stage.work("has no way to learn more, and hands it to an operator", "quarantined")
    plan, _ = propose("capture-1", "payment_capture", CAPTURE)
    stage.see("agent", "asks again", plan.status, "quarantined")
    stage.work("sends nothing", "quarantined")
    _see_requests(stage, 1)


@scenario("payment:conflict", "The same ID with another amount", effects=1)
def conflict(stage: Stage) -> None:
    _approve_capture(stage, keys="honoured", lookup="prompt")
    stage.work("sends it", "applied")
    differences: tuple[str, ...] = ()
    try:
        propose("capture-1", "payment_capture", {**CAPTURE, "amount_minor": 1_200_000})
    except OperationConflictError as error:
        differences = error.differences
    what = "uses the ID for EUR 12,000.00, and gets a conflict in"
    stage.see("agent", what, differences, ("arguments.amount_minor",))
    stage.work("sends nothing", "applied")
    _see_requests(stage, 1)


@scenario("payment:replay-after-restart", "Asked again by a new process", effects=1)
def replay_after_restart(stage: Stage) -> None:
    _approve_capture(stage, keys="ignored", lookup="none")
    stage.elsewhere(work).result()
    stage.see("worker", "sends it, and its process exits", stage.plan.status, "applied")
    replayed, number = stage.elsewhere(_ask_again).result()
    stage.see("agent", "asks again through a new process, and it is a replay", replayed, True)
    stage.see("agent", "gets the stored capture number", number, Capture.objects.get().number)
    _see_requests(stage, 1)


@scenario("payment:provider-pending", "The ERP says that it is still working", effects=0)
def provider_pending(stage: Stage) -> None:
    _approve_capture(stage, keys="honoured", lookup="prompt")
    faults.arm(Fault.PENDING, hold=True)
    stage.work("sends it; the ERP accepts it and does not finish", "unknown")
    stage.work("looks the key up, and waits although it has a key", "unknown")
    stage.see("ledger", "gives as its reason", stage.operation.reason, "pending")
    stage.see_attempts(1)
    _see_requests(stage, 1)


@scenario("payment:crash-recovery", "The worker is killed after the ERP's commit", effects=1)
def crash_recovery(stage: Stage) -> None:
    _approve_capture(stage, keys="ignored", lookup="prompt")
    first = stage.elsewhere(work, stop_at=Point("before", "outcome"))
    first.stopped()
    stage.see("worker", "sends it, and the ERP holds captures", Capture.objects.count(), 1)
    stage.see("worker", "dies before it can record the reply", first.kill(), "SIGKILL")
    stage.see("ledger", "is left at", stage.operation.status, "dispatched")
    stage.elsewhere(work).result()
    stage.see("worker", "in a new process finds it unasked", stage.plan.status, "applied")
    stage.see_settled_by("probe")
    _see_requests(stage, 1)


@scenario("payment:key-expired", "The reply is lost, and recovery outlives the key", effects=1)
def key_expired(stage: Stage) -> None:
    _approve_capture(stage, keys="forgotten", lookup="none")
    faults.arm(Fault.AFTER_COMMIT_BEFORE_ACK)
    stage.work("sends it; the ERP captures and hangs up", "unknown")
    stage.clock.advance(KEY_LIFETIME_SECONDS)
    stage.see("ERP", "forgets keys while no worker runs", payments.forget_keys(), 1)
    stage.work("can no longer trust the key, and hands it to an operator", "quarantined")
    stage.see_attempts(1)
    _see_requests(stage, 1)


@scenario("payment:round-the-gateway", "Captured by hand at the ERP, then proposed", effects=1)
def round_the_gateway(stage: Stage) -> None:
    number = by_hand.capture("INV-1043")
    stage.note("person", f"captures invoice INV-1043 at the ERP itself, as {number}")
    finding = reconcile_captures(actor="operator").period.findings.get()
    stage.see("operator", "reconciles, and finds", finding.kind, "only_at_destination")
    stage.see("ledger", "names the record", finding.record_id, number)
    stage.note("policy", "lets a capture of up to EUR 1,000.00 pass with no approver")
    small = {"invoice_id": "INV-1043", "amount_minor": 48_000, "currency": "EUR"}
    stage.propose("capture-1", "payment_capture", small, "awaiting_approval")
    stage.work("sends nothing, since a person must decide", "awaiting_approval")
    _see_requests(stage, 0)


def _approve_capture(stage: Stage, *, keys: str, lookup: str) -> None:
    payments.set_modes(keys=keys, lookup=lookup)
    stage.note("ERP", f"{KEYS[keys]}, and {LOOKUPS[lookup]}")
    stage.propose("capture-1", "payment_capture", CAPTURE)
    stage.approve()


def _see_requests(stage: Stage, expected: int) -> None:
    stage.see("ERP", "has received requests", Delivery.objects.count(), expected)


def _await_delivery() -> None:
    """On a busy machine the sender may give up before the ERP has even read the request."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not Delivery.objects.exists() and time.monotonic() < deadline:
        time.sleep(0.01)


def _ask_again() -> tuple[bool, str]:
    plan, replayed = propose("capture-1", "payment_capture", CAPTURE)
    work()
    return replayed, Operation.objects.get(id=plan.id).output_value["capture_number"]
