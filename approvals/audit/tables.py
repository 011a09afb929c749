"""The tables and columns that a bundle holds, and their rows as JSON values."""

import json
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import Model, QuerySet

from approvals.history import AGENTS, PEOPLE, POLICY
from approvals.models import (
    Approval,
    Checkpoint,
    Correction,
    Delegation,
    Finding,
    Permit,
    Plan,
    PolicyRevision,
    SignOff,
    StandIn,
)
from approvals.models.reconciliation import STREAM_PREFIX
from effects import events
from effects.errors import InvalidInput
from effects.events import OPERATION_PREFIX
from effects.models import Attempt, Event, Operation

Record = dict[str, Any]
#: How the names of reconciliation's streams begin.
PERIODS, FINDINGS, CORRECTIONS = (
    f"{STREAM_PREFIX}{kind}:" for kind in ("period", "finding", "correction")
)


@dataclass(frozen=True)
class Table:
    model: type[Model]
    owner: str  # The column whose value ends the name of the row's stream, where there is one.
    columns: str

    def rows(self, **conditions: object) -> list[Record]:
        names = list(dict.fromkeys(f"{self.owner} {self.columns}".split()))
        try:
            found = self.model._base_manager.filter(**conditions)
        except ValueError as error:
            raise Unreadable(f"A stream's name cannot be read: {error}") from error
        return json_rows(found.order_by("pk").values(*names))


EVENTS = Table(Event, "stream", "sequence type at body digest")
OPERATION_TABLES = {
    "plans": Table(
        Plan,
        "id",
        "canonical digest agent subject delegation note predecessor amended_by created_at action "
        "version amount_minor currency payee status declined_by rule group quorum expires_at "
        "stage fallback_group private sequence step position role undone",
    ),
    "approvals": Table(
        Approval,
        "plan",
        "id digest person seat reason created_at hold_until expires_at revoked_at consumed_at "
        "signature stage groups why_void",
    ),
    "permits": Table(
        Permit,
        "plan",
        "digest subject delegation revision rule approval_ids created_at expires_at passed",
    ),
    "operations": Table(
        Operation,
        "id",
        "contract_name contract_version provider_key arguments fingerprint guard status "
        "attempt_count output evidence provider_operation_id",
    ),
    "attempts": Table(Attempt, "operation", "number sender started_at outcome absent"),
}
_SIGN_OFFS = Table(
    SignOff,
    "period",
    "period__action period__first_day period__last_day run run__sums digest note actor at",
)
_FINDINGS = Table(
    Finding,
    "id",
    "action kind detail first_day last_day plan record_id amount_minor currency status "
    "closed_by explanation",
)
_CORRECTIONS = Table(Correction, "plan", "id finding outcome reason evidence actor at")
# By how the name of their stream begins.
OWNED_TABLES = {
    OPERATION_PREFIX: OPERATION_TABLES,
    PERIODS: {"sign_offs": _SIGN_OFFS},
    FINDINGS: {"findings": _FINDINGS},
    CORRECTIONS: {"corrections": _CORRECTIONS},
}
_REVISIONS = Table(PolicyRevision, "", "number text digest author created_at")
_DELEGATIONS = Table(
    Delegation,
    "",
    "id agent subject actions limit_minor limit_currency expires_at created_at revoked_at",
)
_STAND_INS = Table(StandIn, "", "id person absent starts_at ends_at cancelled_at")
SHARED_TABLES = {
    POLICY: ("revisions", _REVISIONS),
    AGENTS: ("delegations", _DELEGATIONS),
    PEOPLE: ("stand_ins", _STAND_INS),
}
CHECKPOINTS = Table(Checkpoint, "", "number created_at through statement signature")


class Unreadable(InvalidInput):
    """A stored value is not of its column's type, which only tampering can bring about."""


def json_rows(found: "QuerySet[Any, Any]") -> list[Record]:
    """Fetch rows as JSON values, with usernames in place of user IDs, as events have them."""
    model, people = found.model, get_user_model()
    try:
        rows = list(found)
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise Unreadable(f"A value in {model._meta.db_table} cannot be read: {error}") from error
    columns = [each.name for each in model._meta.concrete_fields if each.related_model is people]
    keys = {row[name] for row in rows for name in columns}
    names = dict(people._base_manager.filter(pk__in=keys).values_list("pk", people.USERNAME_FIELD))
    for row in rows:
        row.update({name: names.get(row[name], row[name]) for name in columns})
    plain: list[Record] = json.loads(json.dumps(rows, default=_text))
    return plain


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return events.timestamp(value)
    return value.isoformat() if isinstance(value, date) else repr(value)
