"""Builds the board, which shows each operation in the ledger and in the ERP, side by side.

Only this page may read both databases.
"""

from collections import Counter
from dataclasses import dataclass, replace

from django.db.models import Q

from approvals.authority.sequences import Standing, named
from approvals.errors import PlanAltered
from approvals.lifecycle.admit import provider_key
from approvals.models import Finding, Plan
from approvals.plans import Role
from effects import events
from effects.desk import narration
from effects.desk.narration import Line
from effects.text import counted
from erp_mock import documents
from erp_mock.demo import seed
from erp_mock.demo.playground import moves
from erp_mock.models import Cancellation, Capture, Delivery, Fault, Payout, PurchaseOrder, Receipt

Booking = PurchaseOrder | Payout | Cancellation | Capture

ROWS = 6
#: What each action on the board books.
EFFECTS = {
    "purchase_order": "order",
    "order_payment": "payment",
    "order_cancellation": "cancellation",
    "payment_capture": "capture",
}
# The plan page shows these. Here they would crowd out the events to compare with the ERP's.
HIDDEN_EVENTS = {"proposed", "approval_given", "admitted", "prepared"}
# Each plan of a sequence would say the same.
HIDDEN_IN_A_SEQUENCE = HIDDEN_EVENTS | {"awaiting_approval", "approved", "undone"}

#: What each fault does to a request.
FAULTS: dict[str, str] = {
    Fault.AFTER_COMMIT_BEFORE_ACK: "runs it, then hangs up",
    Fault.BEFORE_COMMIT: "hangs up without running it",
    Fault.LATE_COMMIT: "hangs up, and runs it 5 s later",
    Fault.ERROR_AFTER_COMMIT: "runs it, then answers 500",
    Fault.TIMEOUT_AFTER_COMMIT: "runs it, then stays silent",
    Fault.DUPLICATE_DELIVERY: "gets it twice",
    Fault.RATE_LIMIT: "turns it away with a 429",
    Fault.OUTAGE: "answers 503 (to a read, too)",
    Fault.PENDING: "accepts it, and runs it 30 s later",
}


@dataclass(frozen=True)
class Row:
    """A plan, or a whole sequence."""

    plan: Plan  # Of a sequence, the one that it has stopped at, or else the first.
    title: str
    url: str
    status: str
    ledger: list[Line]
    erp: list[Line]
    effects: dict[str, int]  # How many of each kind the ERP holds.
    lesson: str


def rows() -> list[Row]:
    """List the demo agent's latest writes to the ERP, except samples that nobody has decided."""
    if (agent := seed.agent()) is None:
        return []
    samples = [f"{agent.name}/{operation_id}" for operation_id, *_ in seed.WAITING]
    plans = agent.plans.filter(
        Q(sequence=None) | Q(position=0, role=Role.STEP, sequence__private=False),
        action__in=EFFECTS,
        private=False,
    ).exclude(id__in=samples, decided_at=None)
    return [_row(plan) for plan in plans.order_by("-created_at")[:ROWS]]


def _row(plan: Plan) -> Row:
    plans, status = [plan], plan.status
    title, url = plan.summary, plan.get_absolute_url()
    if plan.sequence:
        standing = Standing.of(plan.sequence.members)
        plans, status = standing.plans, standing.status.value
        title = f"A sequence of {counted(len(standing.steps), 'step')}, starting with: {title}"
        url, plan = plan.sequence.get_absolute_url(), standing.unsettled or standing.cause or plan
    ledger: list[Line] = []
    erp: list[Line] = []
    effects: Counter[str] = Counter()
    for each in plans:
        booked = _booked(each)
        ledger += _labelled(each, _in_the_ledger(each))
        erp += _labelled(each, _in_the_erp(each, booked))
        if each.action in EFFECTS and (booked or each.role != Role.UNDO):
            effects[EFFECTS[each.action]] += len(booked)
    requests = Delivery.objects.filter(key__in=[provider_key(each.id) for each in plans])
    step, course = moves.step_of(plan), (status, tuple(each.fault for each in requests))
    lesson = step.lesson if step and course == (step.ending, step.faults) else ""
    if plan.sequence:
        ledger.sort(key=lambda line: line.at)
    erp.sort(key=lambda line: line.at)
    return Row(plan, title, url, status, ledger, erp, dict(effects), lesson)


def _labelled(plan: Plan, lines: list[Line]) -> list[Line]:
    if plan.sequence_id is None:
        return lines
    name = named(plan)
    label = name[0].upper() + name[1:]
    return [replace(line, sentence=f"{label}: {line.sentence}") for line in lines]


def _in_the_ledger(plan: Plan) -> list[Line]:
    numbers = [each.number for each in _captured_by_hand(plan)]
    findings = Finding.objects.filter(action=plan.action, record_id__in=numbers)
    hidden = HIDDEN_IN_A_SEQUENCE if plan.sequence_id else HIDDEN_EVENTS
    history = events.history(plan.stream).exclude(type__in=hidden)
    return [
        *map(_found, findings),
        *(
            # Under a warning the detail is an exception's text, which the plan page has too.
            replace(line, detail="") if line.tone in ("warn", "bad") else line
            for line in map(narration.narrate, history)
            if not line.routine
        ),
    ]


def _in_the_erp(plan: Plan, booked: list[Booking]) -> list[Line]:
    key = provider_key(plan.id)
    requests = Delivery.objects.filter(key=key)
    refusals = Receipt.objects.filter(key=key, status=Receipt.Status.NOT_APPLIED)
    return [
        *(_arrival(number, request) for number, request in enumerate(requests, start=1)),
        *map(_booking, booked),
        *(Line(e.created_at, "stop", "Refused, with a receipt.", e.detail) for e in refusals),
    ]


def _booked(plan: Plan) -> list[Booking]:
    key = provider_key(plan.id)
    return [
        *PurchaseOrder.objects.filter(key=key),
        *Payout.objects.filter(key=key),
        *Cancellation.objects.filter(key=key),
        *Capture.objects.filter(key=key),
        *_captured_by_hand(plan),
    ]


def _booking(made: Booking) -> Line:
    if isinstance(made, Cancellation):
        return Line(made.created_at, "good", f"Booked {made}: {made.order} is cancelled.")
    if not made.key:
        return Line(made.created_at, "warn", f"Booked {made} by hand: {documents.amount(made)}.")
    return Line(made.created_at, "good", f"Booked {made}: {documents.amount(made)}.")


def _captured_by_hand(plan: Plan) -> list[Capture]:
    try:
        invoice = plan.document.arguments.get("invoice_id")
    except PlanAltered:
        return []
    return list(Capture.objects.filter(key="", invoice_id=invoice))


def _found(finding: Finding) -> Line:
    words = f"Reconciliation found {finding.record_id}, which did not come through the gateway."
    return Line(finding.opened_at, "warn", words)


def _arrival(number: int, request: Delivery) -> Line:
    if request.fault:
        words = f"Request {number} meets a fault: the ERP {FAULTS[request.fault]}."
        return Line(request.received_at, "warn", words)
    return Line(request.received_at, "info", f"Request {number} arrives.")
