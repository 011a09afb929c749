"""Builds the board, which shows each operation in the ledger and in the ERP, side by side.

Only this page may read both databases.
"""

from dataclasses import dataclass, replace

from approvals.errors import PlanAltered
from approvals.lifecycle.admit import provider_key
from approvals.models import Finding, Plan
from effects import events
from effects.desk import narration
from effects.desk.narration import Line
from erp_mock import documents
from erp_mock.demo import seed
from erp_mock.demo.playground import moves
from erp_mock.models import Capture, Delivery, Fault, PurchaseOrder, Receipt

ROWS = 6
ACTIONS = ["purchase_order", "payment_capture"]
# The plan page shows these. Here they would crowd out the events to compare with the ERP's.
HIDDEN_EVENTS = {"proposed", "approval_given", "admitted", "prepared"}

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
    plan: Plan
    ledger: list[Line]
    erp: list[Line]
    effect_count: int
    lesson: str

    @property
    def effect_name(self) -> str:
        return "order" if self.plan.action == "purchase_order" else "capture"


def rows() -> list[Row]:
    """List the demo agent's latest writes to the ERP, except samples that nobody has decided."""
    if (agent := seed.agent()) is None:
        return []
    samples = [f"{agent.name}/{operation_id}" for operation_id, *_ in seed.WAITING]
    plans = agent.plans.filter(action__in=ACTIONS, private=False).exclude(
        id__in=samples, decided_at=None
    )
    return [_row(plan) for plan in plans.order_by("-created_at")[:ROWS]]


def _row(plan: Plan) -> Row:
    history = events.history(plan.stream).exclude(type__in=HIDDEN_EVENTS)
    ledger = [
        # Under a warning the detail is an exception's text, which the plan page has too.
        replace(line, detail="") if line.tone in ("warn", "bad") else line
        for line in map(narration.narrate, history)
        if not line.routine
    ]
    key = provider_key(plan.id)
    requests = list(Delivery.objects.filter(key=key))
    made: list[PurchaseOrder | Capture] = [
        *PurchaseOrder.objects.filter(key=key),
        *Capture.objects.filter(key=key),
    ]
    by_hand = _captured_by_hand(plan)
    findings = Finding.objects.filter(
        action=plan.action, record_id__in=[each.number for each in by_hand]
    )
    ledger[:0] = map(_found, findings)
    refusals = Receipt.objects.filter(key=key, status=Receipt.Status.NOT_APPLIED)
    erp = [
        *(_arrival(number, request) for number, request in enumerate(requests, start=1)),
        *(Line(e.created_at, "good", f"Booked {e.number}: {documents.amount(e)}.") for e in made),
        *(
            Line(e.created_at, "warn", f"Booked {e.number} by hand: {documents.amount(e)}.")
            for e in by_hand
        ),
        *(
            Line(each.created_at, "stop", "Refused, with a receipt.", each.detail)
            for each in refusals
        ),
    ]
    step = moves.step_of(plan)
    course = (plan.status, tuple(request.fault for request in requests))
    lesson = step.lesson if step and course == (step.ending, step.faults) else ""
    return Row(plan, ledger, sorted(erp, key=lambda line: line.at), len(made + by_hand), lesson)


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
