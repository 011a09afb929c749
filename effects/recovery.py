"""Decides whether to confirm, reject, send, fence, wait or quarantine. `decide` is pure.

`ledger.claims.proceed` carries the decision out, and asks the guard before any send.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from effects.contracts import (
    NEVER_LEFT,
    AttemptOutcome,
    EffectContract,
    ProbeStatus,
    UnknownOutcomePolicy,
)

# Long enough for a commit in flight to land before the first probe, short enough to wait for.
FIRST_WAIT_SECONDS = 2
LONGEST_WAIT_SECONDS = 300
# A quarantined operation waits for a person; an hourly probe costs the provider nothing.
LONGEST_QUARANTINED_WAIT_SECONDS = 3600


class Next(StrEnum):
    CONFIRM = "confirm"
    REJECT = "reject"
    SEND = "send"
    FENCE = "fence"
    WAIT = "wait"
    QUARANTINE = "quarantine"


class Row(StrEnum):
    """Which row of the recovery table in docs/contracts.md decided."""

    COMMITTED = "committed"
    POSTCONDITION_FAILED = "postcondition_failed"
    REFUSED = "refused"
    PROVED_ABSENT = "proved_absent"  # Also before the first send.
    DEADLINE_PASSED = "deadline_passed"
    PENDING = "pending"
    KEY_GUARANTEED = "key_guaranteed"
    FENCE = "fence"
    CANNOT_SETTLE = "cannot_settle"
    LOOK_AGAIN = "look_again"


@dataclass(frozen=True)
class Decision:
    next: Next
    row: Row


@dataclass(frozen=True)
class PastAttempt:
    started_at: datetime
    outcome: AttemptOutcome
    absent: bool = False  # Known not to have committed.


@dataclass(frozen=True)
class Evidence:
    status: ProbeStatus = ProbeStatus.UNKNOWN
    postcondition_holds: bool = True
    senders_had_stopped: bool = False  # All earlier senders, before the probe or fence began.
    from_fence: bool = False


@dataclass(frozen=True, kw_only=True)
class Situation:
    contract: EffectContract
    attempts: tuple[PastAttempt, ...]
    now: datetime
    evidence: Evidence = Evidence()
    attempts_remain: bool = True
    authorised: bool = True
    flawed: bool = False  # A result failed the postcondition, or could not be stored.
    quarantined: bool = False
    paused: bool = False  # Holds back sends only.
    may_call: bool = True  # False holds back fences too, as when the destination has no free turn.
    fenced: bool = False  # The fence has already been called.
    send_seconds: float = 0  # The longest that a resend may take.
    # After a restore, the time to settle runs from when the doubt arose, not from the backup.
    doubted_at: datetime | None = None

    @property
    def in_doubt(self) -> tuple[PastAttempt, ...]:
        return tuple(attempt for attempt in self.attempts if not attempt.absent)

    @property
    def resend_allowed(self) -> bool:
        barred = self.flawed or self.quarantined or self.fenced
        return self.attempts_remain and self.authorised and not barred

    @property
    def deadline(self) -> datetime | None:
        if not self.in_doubt:
            return None
        start = self.doubted_at or self.in_doubt[0].started_at
        return start + timedelta(seconds=self.contract.settle_within_seconds)

    def key_lives(self, for_seconds: float = 0) -> bool:
        """Whether the provider will still remember the key, counted from the first send."""
        lifetime = self.contract.key_lifetime_seconds
        sent = [each.started_at for each in self.attempts if each.outcome not in NEVER_LEFT]
        if lifetime is None or not sent:
            return True
        # If now is before a recorded send, the clock has jumped and the key's age is unknown.
        age = (self.now - min(sent)).total_seconds()
        return self.now >= max(sent) and age + for_seconds < lifetime


def decide(situation: Situation) -> Decision:
    """Return the first row of the recovery table that fits the situation."""
    contract, evidence = situation.contract, situation.evidence

    if evidence.status is ProbeStatus.COMMITTED:
        if evidence.postcondition_holds:
            return Decision(Next.CONFIRM, Row.COMMITTED)
        return Decision(Next.QUARANTINE, Row.POSTCONDITION_FAILED)

    if situation.quarantined and (situation.flawed or not situation.attempts):
        # It was quarantined for a failed check, or before any send. Proof of absence fixes neither.
        return Decision(Next.QUARANTINE, Row.CANNOT_SETTLE)

    # Past the key's lifetime the provider may have forgotten a success, then refused the key.
    if evidence.status is ProbeStatus.REFUSED and situation.key_lives():
        return Decision(Next.REJECT, Row.REFUSED)

    forgotten = evidence.from_fence and not situation.key_lives()
    deadline = situation.deadline
    if deadline is None or (proves_absence(evidence) and not forgotten):
        if situation.resend_allowed:
            return _send(situation, Row.PROVED_ABSENT)
        return Decision(Next.REJECT, Row.PROVED_ABSENT)

    can_fence = contract.fence is not None and not (situation.fenced or situation.quarantined)
    if situation.now >= deadline:
        if can_fence:
            return _fence(situation, Row.DEADLINE_PASSED)
        return _give_up(situation, Row.DEADLINE_PASSED)

    accepted = any(attempt.outcome is AttemptOutcome.PENDING for attempt in situation.in_doubt)
    if evidence.status is ProbeStatus.PENDING or accepted:
        return Decision(Next.WAIT, Row.PENDING)

    keyed = contract.provider_idempotency_guaranteed and situation.key_lives(situation.send_seconds)
    if keyed and situation.resend_allowed:
        return _send(situation, Row.KEY_GUARANTEED)

    fence_could_settle = contract.fence is not None and situation.key_lives()
    if fence_could_settle and can_fence:
        return _fence(situation, Row.FENCE)

    if contract.outcome_probe is None and not fence_could_settle:
        return _give_up(situation, Row.CANNOT_SETTLE)

    return Decision(Next.WAIT, Row.LOOK_AGAIN)


def proves_absence(evidence: Evidence) -> bool:
    """Whether "not committed" is final. A sender alive when the probe began could still commit."""
    return evidence.status is ProbeStatus.NOT_COMMITTED and evidence.senders_had_stopped


def wait(waits_so_far: int, *, quarantined: bool = False) -> timedelta:
    longest = LONGEST_QUARANTINED_WAIT_SECONDS if quarantined else LONGEST_WAIT_SECONDS
    return timedelta(seconds=min(FIRST_WAIT_SECONDS << min(waits_so_far, 16), longest))


def _send(situation: Situation, row: Row) -> Decision:
    return Decision(Next.SEND if situation.may_call and not situation.paused else Next.WAIT, row)


def _fence(situation: Situation, row: Row) -> Decision:
    return Decision(Next.FENCE, row) if situation.may_call else Decision(Next.WAIT, Row.FENCE)


def _give_up(situation: Situation, row: Row) -> Decision:
    keep = situation.contract.unknown_outcome == UnknownOutcomePolicy.KEEP_UNKNOWN
    return Decision(Next.WAIT if keep else Next.QUARANTINE, row)
