"""Quota transfers: an approval binds one plan, and is used in the same commit as its effect."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from django.db import connections
from django.db.models import F

from approvals.administration import people
from approvals.authority import chain
from approvals.lifecycle import decide
from approvals.models import Approval, Plan
from effects.models import Operation
from erp_mock.demo.models import Resource
from erp_mock.demo.scenarios.processes import DEADLINE_SECONDS, Point
from erp_mock.demo.scenarios.stage import Stage, admit, propose, scenario, transfers

THREE = {"src": "pool", "dst": "research", "amount": 3}
FOUR = {**THREE, "amount": 4}

# How much of a transfer is written. All three, or none, may ever be on disk.
NOTHING = "approval unused, no transfer, no receipt"
CONSUMED = "approval used, no transfer, no receipt"
EVERYTHING = "approval used, transfer, receipt"


@scenario("quota:changed-intent", "Approved for 3, and presented for 4", effects=0)
def changed_intent(stage: Stage) -> None:
    approved, approval = approve_three(stage)
    changed = stage.propose("transfer-2", "quota_transfer", FOUR)
    _present_elsewhere(stage, approval, approved, changed)


@scenario("quota:operation-binding", "The same plan under another ID", effects=0)
def operation_binding(stage: Stage) -> None:
    approved, approval = approve_three(stage)
    copy = stage.propose("transfer-2", "quota_transfer", THREE)
    stage.see("plan", "has another ID and the same digest", copy.digest == approved.digest, True)
    _present_elsewhere(stage, approval, approved, copy)


@scenario("quota:expiration-boundary", "Admission at the very moment of expiry", effects=0)
def expiration_boundary(stage: Stage) -> None:
    plan, approval = approve_three(stage, valid_seconds=60)
    stage.clock.advance(60)
    stage.see(
        "clock", "stands exactly at the expiry", stage.clock.now() == approval.expires_at, True
    )
    stage.see("gateway", "is asked to admit it", admit(plan.id), "approval_expired")
    stage.see("disk", "holds", _written(), NOTHING)


@scenario("quota:replay-after-expiry", "Applied, and asked again after the expiry", effects=1)
def replay_after_expiry(stage: Stage) -> None:
    plan, approval = approve_three(stage, valid_seconds=60)
    stage.see("gateway", "is asked to admit it", admit(plan.id), "admitted")
    first = stage.operation.output
    stage.clock.advance(3600)
    stage.see("clock", "has passed the expiry", stage.clock.now() > approval.expires_at, True)
    stage.see("agent", "asks again", _submit(), "replayed")
    stage.see("ledger", "answers with the first result", stage.operation.output == first, True)


@scenario("quota:safe-revocation", "A revocation commits just before admission", effects=0)
def safe_revocation(stage: Stage) -> None:
    plan, _ = approve_three(stage)
    rival = stage.elsewhere(admit, plan.id, stop_at=Point("before", "admit", _status))
    stage.see("process 2", "is about to admit it, having read", rival.stopped(), "approved")
    revoke(stage)
    rival.resume()
    stage.see("process 2", "checks again inside its commit", rival.result(), "approval_revoked")


@scenario("quota:after-consume", "The process dies after it has used the approval", effects=1)
def after_consume(stage: Stage) -> None:
    _die_and_retry(stage, Point("before", "local effect", _written), CONSUMED, NOTHING, "admitted")


@scenario("quota:before-commit", "The process dies just before the commit", effects=1)
def before_commit(stage: Stage) -> None:
    _die_and_retry(stage, Point("inside", "admit", _written), EVERYTHING, NOTHING, "admitted")


@scenario("quota:after-commit", "The process dies after the commit, before it replies", effects=1)
def after_commit(stage: Stage) -> None:
    _die_and_retry(stage, Point("after", "admit", _written), EVERYTHING, EVERYTHING, "replayed")


@scenario("quota:stale-replan", "A resource changes; then a new plan and approval", effects=1)
def stale_replan(stage: Stage) -> None:
    _, approval = approve_three(stage)
    Resource.objects.filter(id="pool").update(quota=F("quota") - 1, revision=F("revision") + 1)
    stage.note("someone", "takes one unit from the pool")
    stage.work("runs the plan", "not_applied")
    stage.see("ledger", "holds a receipt that says", stage.operation.reason, "stale")
    second = stage.propose("transfer-2", "quota_transfer", THREE)
    approval.refresh_from_db()
    stage.see("approval", "went with the stale plan", approval.consumed_at is not None, True)
    stage.see("gateway", "is asked to admit the new plan", admit(second.id), "approval_missing")
    stage.approve()
    stage.work("runs the new plan", "applied")


@scenario("quota:concurrent-duplicates", "16 submissions on 8 connections", effects=1)
def concurrent_duplicates(stage: Stage) -> None:
    approve_three(stage)
    together = threading.Barrier(8, timeout=DEADLINE_SECONDS)

    def submit_twice() -> list[str]:
        try:
            together.wait()
            return [_submit(), _submit()]
        finally:
            connections.close_all()

    with ThreadPoolExecutor(8) as threads:
        runs = [threads.submit(submit_twice) for _ in range(8)]
    answers = Counter(code for run in runs for code in run.result())
    stage.see("gateway", "gets 16 submissions at once, and completes", answers["admitted"], 1)
    stage.see("gateway", "replays", answers["replayed"], 15)
    stage.see("quotas", "of pool and research are", quotas(), (7, 5))


def approve_three(stage: Stage, valid_seconds: float | None = None) -> tuple[Plan, Approval]:
    return stage.propose("transfer-1", "quota_transfer", THREE), stage.approve(valid_seconds)


def revoke(stage: Stage) -> None:
    plan = decide.revoke(stage.plan.id, people.find("approver"))
    stage.see("approver", "takes the approval back", plan.status, "awaiting_approval")


def quotas() -> tuple[int, ...]:
    return tuple(Resource.objects.get(id=name).quota for name in ("pool", "research"))


def _present_elsewhere(stage: Stage, approval: Approval, approved: Plan, other: Plan) -> None:
    defect = chain.defect(approval, other, stage.clock.now())
    code = defect and defect.code
    stage.see("gateway", "is shown the first plan's approval for it", code, "approval_mismatch")
    stage.see("gateway", "is asked to admit it", admit(other.id), "approval_missing")
    stage.see("disk", "holds", _written(), NOTHING)
    approved.refresh_from_db()
    stage.see("plan", "that was approved is still", approved.status, "approved")


def _die_and_retry(stage: Stage, point: Point, seen: str, left: str, retried: str) -> None:
    plan, _ = approve_three(stage)
    doomed = stage.elsewhere(admit, plan.id, stop_at=point)
    stage.see("process 2", "admits it, and has written", doomed.stopped(), seen)
    stage.see("process 2", "dies there", doomed.kill(), "SIGKILL")
    stage.see("disk", "holds", _written(), left)
    stage.see("process 3", "tries again", stage.elsewhere(_submit).result(), retried)
    stage.see("disk", "holds", _written(), EVERYTHING)
    stage.see("quotas", "of pool and research are", quotas(), (7, 5))


def _submit() -> str:
    plan, _ = propose("transfer-1", "quota_transfer", THREE)
    return admit(plan.id)


def _status() -> str:
    return Plan.objects.get().status


def _written() -> str:
    used = Approval.objects.exclude(consumed_at=None).exists()
    receipt = Operation.objects.filter(status="confirmed").exists()
    parts = [
        "approval used" if used else "approval unused",
        "transfer" if transfers() else "no transfer",
        "receipt" if receipt else "no receipt",
    ]
    return ", ".join(parts)
