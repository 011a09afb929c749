"""Taking up a ledger that was restored from a backup: paused, and with its open work in doubt."""

from effects import events, registry, seam
from effects.contracts import FINAL
from effects.errors import InvalidInput
from effects.ledger import claims, forgotten, pauses
from effects.ledger.book import opened
from effects.models import Operation


def record(gap: forgotten.Gap, *, doubt_seconds: int, actor: str) -> int:
    """Returns how many operations are now in doubt."""
    taken_at = events.timestamp(gap.since)
    with seam.commit("restore"):
        pauses.pause(actor=actor, reason=f"Restored from a backup taken at {taken_at}.")
        unfinished = Operation.objects.exclude(status__in=FINAL).values_list("id", flat=True)
        with opened("doubt", dict.fromkeys(unfinished)) as book:
            if gap.since > book.now:
                raise InvalidInput(f"The backup's time, {taken_at}, is in the future.")
            events.append(
                forgotten.STREAM,
                "restored",
                book.now,
                actor=actor,
                backup_taken_at=gap.since,
                sender_stopped=gap.senders_stopped,
                doubt_seconds=doubt_seconds,
                pause_sequence=events.history(pauses.STREAM).count(),
            )
            count = 0
            for entry in book.entries.values():
                operation = entry.operation
                known = registry.find(operation.contract_name, operation.contract_version)
                if not (operation.final or (known and known.contract.local)):
                    claims.end_lost_lease(entry)
                    forgotten.doubt(entry, gap, known.contract if known else None)
                    count += 1
    return count
