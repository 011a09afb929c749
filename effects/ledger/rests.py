"""Rests a destination that keeps failing, for all workers, and lets one call at a time try it.

A call is safe if it should put nothing new in doubt: any call for an operation that is in doubt
already, or a resend while sends provably do nothing. Any other send is risky. Each kind has its own
back-off, so operations that always fail cannot keep new work from its turn to try.
"""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

from effects import events, recovery, registry, seam, sql
from effects.contracts import NEVER_LEFT, AttemptOutcome, Cause, check_name
from effects.events import LedgerEvent
from effects.host import wakeups
from effects.ledger import pauses
from effects.ledger.values import Answer, Outcome, Report
from effects.models import Rest
from effects.text import visible

# Of different operations. One operation that keeps failing says little about its destination.
FAILURES_IN_A_ROW = 3
# These two, and a worker's poll, come to under 30 seconds.
LONGEST_SAFE_WAIT = timedelta(seconds=25)
GIVE_WAY = timedelta(seconds=2)  # Long enough for the workers to offer another call first.

logger = logging.getLogger(__name__)


def in_force() -> list[Rest]:
    """List the destinations that are resting now."""
    now = seam.now()
    return [rest for rest in Rest.objects.order_by("destination") if rest.holds_at(now)]


def of(name: str, version: str) -> Rest | None:
    """Return the rest of the contract's destination, if it is resting now."""
    registration = registry.find(name, version)
    rest = find(registration.destination) if registration else None
    return rest if rest and rest.holds_at(seam.now()) else None


def find(destination: str | None) -> Rest | None:
    return sql.find(Rest, "destination", destination) if destination else None


def end(destination: str, *, actor: str) -> bool:
    """End a rest early, at an operator's word. Returns False if there was none."""
    check_name(actor, "actor")
    with seam.commit("end rest"):
        seam.lock([pauses.STREAM], [_lock_name(destination)])
        ended, _ = Rest.objects.filter(destination=destination, since__isnull=False).delete()
        if ended:
            event = LedgerEvent.REST_ENDED
            events.append(pauses.STREAM, event, seam.now(), actor=actor, destination=destination)
            wakeups.notify(wakeups.WORK)
    return bool(ended)


def next_trial(rest: Rest, operation_id: str | None, now: datetime, *, safe: bool) -> datetime:
    """Return the earliest time at which the operation might try the resting destination."""
    earliest = rest.safe_at if safe else rest.risky_at
    if rest.harmless:  # Any send will do, if no safe call has come forward.
        earliest = min(earliest, rest.safe_at + GIVE_WAY)
    if rest.is_being_tried(now) and rest.trial != operation_id:
        return max(earliest, now + GIVE_WAY)
    return earliest


def take_trial(
    destination: str, operation_id: str, now: datetime, seconds: float, *, safe: bool
) -> bool:
    """Make the operation's next call the one that tries the destination, if it is time for one."""
    # It does not wait, because the caller may have locked rows that the lock's holder needs.
    if not seam.try_lock([_lock_name(destination)]):
        return False
    if (rest := find(destination)) is None or rest.since is None:
        return True
    if now < next_trial(rest, operation_id, now, safe=safe):
        return False
    rest.trial, rest.trial_is_safe = operation_id, safe
    rest.trial_until = now + timedelta(seconds=seconds)
    rest.save()
    return True


def is_failure(outcome: Outcome) -> bool:
    """Whether the destination could not take the send, as opposed to giving a verdict on it."""
    unanswered = outcome.kind is AttemptOutcome.UNKNOWN or outcome.kind is AttemptOutcome.NOT_SENT
    return (unanswered and not outcome.cause) or outcome.cause in (Cause.TRY_LATER, Cause.UNCHECKED)


def after_sends(destination: str, sends: Sequence[tuple[str, Outcome]], now: datetime) -> None:
    """Count each (operation ID, outcome) for or against the destination."""
    if not (any(is_failure(outcome) for _, outcome in sends) or find(destination)):
        return
    rest = _locked(destination, now)
    for operation_id, outcome in sends:
        answered = outcome.kind not in NEVER_LEFT
        if is_failure(outcome):
            rest.harmless = outcome.kind is not AttemptOutcome.UNKNOWN
            _fail(rest, operation_id, outcome, now)
        # A send that began before the rest shows nothing about the destination now.
        elif answered and (rest.since is None or _may_reopen(rest, operation_id, now)):
            if rest.since:
                logger.warning("%s answers again.", visible(destination))
                wakeups.notify(wakeups.WORK)
            rest = Rest(destination=destination, safe_at=now, risky_at=now)
        _end_trial(rest, operation_id)
    _save(rest)


def after_answer(
    destination: str, operation_id: str, answer: Answer, now: datetime, *, calls_again: bool
) -> None:
    """Count a probe or fence. Lookups may work while writes fail, so only a send ends a rest."""
    known = find(destination)
    if answer.retry_after_seconds is None and not (known and known.trial == operation_id):
        return
    rest = _locked(destination, now)
    if answer.retry_after_seconds is not None or (answer.failed and not calls_again):
        _fail(rest, operation_id, answer, now)
    if not calls_again:
        _end_trial(rest, operation_id)
    _save(rest)


def _fail(rest: Rest, operation_id: str, report: Report, now: datetime) -> None:
    asked, rest.error = report.retry_after_seconds, report.error or ""
    if operation_id not in rest.failed and len(rest.failed) < FAILURES_IN_A_ROW:
        rest.failed.append(operation_id)
    begins = rest.since is None and (asked is not None or len(rest.failed) == FAILURES_IN_A_ROW)
    was_safe_trial = rest.trial == operation_id and rest.trial_is_safe
    if begins or rest.trial == operation_id:
        backoff = recovery.wait(rest.waits)
        rest.waits += 1
        rest.safe_at = now + min(backoff, LONGEST_SAFE_WAIT)
        if not was_safe_trial:
            rest.risky_at = now + backoff
    if begins:
        rest.since = now
        logger.warning("%s is resting: %s", visible(rest.destination), visible(rest.error))
    if asked is not None:
        rest.not_before = max(now + timedelta(seconds=asked), rest.not_before or now)
        # Both kinds would fall due together, and the safe one would always come first.
        gives_way = was_safe_trial and rest.risky_at <= rest.not_before
        rest.safe_at = max(rest.safe_at, rest.not_before + gives_way * GIVE_WAY)
        rest.risky_at = max(rest.risky_at, rest.not_before)


def _may_reopen(rest: Rest, operation_id: str, now: datetime) -> bool:
    return rest.trial == operation_id and not (rest.not_before and now < rest.not_before)


def _end_trial(rest: Rest, operation_id: str) -> None:
    if rest.trial == operation_id:
        rest.trial = rest.trial_until = None


def _locked(destination: str, now: datetime) -> Rest:
    seam.lock([_lock_name(destination)])
    return find(destination) or Rest(destination=destination, safe_at=now, risky_at=now)


def _save(rest: Rest) -> None:
    if rest.failed:
        rest.save()
    else:
        Rest.objects.filter(destination=rest.destination).delete()


def _lock_name(destination: str) -> str:
    return f"rest:{destination}"
