"""Turns what an operator ticked on the desk into operations, and signs the list that they saw."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from django.core import signing
from django.http import QueryDict

from effects import canonical, events, seam
from effects.desk import backlog, batches, groups
from effects.errors import InvalidInput
from effects.ledger.resolutions import Verdict
from effects.models import Event, Operation

# Every one of them is listed on one page before the decision.
MAX_OPERATIONS = 2000
_SALT = "effects.desk.selections"


@dataclass(frozen=True)
class Shown:
    """What a preview showed. A form carries it back, so a decision covers exactly that."""

    batch_id: str
    verdict: Verdict
    selection: dict[str, int]

    @classmethod
    def new(cls, verdict: Verdict, operations: Sequence[Operation]) -> "Shown":
        selection = {each.id: each.attempt_count for each in operations}
        return cls(secrets.token_hex(12), verdict, selection)

    @classmethod
    def from_signed(cls, text: str) -> "Shown":
        try:
            batch_id, verdict, selection = signing.loads(text, salt=_SALT)
        except signing.BadSignature as error:
            raise InvalidInput("This form is out of date. Select the operations again.") from error
        return cls(batch_id, Verdict(verdict), selection)

    def signed(self) -> str:
        contents = [self.batch_id, self.verdict, self.selection]
        return signing.dumps(contents, salt=_SALT, compress=True)


def numbers_of(operation_ids: Sequence[str]) -> dict[str, int]:
    """Number operations by their first events. A page of IDs may be too long for a URL."""
    firsts = Event.objects.filter(sequence=1, stream__in=map(events.stream_of, operation_ids))
    return {
        stream.removeprefix(events.OPERATION_PREFIX): number
        for stream, number in firsts.values_list("stream", "id")
    }


def from_query(query: QueryDict) -> list[str]:
    """Return the IDs that a URL selects: a whole list, what a batch left in doubt, or some rows."""
    if "all" in query:
        listed = groups.matching(groups.doubts(seam.now()), query.get("action"), query.get("cause"))
        return [each.id for each in listed]
    if "batch" in query:
        return left_in_doubt(batches.read(canonical.storable(query.get("batch", ""))))
    numbers = [each for each in query.getlist("row") if re.fullmatch("[0-9]{1,18}", each)]
    firsts = Event.objects.filter(id__in=numbers, stream__startswith=events.OPERATION_PREFIX)
    streams = firsts.values_list("stream", flat=True)
    ids = [each.removeprefix(events.OPERATION_PREFIX) for each in streams]
    recorded = Operation.objects.filter(id__in=ids).order_by("uncertain_since", "id")
    return list(recorded.values_list("id", flat=True))


def left_in_doubt(batch: batches.Batch) -> list[str]:
    in_doubt = backlog.in_doubt(seam.now()).values_list("id", flat=True)
    return [each for each in in_doubt if each in batch.selection]
