"""Recording operations, claiming them, and acting on what recovery decides."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from django.db import InterfaceError, OperationalError, transaction

from effects import columns, events, recovery, redaction, registry, rows, seam
from effects.contracts import AttemptOutcome
from effects.contracts import EffectStatus as Status
from effects.ledger import forgotten, incidents, pauses
from effects.ledger.book import Entry, opened
from effects.ledger.values import Claim, Errand, Report, Request, Step, is_intact
from effects.models import Attempt, Operation
from effects.recovery import Decision, Evidence, Next, Row
from effects.registry import Registration
from effects.text import visible

logger = logging.getLogger(__name__)


def prepare(registration: Registration, requests: Sequence[Request]) -> list[str]:
    """Record the requests and claim nothing. Returns the IDs of those that were new."""
    with opened("prepare", dict.fromkeys(each.operation_id for each in requests)) as book:
        entries = [book.record(request, registration.guard) for request in requests]
        forgotten.doubt_new(entries, requests)
        return [entry.operation.id for entry in entries if entry.is_new]


def claim(
    registration: Registration, requests: Sequence[Request], lease_seconds: float
) -> list[Step]:
    """Record the requests that are new, and claim whatever call each needs next."""
    with opened("claim", {each.operation_id: registration.guard for each in requests}) as book:
        paused = pauses.covers(registration.contract.name)
        entries = [book.record(request, registration.guard) for request in requests]
        forgotten.doubt_new(entries, requests)
        return [_take_up(entry, registration, lease_seconds, paused) for entry in entries]


def claim_if_due(
    registration: Registration, operations: Sequence[Operation], lease_seconds: float
) -> list[Step]:
    """A worker's claim. It respects the back-off, in case another worker came first."""
    with opened("claim", {each.id: each.guard for each in operations}) as book:
        paused = pauses.covers(registration.contract.name)
        return [
            _take_up(entry, registration, lease_seconds, paused)
            if _is_due(entry)
            else Step(entry.operation)
            for entry in (book[each.id] for each in operations)
        ]


def quarantine_if_overdue(operation_id: str) -> None:
    """The end of an operation that this worker cannot run and no other has taken."""
    with opened("quarantine", {operation_id: None}) as book:
        entry = book[operation_id]
        operation = entry.operation
        times = (operation.due_at, operation.settle_by)
        if entry.quarantined or not all(time and time <= book.now for time in times):
            return
        end_lost_lease(entry)
        error = (
            f"No worker ran version {operation.contract_version} of {operation.contract_name} "
            "by the settle deadline."
        )
        quarantine(entry, "contract_not_registered", error)
        # Left due, so that a worker which does have the version can still probe.
        entry.release(book.now)


def renew(claims: Sequence[Claim], lease_seconds: float) -> None:
    with seam.commit("renew"):
        seam.lock(events.stream_of(each.operation_id) for each in claims)
        until = seam.now() + timedelta(seconds=lease_seconds)
        Operation.objects.filter(
            id__in=[each.operation_id for each in claims],
            lease_token__in=[each.token for each in claims],
        ).update(lease_until=until, due_at=until)


def may_still_send(claims: Sequence[Claim]) -> list[bool]:
    """Each sender's last look: its lease is live, and no pause has begun."""
    found = rows.query_in(
        "SELECT id, lease_token, lease_until FROM effects_operation o WHERE id IN ({keys}) AND NOT "
        "EXISTS (SELECT 1 FROM effects_pause WHERE contract_name IN ('', o.contract_name))",
        [each.operation_id for each in claims],
    )
    now = seam.now()
    live = {(key, token) for key, token, until in found if token and now < columns.aware(until)}
    return [(each.operation_id, each.token) in live for each in claims]


def is_held(entry: Entry) -> bool:
    return entry.operation.leased_at(entry.now) and not _holder_is_dead(entry.operation)


def end_lost_lease(entry: Entry) -> None:
    """Write down what is known of earlier holders. Their sends stay in doubt."""
    operation = entry.operation
    if operation.status == Status.DISPATCHED:
        attempt = entry.attempts[-1]
        attempt.outcome = AttemptOutcome.UNKNOWN.value
        operation.error = attempt.error = "The sender stopped renewing its lease."
        entry.move(Status.OUTCOME_UNKNOWN, attempt=attempt.number, error=attempt.error)
    elif operation.status == Status.RECONCILING:
        entry.move(Status.OUTCOME_UNKNOWN, error="The look at the provider did not finish.")
    if operation.lease_token:
        entry.release(entry.now)
    for attempt in entry.attempts:
        if attempt.stopped_at is None and seam.world.is_dead(attempt.sender):
            attempt.stopped_at = entry.now
            entry.note("sender_dead", attempt=attempt.number)


def quarantine(entry: Entry, reason: str, error: str | None = None) -> None:
    operation = entry.operation
    operation.error = error or operation.error
    if not entry.quarantined:
        operation.reason = reason
        entry.move(Status.QUARANTINED, reason=reason, error=operation.error)
    entry.release(None)


def guard_refusal(entry: Entry, registered: str | None = None) -> str | None:
    """The guard that the code has `registered` comes first, because a row can be forged."""
    operation = entry.operation
    if (name := registered or operation.guard) is None:
        return None
    if (guard := registry.guards.get(name)) is None:
        return f"The guard {name} is not registered in this process."
    try:
        with transaction.atomic():
            return guard.refusal(operation, entry.now)
    except (OperationalError, InterfaceError):
        raise  # The database's failure is no verdict: the commit fails, and nothing is sent.
    except Exception as error:
        cause = redaction.describe(error)
        logger.error("The guard of %s failed: %s", operation.id, visible(cause))
        return f"The guard failed: {cause}"


def proceed(
    entry: Entry,
    registration: Registration,
    lease_seconds: float,
    *,
    paused: bool,
    evidence: Evidence = Evidence(),  # noqa: B008 - frozen
    report: Report = Report(),  # noqa: B008
    fenced: bool = False,
) -> Claim | None:
    """Ask recovery what is safe now, and do it."""
    operation, contract = entry.operation, registration.contract
    counted = [
        attempt
        for attempt in entry.attempts[operation.attempts_forgiven :]
        if attempt.outcome != AttemptOutcome.WITHHELD and attempt.sender != forgotten.SENDER
    ]
    restored = entry.in_doubt and entry.in_doubt[0].sender == forgotten.SENDER
    had_last_fence = contract.fence is not None and operation.reason == Row.DEADLINE_PASSED
    situation = recovery.Situation(
        contract=contract,
        attempts=entry.past_attempts(),
        now=entry.now,
        evidence=evidence,
        attempts_remain=len(counted) < contract.max_attempts,
        flawed=operation.flawed,
        quarantined=entry.quarantined,
        paused=paused,
        fenced=fenced or had_last_fence,
        send_seconds=registration.handler_timeout_seconds or lease_seconds,
        doubted_at=operation.uncertain_since if restored else None,
    )
    decision, refusal = recovery.decide(situation), None
    if decision.next is Next.SEND and (refusal := guard_refusal(entry, registration.guard)):
        entry.note("authority_refused", error=refusal)
        decision = recovery.decide(replace(situation, authorised=False))

    if decision.row in (Row.REFUSED, Row.PROVED_ABSENT):
        entry.rule_out_attempts()
    too_early = operation.not_before is not None and entry.now < operation.not_before
    match decision.next:
        case Next.CONFIRM:
            entry.end(Status.CONFIRMED, report, by="fence" if fenced else "probe")
        case Next.REJECT if decision.row is Row.REFUSED:
            entry.end(Status.REJECTED, report, by="fence" if fenced else "probe")
        case Next.REJECT:
            entry.end(Status.REJECTED, _never_applied(operation, report, refusal), by="recovery")
        case Next.SEND if entry.attempts and not is_intact(operation):
            _stop_for_changed_bytes(entry)  # They changed while the probe was out.
        case Next.SEND if not too_early:
            return _dispatch(entry, registration, lease_seconds, decision)
        case Next.FENCE if not too_early:
            return _ask(entry, Errand.FENCE, lease_seconds)
        case _:
            _rest(entry, registration, decision, report)
    return None


def _take_up(entry: Entry, registration: Registration, lease_seconds: float, paused: bool) -> Step:
    operation = entry.operation
    step = Step(operation, is_new=entry.is_new, attempts_before=operation.attempt_count)
    if operation.final:
        return step
    if is_held(entry):
        return replace(step, in_progress=True)
    end_lost_lease(entry)
    next_claim = None
    if not (entry.is_new or is_intact(operation)):
        _stop_for_changed_bytes(entry)
    elif operation.not_before and entry.now < operation.not_before:
        entry.release(operation.not_before)
    elif entry.in_doubt and registration.contract.outcome_probe:
        next_claim = _ask(entry, Errand.PROBE, lease_seconds)
    else:
        next_claim = proceed(entry, registration, lease_seconds, paused=paused)
    return replace(step, claim=next_claim)


def _stop_for_changed_bytes(entry: Entry) -> None:
    entry.operation.flawed = True
    error = "The stored arguments no longer match their fingerprint."
    quarantine(entry, "bytes_changed", error)
    incidents.raise_on(entry, "bytes_changed", error)


def _is_due(entry: Entry) -> bool:
    due_at = entry.operation.due_at
    return (due_at is not None and due_at <= entry.now) or _holder_is_dead(entry.operation)


def _holder_is_dead(operation: Operation) -> bool:
    return operation.lease_holder is not None and seam.world.is_dead(operation.lease_holder)


def _dispatch(
    entry: Entry, registration: Registration, lease_seconds: float, decision: Decision
) -> Claim:
    operation = entry.operation
    if not entry.in_doubt:
        settle_within = timedelta(seconds=registration.contract.settle_within_seconds)
        operation.settle_by = entry.now + settle_within
    operation.attempt_count += 1
    operation.reason = None
    sender = seam.world.process()
    entry.attempts.append(
        Attempt(
            operation_id=operation.id,
            number=operation.attempt_count,
            sender=sender,
            started_at=entry.now,
            outcome=AttemptOutcome.SENDING.value,
        )
    )
    because = decision.row.value if operation.attempt_count > 1 else None
    entry.move(Status.DISPATCHED, attempt=operation.attempt_count, sender=sender, because=because)
    return entry.lease(Errand.SEND, lease_seconds)


def _ask(entry: Entry, errand: Errand, lease_seconds: float) -> Claim:
    if entry.operation.status == Status.OUTCOME_UNKNOWN:
        entry.move(Status.RECONCILING, errand=errand.value)
    else:
        entry.note("asking", errand=errand.value)
    return entry.lease(errand, lease_seconds)


def _rest(entry: Entry, registration: Registration, decision: Decision, report: Report) -> None:
    """Nothing more can be done now. Say why, and when to come back."""
    operation, contract = entry.operation, registration.contract
    if decision.row is Row.POSTCONDITION_FAILED:
        operation.flawed = True
        operation.reason, operation.evidence = decision.row.value, report.evidence
        quarantine(entry, decision.row.value, report.error)
    elif decision.next is Next.QUARANTINE or entry.quarantined:
        quarantine(entry, decision.row.value)
    else:
        status = Status.OUTCOME_UNKNOWN if entry.in_doubt else Status.PREPARED
        reason = decision.row.value if entry.attempts else None
        if status != operation.status:
            entry.move(status, reason=reason)
        elif reason != operation.reason:
            entry.note("waiting", reason=reason)
        operation.reason = reason

    given_up = entry.quarantined or decision.row in (Row.DEADLINE_PASSED, Row.CANNOT_SETTLE)
    if given_up and not (entry.in_doubt and contract.outcome_probe):
        entry.release(None)
    elif operation.status == Status.PREPARED:
        # A pause holds it, and a worker passes over it until the pause ends.
        entry.release(max(entry.now, operation.not_before or entry.now))
    else:
        entry.postpone()


def _never_applied(operation: Operation, report: Report, refusal: str | None) -> Report:
    if refusal:
        return Report(reason="not_authorised", error=refusal, evidence=report.evidence)
    error = "It is proved not to have been applied, and may not be sent again."
    if operation.error:
        error += f" The last attempt ended with: {operation.error}"
    return Report(reason=Row.PROVED_ABSENT.value, error=error, evidence=report.evidence)
