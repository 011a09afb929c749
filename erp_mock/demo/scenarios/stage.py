"""What every scenario shares: fixtures, a clock, common steps, and a log of checked results."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from approvals.administration import agents, people
from approvals.lifecycle import admit as admission
from approvals.lifecycle import decide, revisions
from approvals.lifecycle import propose as proposals
from approvals.models import Agent, Approval, Plan
from approvals.statuses import Status
from effects import events
from effects.models import Operation
from effects.testing.clock import FakeClock
from effects.web.roles import Role
from effects.worker import Worker
from erp_mock import seed as erp
from erp_mock.demo import seed
from erp_mock.demo.models import Resource
from erp_mock.demo.scenarios.processes import Other, Point, Stopping
from erp_mock.models import Cancellation, Capture, Payout, PurchaseOrder

# Longer than the ledger's first few waits between probes, and shorter than any key's life.
A_WHILE_SECONDS = 10


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str
    effects: int
    script: Callable[["Stage"], None]

    @property
    def family(self) -> str:
        return self.name.partition(":")[0]


def scenario(
    name: str, title: str, *, effects: int
) -> Callable[[Callable[["Stage"], None]], Scenario]:
    return lambda script: Scenario(name, title, effects, script)


def add_fixtures() -> None:
    erp.seed()
    seed.add_resources()
    revisions.activate(seed.POLICY, author=seed.ACTOR)
    people.add("approver", roles=[Role.APPROVER], actor=seed.ACTOR)
    agents.add(seed.AGENT, people.add(seed.SUBJECT, actor=seed.ACTOR), actor=seed.ACTOR)


def transfers() -> int:
    """Quota goes to `research` in every scenario, and nothing else raises its revision."""
    return Resource.objects.get(id="research").revision - 1


def _booked() -> int:
    return PurchaseOrder.objects.count() + Payout.objects.count() + Cancellation.objects.count()


#: By family: who holds the effects, what they are, and how they are counted there.
TALLIES: dict[str, tuple[str, str, Callable[[], int]]] = {
    "order": ("ERP", "holds orders", PurchaseOrder.objects.count),
    "payment": ("ERP", "holds captures", Capture.objects.count),
    "quota": ("quotas", "show transfers", transfers),
    "sequence": ("ERP", "holds orders, payments and cancellations", _booked),
}


@dataclass
class Stage:
    clock: FakeClock
    story: list[dict[str, str | None]] = field(default_factory=list)
    others: ExitStack = field(default_factory=ExitStack)
    plan_id: str | None = None  # The report is about the last plan, or a sequence's payment.
    unguarded_attempts: int = 0  # Sends of a counter-example, of which the ledger knows nothing.

    def note(self, who: str, what: str) -> None:
        self.see(who, what, "", "")

    def see(self, who: str, what: str, seen: object, expected: object) -> None:
        """Log what was observed. The scenario fails unless it is what was expected."""
        missed = None if seen == expected else _words(expected)
        self.story.append({"who": who, "what": what, "seen": _words(seen), "expected": missed})

    @property
    def plan(self) -> Plan:
        return Plan.objects.get(id=self.plan_id or "")

    @property
    def operation(self) -> Operation:
        return Operation.objects.get(id=self.plan_id or "")

    def propose(
        self,
        operation_id: str,
        action: str,
        arguments: Mapping[str, Any],
        expected: str = "awaiting_approval",
    ) -> Plan:
        plan, _ = propose(operation_id, action, arguments)
        self.plan_id = plan.id
        self.see("agent", f"proposes: {plan.summary}", plan.status, expected)
        return plan

    def approve(self, valid_seconds: float | None = None) -> Approval:
        plan, person = self.plan, people.find("approver")
        approval = decide.approve(plan.id, person, plan.digest)
        if valid_seconds:  # An approval lasts as long as its plan, so the scenario shortens it.
            approval.expires_at = approval.created_at + timedelta(seconds=valid_seconds)
            approval.save(update_fields=["expires_at"])
        lasting = f", for {valid_seconds} seconds" if valid_seconds else ""
        self.see("approver", f"approves those exact bytes{lasting}", self.plan.status, "approved")
        return approval

    def work(self, what: str, expected: str) -> None:
        """A while later, a worker does what is due. `expected` is the plan's status after that."""
        self.clock.advance(A_WHILE_SECONDS)
        work()
        self.see("worker", what, self.plan.status, expected)

    def see_knowledge(self, expected: str) -> None:
        self.see("ledger", "knows", self.operation.knowledge, expected)

    def see_attempts(self, expected: int) -> None:
        self.see("ledger", "counts attempts", self.operation.attempt_count, expected)

    def see_settled_by(self, expected: str) -> None:
        """Check what settled the operation: the `reply`, a `probe` or a `fence`."""
        ends = events.history(self.plan.stream).filter(type__in=["confirmed", "rejected"])
        self.see("ledger", "names as its evidence the", ends.get().data["by"], expected)

    def elsewhere(
        self, function: Callable[..., object], *arguments: object, stop_at: Point | None = None
    ) -> Other:
        """Run a function in a new process, which lives no longer than the scenario."""
        world = Stopping(self.clock.now(), stop_at)
        return self.others.enter_context(Other(function, *arguments, world=world))

    def report(self, scenario: Scenario) -> dict[str, Any]:
        who, what, count = TALLIES[scenario.family]
        self.see(who, what, effects := count(), scenario.effects)
        plan = Plan.objects.filter(id=self.plan_id or "").first()
        operation = Operation.objects.filter(id=self.plan_id or "").first()
        # Each applied plan of a sequence accounts for one effect.
        applied = Plan.objects.filter(sequence__isnull=False, status=Status.APPLIED).count()
        furthest = operation or plan
        return {
            "scenario": scenario.name,
            "title": scenario.title,
            "operation_id": self.plan_id,
            "status": furthest.status if furthest else None,
            "plan_status": plan.status if plan else None,
            "knowledge": operation.knowledge if operation else None,
            "attempts": operation.attempt_count if operation else self.unguarded_attempts,
            "committed_effect_count": effects,
            "duplicate_effect_detected": effects > max(1, applied),
            "event_types": [each.type for each in events.history(plan.stream)] if plan else [],
            "passed": all(line["expected"] is None for line in self.story),
            "story": self.story,
        }


# Steps that a child process can run too.


def propose(operation_id: str, action: str, arguments: Mapping[str, Any]) -> tuple[Plan, bool]:
    return proposals.propose(Agent.objects.get(name=seed.AGENT), operation_id, action, arguments)


def admit(plan_id: str) -> str:
    admitted = admission.admit(plan_id)
    admitted.send()
    return admitted.code


def work() -> None:
    worker = Worker()
    worker.run(once=True)
    if worker.failures:
        raise RuntimeError("A job of the worker failed. Its error is in the log.")


def _words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(_words, value)) if isinstance(value, tuple) else str(value)
