"""Says whether a call may start now, as far as a pause, a rest and a Retry-After are concerned."""

from dataclasses import dataclass
from datetime import datetime

from effects import seam
from effects.ledger import holdups, rests
from effects.ledger.transaction import LockedOperation
from effects.models import Rest
from effects.registry import Registration


@dataclass(frozen=True)
class Gate:
    """The state of one contract's sending, read once for each commit."""

    registration: Registration
    lease_seconds: float
    may_call: bool  # False if this process has no turn, or is stopping.
    stuck: bool  # Too many of this process's calls have outlived their timeout to start another.
    paused: bool
    rest: Rest | None

    @classmethod
    def read(
        cls, registration: Registration, lease_seconds: float, *, may_call: bool, stuck: bool
    ) -> "Gate":
        paused, rest = holdups.read(registration.contract.name, registration.destination)
        paused = paused and registration.pausable
        return cls(registration, lease_seconds, may_call, stuck, paused, rest)

    @property
    def call_seconds(self) -> float:
        return self.registration.handler_timeout_seconds or self.lease_seconds

    def is_shut_to_new(self) -> bool:
        """Whether it is no use to look for operations that are not yet recorded."""
        if self.paused or self.stuck:
            return True
        if self.rest is None:
            return False
        now = seam.now()
        return now < rests.next_trial(self.rest, None, now, safe=False)

    def opens_for_new(self, operation_id: str, now: datetime) -> bool:
        """Whether an operation that is not yet recorded may be sent. It may become the trial."""
        return self._opens(operation_id, now, safe=False)

    def opens_for(self, locked: LockedOperation) -> bool:
        """Whether the operation's next call may start. It may become the trial."""
        if self.is_too_early(locked):
            return False
        # No rest postpones the settle deadline, nor the last probe and fence that come with it.
        return locked.overdue or self._opens(
            locked.operation.id, locked.now, safe=self._is_safe(locked)
        )

    def opens_at(self, locked: LockedOperation) -> datetime:
        """Return the earliest time at which `opens_for` could be true."""
        times = [locked.now + self.stuck * rests.LONGEST_SAFE_WAIT, locked.operation.not_before]
        if self.rest:
            operation_id, safe = locked.operation.id, self._is_safe(locked)
            times.append(rests.next_trial(self.rest, operation_id, locked.now, safe=safe))
        return max(time for time in times if time)

    def is_too_early(self, locked: LockedOperation) -> bool:
        """Whether no call may be made yet, not even the last ones at the settle deadline."""
        times = (locked.operation.not_before, self.rest.not_before if self.rest else None)
        return self.stuck or any(time and locked.now < time for time in times)

    def _opens(self, operation_id: str, now: datetime, *, safe: bool) -> bool:
        if self.rest is None:
            return True
        seconds = self.call_seconds * (2 if self.registration.precheck else 1)
        return now >= rests.next_trial(
            self.rest, operation_id, now, safe=safe
        ) and rests.take_trial(self.rest.destination, operation_id, now, seconds, safe=safe)

    def _is_safe(self, locked: LockedOperation) -> bool:
        return bool(locked.in_doubt or (locked.attempts and self.rest and self.rest.harmless))
