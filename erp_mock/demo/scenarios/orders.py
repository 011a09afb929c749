"""Purchase orders: authority that changes, and a provider with keys, a lookup and a fence."""

from approvals.administration import agents
from approvals.lifecycle import admit, revisions
from effects import events
from effects.models import Operation
from erp_mock import deliveries, faults, suppliers
from erp_mock.demo import seed
from erp_mock.demo.scenarios.stage import Stage, scenario
from erp_mock.models import Delivery, Fault, PurchaseOrder, Receipt

SMALL = {"supplier_id": "SUP-42", "amount_minor": 120_000, "currency": "EUR"}
LARGE = {**SMALL, "amount_minor": 1_250_000}
OTHER_POLICY = seed.POLICY.replace("up_to_minor = 500_000", "up_to_minor = 100_000")


@scenario("order:happy", "An order under the limit", effects=1)
def happy(stage: Stage) -> None:
    plan = stage.propose("order-1", "purchase_order", SMALL, "approved")
    admitted = admit.admit(plan.id)
    stage.see("gateway", "writes a permit under the rule", stage.plan.permit.rule, "Small orders")
    on_disk = stage.elsewhere(_knowledge, plan.id).result()
    stage.see("ledger", "shows another process, before the send", on_disk, "UNRESOLVED")
    stage.see("ERP", "has received requests so far", Delivery.objects.count(), 0)
    admitted.send()
    stage.see("ERP", "gets the order, and gives a receipt", Receipt.objects.get().status, "applied")
    stage.see("ledger", "holds the order number", _order_number(stage), "PO-000001")
    stage.see_knowledge("KNOWN_APPLIED")


@scenario("order:approval-replay", "Approved, and then the policy changes", effects=1)
def approval_replay(stage: Stage) -> None:
    stage.propose("order-1", "purchase_order", LARGE)
    approval = stage.approve()
    revision = revisions.activate(OTHER_POLICY, author="admin")
    stage.see("admin", "activates a stricter policy, as revision", revision.number, 2)
    stage.work("judges the plan afresh, and sends it", "applied")
    permit = stage.plan.permit
    stage.see("permit", "rests on the same approval", permit.approval_ids == [approval.id], True)
    stage.see("permit", "pins policy revision", permit.revision_id, 2)


@scenario("order:stale-state", "The supplier changes, and changes back", effects=0)
def stale_state(stage: Stage) -> None:
    plan = stage.propose("order-1", "purchase_order", LARGE)
    stage.see("plan", "expects supplier revision", plan.document.expected["supplier:SUP-42"], 1)
    stage.approve()
    blocked = suppliers.change("SUP-42", blocked=True)
    stage.see("ERP", "blocks the supplier, at revision", blocked.revision, 2)
    eligible = suppliers.change("SUP-42", blocked=False)
    stage.see("ERP", "makes it eligible again, at revision", eligible.revision, 3)
    stage.work("sends the order", "not_applied")
    receipt = Receipt.objects.get()
    stage.see("ERP", "gave a receipt", (receipt.status, receipt.reason), ("not_applied", "stale"))
    stage.see_knowledge("KNOWN_NOT_APPLIED")


@scenario("order:lost-response", "The ERP commits, and its reply is lost", effects=1)
def lost_response(stage: Stage) -> None:
    _send_into(stage, Fault.AFTER_COMMIT_BEFORE_ACK, "sends it; the ERP commits and hangs up")
    stage.see_knowledge("UNRESOLVED")
    stage.work("looks the key up", "applied")
    stage.see_settled_by("probe")
    stage.see_attempts(1)


@scenario("order:policy-aba", "A send is lost; policy goes from A to B and back", effects=0)
def policy_aba(stage: Stage) -> None:
    _send_into(stage, Fault.BEFORE_COMMIT, "sends it; the request is lost before it runs")
    revisions.activate(OTHER_POLICY, author="admin")
    again = revisions.activate(seed.POLICY, author="admin")
    same = again.digest == stage.plan.permit.revision.digest
    stage.see("admin", "activates another policy, then the first one's very text", same, True)
    _settle_without_authority(stage)


@scenario("order:delegation-replaced", "A send is lost; the delegation is granted anew", effects=0)
def delegation_replaced(stage: Stage) -> None:
    _send_into(stage, Fault.BEFORE_COMMIT, "sends it; the request is lost before it runs")
    agents.revoke_delegation(seed.AGENT, actor=seed.SUBJECT)
    agents.delegate(seed.AGENT, agents.Grant(), actor=seed.SUBJECT)
    stage.note("buyer", "revokes the agent's delegation, and grants an equal one")
    _settle_without_authority(stage)


@scenario("order:late-commit", "The first request lands after a resend", effects=1)
def late_commit(stage: Stage) -> None:
    _send_into(stage, Fault.LATE_COMMIT, "sends it; the request is held up on the way")
    stage.see("ERP", "holds orders so far", PurchaseOrder.objects.count(), 0)
    stage.work("finds nothing, and resends under the same key", "applied")
    stage.see("ERP", "at last runs requests that were held up", deliveries.release(), 1)
    stage.see("ERP", "has received requests", Delivery.objects.count(), 2)
    stage.see_attempts(2)


def _send_into(stage: Stage, fault: Fault, what: str) -> None:
    stage.propose("order-1", "purchase_order", SMALL, "approved")
    faults.arm(fault, hold=fault == Fault.LATE_COMMIT)
    stage.work(what, "unknown")


def _settle_without_authority(stage: Stage) -> None:
    stage.work("finds nothing, and has the ERP refuse the key for good", "not_applied")
    refused = events.history(stage.plan.stream).filter(type="authority_refused").exists()
    stage.see("gateway", "refused a resend under the old permit", refused, True)
    stage.see_settled_by("fence")
    stage.see_attempts(1)
    stage.see("ERP", "has received requests", Delivery.objects.count(), 1)


def _knowledge(operation_id: str) -> str:
    return Operation.objects.get(id=operation_id).knowledge


def _order_number(stage: Stage) -> str:
    return str(stage.operation.output_value["order_number"])
