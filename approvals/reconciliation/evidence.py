"""Settle an operation in doubt by a listed record that can only be its own."""

import json
from collections.abc import Iterable
from contextlib import suppress

from django.core.serializers.json import DjangoJSONEncoder

from approvals import actions
from approvals.actions import Action
from approvals.lifecycle import transitions
from approvals.models import Run
from approvals.reconciliation import ledger, storing, values
from approvals.records import Record
from effects import interface, seam
from effects.contracts import OutcomeProbeResult, ProbeStatus
from effects.errors import Refused


class LateEvidence:
    def __init__(self, run: Run, action: Action) -> None:
        self.run, self.action = run, action
        in_doubt = interface.in_doubt(seam.now()).filter(contract_name=action.name)
        rows = in_doubt.values_list("id", "contract_version", "provider_key", "guard")
        self.by_key = {
            key: operation_id
            for operation_id, version, provider_key, guard in rows
            if provider_key and guard == actions.PERMIT_GUARD
            for key in ledger.keys_as_listed(action.name, version, provider_key)
        }

    def weigh(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.applied and (operation_id := self.by_key.get(record.key or "")):
                self._weigh(record, operation_id)

    def _weigh(self, record: Record, operation_id: str) -> None:
        plan, row = transitions.find(operation_id), storing.row_of(record, self.run)
        states_money = (row.amount_minor, row.currency) == (plan.amount_minor, plan.currency)
        if plan.amount_minor and not states_money:
            return
        if values.differences(self.action, row, plan, by_name=True):
            return
        try:
            item = json.loads(json.dumps(record.item, cls=DjangoJSONEncoder))
        except (TypeError, ValueError):  # It could not be kept as the result. A person decides.
            return
        listed = OutcomeProbeResult(
            ProbeStatus.COMMITTED,
            item,
            provider_operation_id=record.id,
            evidence={"reconciliation_run": self.run.pk},
        )
        with suppress(Refused):  # It has been settled meanwhile, or is being sent again.
            interface.weigh_listed(operation_id, listed, actor="Reconciliation")
