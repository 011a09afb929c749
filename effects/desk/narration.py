"""The ledger's events in plain sentences, for timelines and terminals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from effects.events import LedgerEvent
from effects.models import Attempt, Event, Pause
from effects.registry import Unsent
from effects.text import counted, in_utc

Data = Mapping[str, Any]
Sentence = tuple[str, str]  # A tone and a sentence.

#: Why an operation is not being sent, by its `reason`.
REASONS = {
    "postcondition_failed": "The provider holds a result that fails the contract's checks.",
    "deadline_passed": "The time allowed for settling it has passed with no proof either way.",
    "pending": "The provider has accepted it and has not finished.",
    "cannot_settle": "The provider offers no way to prove what happened, or to resend safely.",
    "look_again": "There is no proof yet either way, and a resend could apply it twice.",
    "fence": "The provider is to be asked to refuse the key for good.",
    "key_guaranteed": "The provider guarantees the key, so a resend cannot apply it twice.",
    "proved_absent": "No earlier attempt was applied.",
    "reports_failure": "A reply looked like a success but reported a failure, so it is not resent.",
    "bytes_changed": "Its stored arguments no longer match their fingerprint.",
    "contract_not_registered": "No worker has this version of its contract.",
    "imported": "It was already in doubt in the ledger that it was imported from.",
    "restored": "The ledger was restored from a backup, and it may have been sent since.",
}

#: How an attempt ended, by its cause or else its outcome.
_OUTCOMES = {
    "sending": "no reply has been recorded",
    "succeeded": "the provider applied it",
    "refused": "the provider refused it",
    "pending": "the provider accepted it and had not finished",
    "unknown": "no answer came that says what happened",
    "flawed": "the provider's result failed the contract's checks",
    "not_sent": "it never left",
    "withheld": "it was held back before it left",
    "try_later": "the provider did nothing, and asked for it later",
    "reports_failure": "the reply looked like a success but reported a failure",
    "precheck": "the check before sending stopped it",
    "unchecked": "it was held back before it left",  # Its error says why.
}
_ANSWERS = {
    "committed": ("good", "it was applied"),
    "refused": ("stop", "it holds a receipt that says not applied"),
    "not_committed": ("neutral", "it has not been applied"),
    "pending": ("wait", "it is still working on it"),
    "unknown": ("warn", "no proof either way"),
}
_SETTLED_BY = {
    "reply": "the provider's reply says so",
    "probe": "a probe of the provider says so",
    "fence": "the provider's answer to the fence says so",
    "listing": "the provider lists it under its key",
    "precheck": "the check before sending stopped it",
    "recovery": "it is proved absent and may not be sent again",
}


@dataclass(frozen=True)
class Line:
    """One event in words. `sentence` and `detail` hold others' text: show them as untrusted."""

    at: datetime
    tone: str
    sentence: str
    detail: str = ""
    routine: bool = False  # Bookkeeping that a short timeline can leave out.

    @property
    def text(self) -> str:
        return f"{self.sentence} {self.detail}".strip()


def narrate(event: Event) -> Line:
    """Describe an event of an operation. One that another app wrote is described by its type."""
    try:
        return _line(event)
    except (ValueError, LookupError, TypeError, AttributeError):
        # A page that shows history is needed most when someone has tampered with it.
        return Line(event.at, "bad", f"An event that cannot be read ({_words(event.type)}).")


def _line(event: Event) -> Line:
    data, actor = event.data, event.actor
    if narrator := NARRATORS.get(event.type):
        tone, sentence = narrator(data, actor or "Counterfoil")
        asks = event.type in (LedgerEvent.RECONCILING, LedgerEvent.ASKING)
        waits = event.type in (LedgerEvent.OUTCOME_UNKNOWN, LedgerEvent.PREPARED)
        routine = asks or (waits and set(data) <= {"reason"})
        return Line(event.at, tone, sentence, _detail(event.type, data), routine)
    sentence = _words(event.type).capitalize() + (f", by {actor}." if actor else ".")
    return Line(event.at, "neutral", sentence, _first_text(data, "detail", "reason", "note"))


def outcome_of(attempt: Attempt) -> str:
    code = attempt.cause or attempt.outcome
    return _OUTCOMES.get(code, _words(code))


def paused(contract_name: str, changed: bool) -> str:
    what = f"Sending of {contract_name}" if contract_name else "All sending"
    if not changed:
        return f"{what} was already paused."
    return f"{what} is paused. Probes go on, and a request that has already left is not recalled."


def resumed(contract_name: str, changed: bool, in_force: Sequence[Pause]) -> str:
    """Say what a resume did, and which pauses are still in force."""
    names = [each.contract_name for each in in_force]
    if contract_name and Pause.EVERYTHING in names:
        own = "The pause of {} is lifted" if changed else "{} had no pause of its own"
        return f"{own.format(contract_name)}, but all sending is still paused."
    if contract_name:
        return f"Sending of {contract_name} {'has resumed' if changed else 'was not paused'}."
    still = f" Still paused by name: {', '.join(names)}." if names else ""
    return ("Sending has resumed." if changed else "There was no pause of everything.") + still


def resting(destination: str, until: datetime | None) -> str:
    end = f"until {in_utc(until, 'seconds')}" if until else "while one call tries it again"
    return f"The destination {destination} is resting {end}."


def waiting(held: Unsent) -> str:
    if not held.waiting:
        return ""
    verb, which = ("waits", "It") if held.waiting == 1 else ("wait", "The first")
    expiry = f" {which} expires at {in_utc(held.first_expiry)}." if held.first_expiry else ""
    return f"{counted(held.waiting, 'operation')} {verb} to be sent.{expiry}"


def expired(held: Unsent) -> str:
    if not held.expired:
        return ""
    unnamed = held.expired - len(held.expired_ids)
    names = ", ".join(held.expired_ids) + (f" and {unnamed:,} more" if unnamed else "")
    return f"{counted(held.expired, 'operation')} expired meanwhile, and will not be sent: {names}."


def _words(code: object) -> str:
    return str(code).replace("_", " ").replace(".", " ")


def _first_text(data: Data, *keys: str) -> str:
    return next((text for text in map(data.get, keys) if text and isinstance(text, str)), "")


def _detail(event_type: str, data: Data) -> str:
    if data.get("by") == "operator" or event_type == LedgerEvent.RETRY_AUTHORISED:
        statement = data.get("evidence", data)
        stopped = " Stated that every sender had stopped." if statement["sender_stopped"] else ""
        unasked = " Decided without asking the provider." if "probe_optional" in statement else ""
        said = f"“{statement['reason']}” Evidence: {statement['evidence_reference']}."
        return said + stopped + unasked
    if event_type == LedgerEvent.IMPORTED_EVENT:
        inner = data["data"] if isinstance(data["data"], dict) else {}
        evidence = inner.get("evidence")
        data = {**inner, **evidence} if isinstance(evidence, dict) else inner
        if "actor" in data:
            keys = ("actor", "reason", "evidence_reference")
            return "{}: “{}” Evidence: {}.".format(*map(data.get, keys))
    if not data.get("error") and (reference := data.get("provider_operation_id")):
        return f"The provider calls it {reference}."
    return _first_text(data, "error", "detail", "note")


def _ended(data: Data) -> str:
    outcome = _OUTCOMES.get(_first_text(data, "cause", "outcome"), "its sender went silent")
    return f"Attempt {data['attempt']}: {outcome}."


def _why(data: Data) -> str:
    return REASONS.get(data.get("reason", ""), "")


def _prepared(data: Data, actor: str) -> Sentence:
    if "contract" in data:
        return "info", "Recorded in the ledger."
    return "info", _ended(data) if "attempt" in data else "Waiting to be sent."


def _dispatched(data: Data, actor: str) -> Sentence:
    """This is written before the last checks, so it cannot say that anything left."""
    because = REASONS.get(data.get("because", ""), "")
    return "info", f"Attempt {data['attempt']} began. {because}".strip()


def _unknown(data: Data, actor: str) -> Sentence:
    if "attempt" in data:
        return "warn", f"{_ended(data)} The outcome is unknown."
    return "warn", f"Still unknown. {_why(data)}".strip()


def _asking(data: Data, actor: str) -> Sentence:
    if data["errand"] == "fence":
        return "neutral", "Asking the provider to refuse the key for good."
    return "neutral", "Asking the provider what happened."


def _answered(question: str) -> Callable[[Data, str], Sentence]:
    def narrator(data: Data, actor: str) -> Sentence:
        tone, answer = _ANSWERS[data["answer"]]
        if data.get("state_found"):
            answer = "the record is in the state that this write sets"
            if data["answer"] != "committed":
                answer += ", which settles nothing"
                answer += "" if data["senders_had_stopped"] else " while a sender may be running"
        elif data["answer"] == "committed" and data.get("error"):
            tone, answer = "bad", "it holds a result that fails the contract's checks"
        elif data["answer"] == "not_committed" and not data["senders_had_stopped"]:
            answer += " so far, but a sender may still have been running"
        stale = " The operation had moved on by then." if data.get("stale") else ""
        return tone, f"{actor} {question}: {answer}.{stale}"

    return narrator


def _final(tone: str, verb: str, outcome: str) -> Callable[[Data, str], Sentence]:
    def narrator(data: Data, actor: str) -> Sentence:
        if data.get("by") == "operator":
            return tone, f"{actor} {verb} it: {outcome.lower()}."
        source = _SETTLED_BY.get(data.get("by", ""))
        return tone, f"{outcome}: {source}." if source else f"{outcome}."

    return narrator


def _check_requested(data: Data, actor: str) -> Sentence:
    return "neutral", f"{actor} asked for recovery to look at it now."


NARRATORS: Mapping[str, Callable[[Data, str], Sentence]] = {
    LedgerEvent.PREPARED: _prepared,
    LedgerEvent.DISPATCHED: _dispatched,
    LedgerEvent.OUTCOME_UNKNOWN: _unknown,
    LedgerEvent.RECONCILING: _asking,
    LedgerEvent.ASKING: _asking,
    LedgerEvent.PROBED: _answered("probed the provider"),
    LedgerEvent.FENCED: _answered("asked the provider to refuse the key for good"),
    LedgerEvent.CONFIRMED: _final("good", "confirmed", "Applied"),
    LedgerEvent.REJECTED: _final("stop", "rejected", "Not applied"),
    LedgerEvent.CHECK_REQUESTED: _check_requested,
    LedgerEvent.QUARANTINED: lambda data, _: (
        "bad",
        f"Quarantined for an operator. {_why(data)}".strip(),
    ),
    LedgerEvent.WAITING: lambda data, _: ("wait", f"Waiting. {_why(data)}".strip()),
    LedgerEvent.LATE_OUTCOME: lambda data, _: ("warn", f"Late news. {_ended(data)}"),
    LedgerEvent.SENDER_DEAD: lambda data, _: (
        "neutral",
        f"The process that made attempt {data['attempt']} has ended, so it can send no more.",
    ),
    LedgerEvent.AUTHORITY_REFUSED: lambda data, _: ("stop", "It has no authority to be sent."),
    LedgerEvent.RETRY_AUTHORISED: lambda data, actor: ("info", f"{actor} authorised a retry."),
    LedgerEvent.INCIDENT_RAISED: lambda data, _: ("bad", f"Incident: {_words(data['kind'])}."),
    LedgerEvent.INCIDENT_ACKNOWLEDGED: lambda data, actor: (
        "neutral",
        f"{actor} acknowledged the incident ({_words(data['kind'])}).",
    ),
    LedgerEvent.MAY_HAVE_BEEN_SENT: lambda data, _: (
        "warn",
        f"A restore lost the history after {data['since']}. Attempt {data['attempt']} stands for "
        "whatever may have been sent since.",
    ),
    LedgerEvent.ARGUMENTS_SUPPLIED: lambda data, _: (
        "neutral",
        "A caller brought matching arguments.",
    ),
    LedgerEvent.IMPORTED_EVENT: lambda data, _: (
        "neutral",
        f"In the old ledger: {_words(data['type'])}.",
    ),
    LedgerEvent.IMPORTED: lambda data, actor: (
        "info",
        f"{actor} imported it from {data['source']}, as {_words(data['status'])}.",
    ),
}
