"""Raises and acknowledges incidents: anomalies that change no status but need a person."""

import logging
from datetime import datetime

from effects import events, seam
from effects.contracts import check_name
from effects.errors import NotFound, Refused
from effects.events import LedgerEvent
from effects.host import log_context
from effects.ledger import values
from effects.ledger.transaction import LockedOperation
from effects.models import Incident
from effects.text import visible

CONTRADICTION = "contradicting_evidence"

logger = logging.getLogger(__name__)


def raise_on(locked: LockedOperation, kind: str, detail: str) -> None:
    if _create_once(locked.operation.id, kind, detail, locked.now):
        locked.note(LedgerEvent.INCIDENT_RAISED, kind=kind, detail=detail)


def raise_incident(operation_id: str, kind: str, detail: str) -> None:
    """Raise an incident from outside the ledger, perhaps before the operation exists."""
    stream = events.stream_of(operation_id)
    with seam.commit("incident"):
        seam.lock([stream])
        now = seam.now()
        if _create_once(operation_id, kind, detail, now):
            events.append(stream, LedgerEvent.INCIDENT_RAISED, now, kind=kind, detail=detail)


def acknowledge(incident_id: int, *, actor: str, note: str = "") -> Incident:
    check_name(actor, "actor")
    note = values.checked_remark(note, "note")
    if (incident := Incident.objects.filter(id=incident_id).first()) is None:
        raise NotFound(f"There is no incident {incident_id}.")
    stream = events.stream_of(incident.operation_id)
    with seam.commit("acknowledge"):
        seam.lock([stream])
        incident.refresh_from_db()
        if incident.acknowledged_at:
            raise Refused("acknowledged", f"{incident.acknowledged_by} acknowledged it already.")
        incident.acknowledged_at = now = seam.now()
        incident.acknowledged_by, incident.note = actor, note
        incident.save()
        event_type = LedgerEvent.INCIDENT_ACKNOWLEDGED
        events.append(stream, event_type, now, actor=actor, kind=incident.kind, note=note)
    return incident


def _create_once(operation_id: str, kind: str, detail: str, now: datetime) -> bool:
    _, created = Incident.objects.get_or_create(
        operation_id=operation_id, kind=kind, defaults={"detail": detail, "raised_at": now}
    )
    if created:
        with log_context.about(operation_id):
            logger.error("Incident on %s: %s", visible(operation_id), visible(detail))
    return created
