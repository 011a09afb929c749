"""Send the plans that were open in a restored backup back for approval. Any may have run."""

from dataclasses import dataclass
from datetime import datetime

from approvals.authority import locks
from approvals.event_types import GatewayEvent
from approvals.lifecycle import admit, review, transitions
from approvals.models import Permit, Plan
from approvals.statuses import OPEN, RESTORED
from effects import interface, registry, seam
from effects.errors import Refused
from effects.models import Operation

WARNING = (
    "It was open in a backup that has been restored. Since that backup it may have been sent, "
    "withdrawn, declined or amended, or an approval may have been taken back. Find out before you "
    "approve."
)


@dataclass(frozen=True)
class Restored:
    operations: int
    plans: int


def resume(
    taken_at: datetime, *, senders_stopped: bool, doubt_seconds: int, actor: str
) -> Restored:
    """Put the backup's unfinished work in doubt. It is one commit, so none can be missed."""
    with seam.commit("restore"):
        locks.to_change_policy_or_people()
        _refuse_other_keys()
        gap = interface.Gap(taken_at, senders_stopped)
        operations = interface.record_restore(gap, doubt_seconds=doubt_seconds, actor=actor)
        plans = list(Plan.objects.filter(status__in=OPEN).order_by("created_at"))
        for plan in plans:
            _ask_again(plan, actor)
    return Restored(operations, len(plans))


def _refuse_other_keys() -> None:
    latest = Permit.objects.order_by("-created_at").values("plan_id")[:1]
    for operation in Operation.objects.filter(id__in=latest):
        if operation.provider_key != admit.provider_key(operation.id):
            raise Refused(
                "conflict",
                "This is not the installation ID that the ledger was written with, so providers "
                "would not recognise its keys. Set COUNTERFOIL_INSTALLATION_ID to the old one.",
            )


def _ask_again(plan: Plan, actor: str) -> None:
    with transitions.lock("ask_again", plan) as locked:
        plan = locked.plan
        if not plan.open:
            return
        locked.note(GatewayEvent.RESTORED, actor, detail=WARNING)
        for approval in plan.approvals.filter(revoked_at=None):
            plan.approvals.filter(id=approval.id).update(revoked_at=locked.now)
            locked.note(GatewayEvent.APPROVAL_REVOKED, actor, approval=approval.id)
        earlier = plan.escalation_detail.removeprefix(WARNING).strip()
        plan.escalation, plan.escalation_detail = RESTORED, f"{WARNING} {earlier}".strip()
        review.run(locked)

        known = registry.find(plan.action, plan.version)
        if not (known and known.contract.local):
            # If it expires or is declined now, nothing will ever ask the provider about it.
            detail = (
                "It was open in the restored backup, and may have been sent since. Unless it is "
                f"approved again, look at the provider for key {admit.provider_key(plan.id)}."
            )
            interface.raise_incident(plan.id, "open_at_restore", detail)
