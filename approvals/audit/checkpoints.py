"""Making checkpoints: signed lists of the last event of each stream that has grown.

Each checkpoint holds the digest of the one before, so the latest covers all history up to it,
while its cost depends only on what is new.
"""

import logging
import time
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from django.db import connection
from django.db.models import Max

from approvals import conf, signing_key
from approvals.models import Checkpoint, Head
from approvals.notifications import outbox
from effects import canonical, events, seam, sql
from effects.interface import Job, Search
from effects.models import Event

PURPOSE = "checkpoint"
# Keeps the commit short on SQLite, where it holds the write lock.
EVENTS_PER_CHECKPOINT = 5000
# An ordinary commit takes milliseconds. One that outlasts this is left to the next checkpoint.
WRITER_WAIT_SECONDS = 5.0
LANE = "(checkpoint)"

logger = logging.getLogger(__name__)


def latest() -> Checkpoint | None:
    return Checkpoint.objects.order_by("-number").first()


def make() -> list[Checkpoint]:
    """Sign all new events. That takes one checkpoint, several after a long gap, or none."""
    key = signing_key.public_key()
    last_id = Event.objects.aggregate(Max("id"))["id__max"] or 0
    complete = _wait_for_writers()
    made: list[Checkpoint] = []
    reached = 0
    while True:
        with seam.commit("checkpoint"):
            seam.lock([LANE])  # Only makers of checkpoints ever take it.
            last = latest()
            through = last.through if last else 0
            new = Event.objects.filter(id__gt=max(through, reached), id__lte=last_id)
            rows = new.order_by("id").values_list("id", "stream", "sequence", "digest")
            found = list(rows[:EVENTS_PER_CHECKPOINT])
            if not found:
                return made
            reached = found[-1][0]
            heads = {stream: (stream, sequence, digest) for _, stream, sequence, digest in found}
            made.append(_sign(last, list(heads.values()), reached if complete else through, key))


def due(search: Search) -> Iterator[Job]:
    if _is_due(search.now):
        yield Job(LANE, LANE, _make_if_due)


def leaf(stream: str, sequence: int, digest: str) -> str:
    """Hash a head. A partial bundle gives this in place of a head that it withholds."""
    return canonical.digest(canonical.encode_trusted([stream, sequence, digest]))


def root(leaves: Iterable[str]) -> str:
    return canonical.digest(canonical.encode_trusted(sorted(leaves)))


def _sign(
    last: Checkpoint | None, heads: list[tuple[str, int, str]], through: int, key: str
) -> Checkpoint:
    now, number = seam.now(), last.number + 1 if last else 1
    if last and key not in last.statement:
        logger.warning(
            "%s was signed with another key. Do all hosts share %s?", last, signing_key.SETTING
        )
    statement = canonical.encode(
        {
            "at": events.timestamp(now),
            "heads": root(leaf(*head) for head in heads),
            "key": key,
            "number": number,
            "previous": last and canonical.digest(last.statement),
            "through": through,
        }
    )
    checkpoint = Checkpoint.objects.create(
        number=number,
        created_at=now,
        through=through,
        statement=statement,
        signature=signing_key.sign(PURPOSE, statement),
    )
    rows = [
        Head(checkpoint_id=number, stream=stream, sequence=sequence, digest=digest)
        for stream, sequence, digest in heads
    ]
    sql.insert(Head, rows)
    outbox.queue_webhook("audit.checkpoint", checkpoint.signed)
    return checkpoint


def _is_due(now: datetime) -> bool:
    seconds = conf.settings.CHECKPOINT_SECONDS
    if not (seconds and signing_key.available()):
        return False
    cutoff, last = now - timedelta(seconds=seconds), latest()
    if last and last.created_at > cutoff:
        return False
    unsigned = Event.objects.filter(id__gt=last.through if last else 0).order_by("id")
    oldest = unsigned.values_list("at", flat=True).first()
    return oldest is not None and oldest <= cutoff


def _make_if_due() -> None:
    if _is_due(seam.now()):  # Another worker may have come first.
        make()


def _wait_for_writers() -> bool:
    """Wait for the commits that are writing events now, and return whether they all ended in time.

    They never wait for us. On PostgreSQL an ID is allocated before its commit, so a low one can
    appear after a high one. Its transaction holds a lock on the table from before the allocation
    until it ends. Once the present holders have ended, no ID below one that we saw can appear.
    """
    if connection.vendor != "postgresql":
        return True
    deadline = time.monotonic() + WRITER_WAIT_SECONDS
    writers = _writers()
    while writers and time.monotonic() < deadline:
        time.sleep(0.01)
        writers &= _writers()
    return not writers


def _writers() -> set[tuple[str]]:
    return set(
        sql.query(
            "SELECT virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock' "
            "AND relation = 'effects_event'::regclass AND pid IS DISTINCT FROM pg_backend_pid() "
            "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        )
    )
