"""How it goes wrong without Counterfoil. Unsafe on purpose, and used by nothing else."""

from typing import Any

import httpx
from django.conf import settings

from approvals.models import Approval, Plan
from effects import seam
from erp_mock import faults
from erp_mock.demo.actions.quotas import transfer
from erp_mock.demo.scenarios import payments, quotas
from erp_mock.demo.scenarios.processes import DEADLINE_SECONDS, Point
from erp_mock.demo.scenarios.stage import Stage, scenario
from erp_mock.models import Fault


@scenario("payment:unsafe-retry", "Counter-example: a plain retry loop", effects=2)
def unsafe_retry(stage: Stage) -> None:
    faults.arm(Fault.AFTER_COMMIT_BEFORE_ACK)
    stage.note("script", "calls the ERP itself to capture EUR 12,500.00, and retries on errors")
    address = (settings.COUNTERFOIL_HOME / "erp.url").read_text()
    headers = {"Authorization": f"Bearer {settings.ERP_TOKEN}"}
    with httpx.Client(headers=headers, timeout=DEADLINE_SECONDS, trust_env=False) as client:
        for _ in range(3):
            stage.unguarded_attempts += 1
            try:
                reply = client.post(f"{address}/captures", json=payments.CAPTURE)
            except httpx.TransportError:
                stage.note("script", "loses the reply, and takes that for a failure")
            else:
                stage.see("script", "sends it again, and sees success", reply.status_code, 201)
                break


@scenario("quota:unsafe-revocation", "Counter-example: a check outside the commit", effects=1)
def unsafe_revocation(stage: Stage) -> None:
    plan, _ = quotas.approve_three(stage)
    rival = stage.elsewhere(_check_then_act, plan.id, stop_at=Point("before", "unchecked"))
    rival.stopped()
    stage.note("process 2", "finds a live approval, and is about to open its commit")
    quotas.revoke(stage)
    rival.resume()
    stage.unguarded_attempts += 1
    stage.see("process 2", "does not look again", rival.result(), "applied")


@scenario("quota:unsafe-blanket-approval", "Counter-example: approval as a flag", effects=1)
def unsafe_blanket_approval(stage: Stage) -> None:
    request: dict[str, Any] = {"arguments": dict(quotas.THREE), "approved": False}
    stage.note("agent", "asks a plain script to move 3 units")
    request["approved"] = True
    stage.note("approver", "reads 3, and sets the request's flag")
    request["arguments"]["amount"] = 4
    stage.note("agent", "changes the amount to 4")
    before = quotas.quotas()[1]
    if request["approved"]:
        stage.unguarded_attempts += 1
        with seam.commit("unchecked"):
            transfer(**request["arguments"], expected={"resource:pool": 1, "resource:research": 1})
    stage.see("script", "sees the flag, and moves", quotas.quotas()[1] - before, 4)


def _check_then_act(plan_id: str) -> str:
    plan = Plan.objects.get(id=plan_id).document
    if not Approval.objects.filter(plan_id=plan_id, revoked_at=None).exists():
        return "refused"
    with seam.commit("unchecked"):
        return str(transfer(**plan.arguments, expected=plan.expected)["outcome"])
