"""`quota_transfer`: a local effect. Its approval, its writes and its receipt are one commit."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, ValidationInfo, field_validator

import approvals
from approvals import PlanDocument
from effects import EffectRejected, InvalidInput
from erp_mock.demo.actions.fields import Identifier
from erp_mock.demo.models import Resource

MAX_QUOTA = 2**63 - 1


@approvals.register
class QuotaTransfer(approvals.Action):
    name = "quota_transfer"
    title = "Quota transfer"
    description = "Move units of quota from one resource to another."
    local = True

    class Arguments(approvals.Arguments):
        src: Identifier = Field(
            title="From", description="The resource that gives up quota, such as pool."
        )
        dst: Identifier = Field(
            title="To", description="The resource that receives it, such as research."
        )
        amount: int = Field(title="Units", description="How many to move.", ge=1, le=MAX_QUOTA)

        @field_validator("dst")
        @classmethod
        def differs_from_source(cls, dst: str, others: ValidationInfo) -> str:
            if dst == others.data.get("src"):
                raise ValueError("must be another resource than src")
            return dst

    def read(self, arguments: Mapping[str, Any]) -> approvals.Reading:
        found = Resource.objects.in_bulk([arguments["src"], arguments["dst"]])
        for end in ("src", "dst"):
            if arguments[end] not in found:
                raise InvalidInput(f"There is no resource {arguments[end]}.", f"arguments.{end}")
        return approvals.Reading(
            expected={f"resource:{each.id}": each.revision for each in found.values()},
            facts={
                "source_quota": found[arguments["src"]].quota,
                "destination_quota": found[arguments["dst"]].quota,
            },
        )

    def describe(self, plan: PlanDocument) -> str:
        units = "unit" if plan.arguments["amount"] == 1 else "units"
        return "Move {amount:,} {} of quota from {src} to {dst}".format(units, **plan.arguments)

    def send(self, plan: PlanDocument, idempotency_key: str) -> dict[str, Any]:
        return transfer(expected=plan.expected, **plan.arguments)


def transfer(src: str, dst: str, amount: int, expected: Mapping[str, int]) -> dict[str, Any]:
    """Move quota in the open transaction, or raise the first refusal that applies."""
    # Locked in the order of their IDs, so that opposite transfers cannot deadlock.
    found = Resource.objects.select_for_update().order_by("id").in_bulk([src, dst])
    for name in (src, dst):
        if name not in found:
            raise _refusal("missing_resource", f"There is no resource {name}.")
    source, destination = found[src], found[dst]
    for each in (source, destination):
        if each.revision != (revision := expected.get(f"resource:{each.id}")):
            detail = f"Resource {each.id} is at revision {each.revision}, not {revision}."
            raise _refusal("stale", f"{detail} Its quota is now {each.quota:,}.")
    if source.quota < amount:
        raise _refusal("insufficient", f"{src} holds {source.quota:,}, less than {amount:,}.")
    if destination.quota > MAX_QUOTA - amount:
        raise _refusal("overflow", f"{dst} cannot hold more than {MAX_QUOTA:,}.")

    for each, change in [(source, -amount), (destination, amount)]:
        each.quota += change
        each.revision += 1
        each.save(update_fields=["quota", "revision"])
    return {
        "outcome": "applied",
        "source_quota": source.quota,
        "destination_quota": destination.quota,
    }


def _refusal(reason: str, detail: str) -> EffectRejected:
    return EffectRejected(detail, receipt=True, reason=reason)
