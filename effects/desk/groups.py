"""Groups the operations in doubt by action and by the cause of the doubt."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db.models.functions import Left

from effects.desk import backlog
from effects.models import Attempt

#: Reasons for holding an operation that are also the cause of the doubt.
_REASONS = {
    "postcondition_failed": "The result fails its checks",
    "reports_failure": "The reply reported a failure",
    "bytes_changed": "The stored arguments have changed",
    "contract_not_registered": "No worker has its version",
    "imported": "In doubt when imported",
    "restored": "Restored from a backup",
    "pending": "Accepted and not finished",
}
_LABELS = _REASONS | {
    "timeout": "No reply in time",
    "lease_lost": "The sender went silent",
    "NoAnswer": "No usable reply came",
    "other": "Another cause",
}
# An error names its kind at its start. The rest differs from one operation to the next.
ERROR_START_CHARACTERS = 80


class Doubt(NamedTuple):
    """An operation in doubt."""

    id: str
    action: str
    status: str
    attempt_count: int
    guard: str | None
    since: datetime
    cause: str


@dataclass(frozen=True)
class Group:
    action: str
    cause: str
    doubts: Sequence[Doubt]

    @property
    def label(self) -> str:
        return label(self.cause)


def doubts(now: datetime) -> list[Doubt]:
    """List what is in doubt, oldest first."""
    fields = ("id", "contract_name", "status", "attempt_count", "guard", "since")
    rows = list(backlog.in_doubt(now).values_list(*fields, "reason", "flawed"))
    causes = _causes_of_attempts([row[0] for row in rows])
    found = []
    for *row, reason, flawed in rows:
        cause = "postcondition_failed" if flawed else causes.get(row[0], "other")
        found.append(Doubt._make([*row, reason if reason in _REASONS else cause]))
    return found


def matching(
    found: Iterable[Doubt],
    action: str | None = None,
    cause: str | None = None,
    statuses: Collection[str] | None = None,
) -> list[Doubt]:
    return [
        each
        for each in found
        if action in (None, each.action)
        and cause in (None, each.cause)
        and (statuses is None or each.status in statuses)
    ]


def of(found: Iterable[Doubt]) -> list[Group]:
    """Group by action and cause, the largest group first."""
    members = defaultdict(list)
    for each in found:
        members[each.action, each.cause].append(each)
    listed = [Group(action, cause, each) for (action, cause), each in members.items()]
    return sorted(listed, key=lambda group: -len(group.doubts))


def label(cause: str) -> str:
    """Describe a cause. One that is an exception's name stays as it is."""
    parts = (re.sub(r"^status_", "The provider answered ", part) for part in cause.split("+"))
    return " + ".join(_LABELS.get(part, part) for part in parts)


def _causes_of_attempts(operation_ids: Sequence[str]) -> dict[str, str]:
    """Name every cause among each operation's attempts in doubt, joined by `+`.

    The last attempt alone would mislead: a 429 says nothing about the timeout before it.
    """
    causes = defaultdict(set)
    for some in backlog.chunks(operation_ids):
        attempts = Attempt.objects.filter(operation_id__in=some, absent=False)
        errors = attempts.values_list("operation_id", Left("error", ERROR_START_CHARACTERS))
        for operation_id, error in errors.distinct():
            causes[operation_id].add(_cause_of(error))
    return {operation_id: "+".join(sorted(each)) for operation_id, each in causes.items()}


def _cause_of(error: str | None) -> str:
    if error is None or error.startswith("The sender "):
        return "lease_lost"
    if status := re.search(r"\banswered (-?\d+)", error):
        return f"status_{status[1]}"
    if re.search(r"Timeout|timed out|No \w+ within|it took over", error):
        return "timeout"
    exception = re.match(r"([A-Za-z]\w*)(?::|$)", error)
    return exception[1] if exception else "other"
