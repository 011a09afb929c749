"""The statuses of a plan, and the legal moves between them."""

from collections.abc import Mapping
from enum import StrEnum


class Status(StrEnum):
    AWAITING_APPROVAL = "awaiting_approval"
    APPROVED = "approved"
    IN_PROGRESS = "in_progress"
    UNKNOWN = "unknown"
    QUARANTINED = "quarantined"
    APPLIED = "applied"
    NOT_APPLIED = "not_applied"
    DENIED = "denied"
    DECLINED = "declined"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"
    SUPERSEDED = "superseded"


class Outcome(StrEnum):
    """The final statuses that a sequence has beside those of a plan."""

    UNDONE = "undone"
    PARTLY_APPLIED = "partly_applied"


#: Why a plan that was open in a restored backup waits for a person.
RESTORED = "restored"
#: Not yet admitted, and not ended.
OPEN = (Status.AWAITING_APPROVAL, Status.APPROVED)
IN_DOUBT = (Status.UNKNOWN, Status.QUARANTINED)
UNSETTLED = (Status.IN_PROGRESS, *IN_DOUBT)
ADMITTED = (*UNSETTLED, Status.APPLIED, Status.NOT_APPLIED)
#: What counts against a cap: the money may have been spent.
SPENDING = (Status.APPROVED, *UNSETTLED, Status.APPLIED)
#: What holds a business key.
LIVE = (Status.AWAITING_APPROVAL, *SPENDING)
FINAL = tuple(status for status in Status if status not in (*OPEN, *UNSETTLED))

_NEVER_SENT = (Status.DENIED, Status.EXPIRED, Status.WITHDRAWN)
MOVES: Mapping[str, tuple[Status, ...]] = {
    Status.AWAITING_APPROVAL: (*OPEN, *_NEVER_SENT, Status.DECLINED, Status.SUPERSEDED),
    Status.APPROVED: (*OPEN, *_NEVER_SENT, Status.DECLINED, Status.IN_PROGRESS),
    **dict.fromkeys(UNSETTLED, ADMITTED),
    **dict.fromkeys(FINAL, ()),
}
