"""Explains to an operator where an operation stands and what comes next. It decides nothing."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from effects import conf, recovery, registry, seam
from effects.contracts import UNCERTAIN, Cause, EffectContract
from effects.contracts import EffectStatus as Status
from effects.desk import narration
from effects.ledger import claims, rests
from effects.models import Attempt, Operation
from effects.recovery import Next, Row

_STEPS = {
    Next.SEND: "resend under the same key if that is still safe",
    Next.FENCE: "ask the provider to refuse the key for good",
    Next.QUARANTINE: "quarantine it if the outcome is still unknown",
    Next.REJECT: "record that it was not applied",
}


@dataclass(frozen=True)
class NextStep:
    tone: str
    headline: str
    why: str = ""  # Why it is not being sent again.
    next: str = ""
    next_at: datetime | None = None
    can_settle: bool = False
    live_senders: Sequence[str] = ()
    doubt: str = ""  # Why its outcome is not known.


def why_held(operation: Operation, now: datetime) -> str:
    """Say why an operation in doubt is not simply sent again."""
    if operation.status == Status.DISPATCHED:
        if operation.leased_at(now):
            return "It is being sent again now."
        return "Its sender went silent in the middle of a send."
    if operation.flawed and not (operation.reports_failure or operation.reason == "bytes_changed"):
        return narration.REASONS[Row.POSTCONDITION_FAILED]
    return narration.REASONS.get(operation.reason or "") or narration.REASONS[Row.LOOK_AGAIN]


def of(
    operation: Operation, attempts: Sequence[Attempt], now: datetime, *, paused: bool
) -> NextStep:
    if operation.status == Status.CONFIRMED:
        return NextStep("good", "It was applied.")
    if operation.status == Status.REJECTED:
        return NextStep("stop", "It was not applied.")
    holder = operation.lease_holder
    held = operation.leased_at(now) and not (holder and seam.world.is_dead(holder))
    if operation.status == Status.DISPATCHED and held:
        return NextStep(
            "info", "It is being sent now.", next="It cannot be settled until this attempt ends."
        )
    if operation.status == Status.PREPARED:
        return NextStep("info", "It is waiting to be sent.", "", *next_send(operation, paused))

    doubtful = [each for each in attempts if not each.absent]
    if operation.flawed and doubtful and not operation.reports_failure:
        headline = "Something may have been applied, but not as it should be."
    elif doubtful:
        headline = "Nobody knows yet whether it was applied."
    elif any(each.cause == Cause.TRY_LATER for each in attempts):
        headline = "No attempt was applied."
    else:
        headline = "It was not sent."
    silent = operation.status not in UNCERTAIN
    return NextStep(
        "bad" if operation.status == Status.QUARANTINED else "warn",
        headline,
        "Its sender went silent, and may have sent it." if silent else why_held(operation, now),
        *_next_recovery(operation, attempts, now, held=held, paused=paused),
        can_settle=True,
        doubt=operation.why_unknown() if doubtful and not silent else "",
        live_senders=[
            f"Attempt {each.number}, by {_process(each.sender)}"
            for each in doubtful
            if _may_be_sending(each)
        ],
    )


def live_processes(attempts: Iterable[Attempt]) -> set[str]:
    """Name the processes that may yet send one of these attempts."""
    return {_process(each.sender) for each in attempts if _may_be_sending(each)}


def _may_be_sending(attempt: Attempt) -> bool:
    return not (attempt.absent or attempt.stopped_at or seam.world.is_dead(attempt.sender))


def _process(sender: str) -> str:
    named = re.fullmatch(r"(?P<host>.+)/(?P<pid>\d+)-\w+\.lock", sender)
    return f"process {named['pid']} on the host {named['host']}" if named else sender


def contract_of(operation: Operation) -> EffectContract | None:
    registration = registry.find(operation.contract_name, operation.contract_version)
    return registration.contract if registration else None


def next_send(operation: Operation, paused: bool) -> tuple[str, datetime | None]:
    if paused:
        return "It will be sent when the pause is lifted, if it still has authority.", None
    if rests.of(operation.contract_name, operation.contract_version):
        return "It will be sent when its destination's rest ends, if it still has authority.", None
    registration = registry.find(operation.contract_name, operation.contract_version)
    if operation.arguments is None or registration is None:
        return "It will be sent when the program that owns it next runs it.", None
    when = " in its turn" if registration.limit else ""
    return f"The worker will send it{when}, if it still has authority.", operation.due_at


def _next_recovery(
    operation: Operation, attempts: Sequence[Attempt], now: datetime, *, held: bool, paused: bool
) -> tuple[str, datetime | None]:
    """Say what recovery will decide when the operation is next due, if a probe finds nothing."""
    registration = registry.find(operation.contract_name, operation.contract_version)
    if held:
        return "The provider is being asked about it now.", None
    if operation.arguments is None:
        return "Nothing, until you settle it or a caller runs it again with its arguments.", None
    if registration is None:
        return "Nothing from here. Only a process that has its contract can ask the provider.", None
    probe, quarantined = registration.contract.outcome_probe, operation.status == Status.QUARANTINED
    if operation.due_at is None or (quarantined and not probe):
        return "Nothing. It stays as it is until an operator settles it.", None
    if quarantined:
        return "Counterfoil will probe again, but will not send.", operation.due_at
    then, lease_seconds = max(now, operation.due_at), conf.settings.LEASE_SECONDS
    situation = claims.situation_of(operation, attempts, registration, then, lease_seconds)
    decision = recovery.decide(replace(situation, paused=paused))
    steps = [probe and situation.in_doubt and "probe the provider", _STEPS.get(decision.next)]
    plan = ", then ".join(step for step in steps if step) or "weigh what is known"
    return f"Counterfoil will {plan}.", operation.due_at
