"""Append-only history: ordered streams in which each event holds the hash of the one before.

An event's body is the canonical text of
`{"actor", "at", "data", "previous", "sequence", "stream", "type"}`, and its digest is the
SHA-256 of that text. The first event of a stream has sequence 1 and no `previous`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import NamedTuple

from django.db.models import QuerySet

from effects import canonical, seam, sql
from effects.models import Event

OPERATION_PREFIX = "operation:"


class LedgerEvent(StrEnum):
    """The types of the ledger's events. Each is stored as its name in lower case."""

    # An operation took the status of this name.
    PREPARED = auto()
    DISPATCHED = auto()
    OUTCOME_UNKNOWN = auto()
    RECONCILING = auto()
    QUARANTINED = auto()
    CONFIRMED = auto()
    REJECTED = auto()
    # Something else happened to an operation.
    ASKING = auto()
    PROBED = auto()
    FENCED = auto()
    WAITING = auto()
    LATE_OUTCOME = auto()
    SENDER_DEAD = auto()
    AUTHORITY_REFUSED = auto()
    CHECK_REQUESTED = auto()
    RETRY_AUTHORISED = auto()
    INCIDENT_RAISED = auto()
    INCIDENT_ACKNOWLEDGED = auto()
    MAY_HAVE_BEEN_SENT = auto()
    ARGUMENTS_SUPPLIED = auto()
    IMPORTED = auto()
    IMPORTED_EVENT = auto()
    # Something happened to the whole ledger.
    PAUSED = auto()
    RESUMED = auto()
    REST_ENDED = auto()
    RESTORED = auto()
    # An operator decided on several operations at the desk. Each batch has a stream of its own.
    BATCH_STARTED = auto()
    BATCH_RESULTS = auto()


class Draft(NamedTuple):
    stream: str
    type: str
    at: datetime
    actor: str | None
    data: Mapping[str, object]


class _Row(NamedTuple):
    stream: str
    sequence: int
    type: str
    at: datetime
    body: str
    digest: str


_gathered: ContextVar[list[Draft] | None] = ContextVar("gathered_events", default=None)


def stream_of(operation_id: str) -> str:
    return OPERATION_PREFIX + operation_id


def history(stream: str) -> QuerySet[Event]:
    return Event.objects.filter(stream=stream).order_by("sequence")


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def append(
    stream: str, event_type: str, at: datetime, /, *, actor: str | None = None, **data: object
) -> None:
    """Add one event, in the commit that makes the change which it records."""
    seam.lock([stream])
    append_all([Draft(stream, event_type, at, actor, data)])


def append_all(drafts: Sequence[Draft]) -> None:
    """Add events to streams whose locks the caller holds."""
    if (gathered := _gathered.get()) is not None:
        gathered += drafts
        return
    heads = _heads(list({draft.stream for draft in drafts}))
    events = []
    for stream, event_type, at, actor, data in drafts:
        sequence, previous = heads[stream]
        sequence += 1
        body = canonical.encode_trusted(
            {
                "actor": actor,
                "at": timestamp(at),
                "data": {key: _plain(value) for key, value in data.items()},
                "previous": previous,
                "sequence": sequence,
                "stream": stream,
                "type": str(event_type),
            }
        )
        digest = canonical.digest(body)
        heads[stream] = (sequence, digest)
        events.append(_Row(stream, sequence, str(event_type), at, body, digest))
    sql.insert(Event, events)


@contextmanager
def written_together() -> Iterator[None]:
    """Write the block's events when it ends, in two statements. Until then nothing can read them.

    Use it inside a commit, around code that rolls back no savepoint in which it added an event.
    """
    drafts: list[Draft] = []
    token = _gathered.set(drafts)
    try:
        yield
    finally:
        _gathered.reset(token)
    append_all(drafts)


def _plain(value: object) -> object:
    return timestamp(value) if isinstance(value, datetime) else value


def _heads(streams: list[str]) -> dict[str, tuple[int, str | None]]:
    # One index lookup for each stream, however long it is. A join might be planned as a scan.
    head = "FROM effects_event WHERE stream = wanted.name ORDER BY sequence DESC LIMIT 1"
    found = sql.query_in(
        "WITH wanted (name) AS (VALUES {keys}) "
        f"SELECT name, (SELECT sequence {head}), (SELECT digest {head}) FROM wanted",
        streams,
    )
    return {stream: (sequence or 0, digest) for stream, sequence, digest in found}
