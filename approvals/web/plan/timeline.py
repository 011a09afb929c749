"""A plan's history in plain sentences, from proposal to receipt."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from approvals.authority import sequences
from approvals.event_types import GatewayEvent
from approvals.models import Plan
from approvals.plans import ADMINISTRATION
from approvals.policy.stages import CONFIRMATION, Decider
from effects import events
from effects.desk import narration
from effects.desk.narration import Data, Line
from effects.events import LedgerEvent
from effects.models import Event

# Months of probes make a long history, so its middle is left out. Django's admin has all of it.
SHOWN_AT_EACH_END = 40

_OF_AN_UNDO = re.compile(r"@[^/]+\.undo$")

Narration = tuple[str, str, str]  # A tone, a sentence, and a detail.


@dataclass(frozen=True)
class Timeline:
    lines: list[Line]
    left_out: int


def build(plan: Plan) -> Timeline:
    history = events.history(plan.stream)
    first = list(history[:SHOWN_AT_EACH_END])
    rest = history.filter(sequence__gt=SHOWN_AT_EACH_END).reverse()
    last = list(rest[:SHOWN_AT_EACH_END])[::-1] if len(first) == SHOWN_AT_EACH_END else []
    lines = [line for line in map(narrate, first + last) if not line.routine]
    return Timeline(lines, last[0].sequence - SHOWN_AT_EACH_END - 1 if last else 0)


def narrate(event: Event) -> Line:
    administrative = event.stream.startswith(events.stream_of(f"{ADMINISTRATION}/"))
    narrators = UNDO_NARRATORS if _OF_AN_UNDO.search(event.stream) else NARRATORS
    if narrator := (CHANGE_NARRATORS if administrative else narrators).get(event.type):
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # A damaged event.
            return Line(event.at, *narrator(event.data, event.actor or "Counterfoil"))
    return narration.narrate(event)


def _proposed(data: Data, actor: str) -> Narration:
    if predecessor := data.get("predecessor"):
        return "info", f"{actor} made this plan by amending {predecessor}.", ""
    return "info", f"{data['agent']} proposed it, acting for {data['subject']}.", ""


def _awaiting_approval(data: Data, actor: str) -> Narration:
    sentence = "Waiting for approval."
    if group := data.get("fallback_group"):
        sentence = f"The stage {_quote(data['stage'])} has escalated to the group {group}."
    elif data.get("stage") == CONFIRMATION.name:
        sentence = "Waiting for confirmation."
    elif stage := data.get("stage"):
        sentence = f"The stage {_quote(stage)} is open."
    return "wait", sentence, data.get("detail", "")


def _approval_given(data: Data, actor: str) -> Narration:
    did = "approved it"
    if data.get("role") == Decider.SUBJECT:
        did = "confirmed it"
    elif stage := data.get("stage"):
        did += f" in the stage {_quote(stage)}"
    return "good", f"{actor} {did}{_how_decided(data)}.", _quote(data.get("reason"))


def _approval_revoked(data: Data, actor: str) -> Narration:
    return "neutral", f"{actor} took an approval back.", ""


def _question_asked(data: Data, actor: str) -> Narration:
    return "wait", f"{actor} asked the agent question {data['question']}.", _quote(data["text"])


def _reply_given(data: Data, actor: str) -> Narration:
    sentence = f"The agent replied to question {data['question']}. Nobody has checked its words."
    return "neutral", sentence, _quote(data["text"])


def _declined(data: Data, actor: str) -> Narration:
    reason = data["detail"].removeprefix(f"Declined by {actor}: ")
    return "stop", f"{actor} declined it{_how_decided(data)}.", _quote(reason)


def _superseded(data: Data, actor: str) -> Narration:
    sentence = f"{actor} amended it. {data['successor']} takes its place."
    return "neutral", sentence, _quote(data.get("why"))


def _admitted(data: Data, actor: str) -> Narration:
    return "info", f"Authority checked once more, under policy revision {data['revision']}.", ""


def _restored(data: Data, actor: str) -> Narration:
    return "neutral", f"Restored, by {actor}.", data["detail"]


def _withdrawn(data: Data, actor: str) -> Narration:
    if data.get("reason") in (sequences.STOPPED, sequences.NOT_NEEDED):
        return "neutral", "Ended with its sequence.", data["detail"]
    return "neutral", "The agent withdrew it.", ""


def _with_detail(tone: str, sentence: str) -> Callable[[Data, str], Narration]:
    return lambda data, _: (tone, sentence, data.get("detail", ""))


def _how_decided(data: Data) -> str:
    standing_in = f", standing in for {data['on_behalf_of']}" if data.get("on_behalf_of") else ""
    return standing_in + (", and signed with a passkey" if data.get("signature") else "")


def _quote(words: str | None) -> str:
    return f"“{words}”" if words else ""


NARRATORS: Mapping[str, Callable[[Data, str], Narration]] = {
    GatewayEvent.PROPOSED: _proposed,
    GatewayEvent.AWAITING_APPROVAL: _awaiting_approval,
    GatewayEvent.APPROVAL_GIVEN: _approval_given,
    GatewayEvent.APPROVAL_REVOKED: _approval_revoked,
    GatewayEvent.APPROVAL_VOIDED: _with_detail("neutral", "An approval no longer counts."),
    GatewayEvent.QUESTION_ASKED: _question_asked,
    GatewayEvent.REPLY_GIVEN: _reply_given,
    GatewayEvent.APPROVED: _with_detail("info", "Cleared to be sent."),
    GatewayEvent.ADMITTED: _admitted,
    GatewayEvent.DECLINED: _declined,
    GatewayEvent.SUPERSEDED: _superseded,
    GatewayEvent.RESTORED: _restored,
    GatewayEvent.DENIED: _with_detail("stop", "Denied."),
    GatewayEvent.EXPIRED: _with_detail("neutral", "Expired."),
    GatewayEvent.WITHDRAWN: _withdrawn,
    GatewayEvent.UNDONE: lambda *_: ("neutral", "Its step and its undo are both applied.", ""),
}

UNDO_NARRATORS: Mapping[str, Callable[[Data, str], Narration]] = {
    **NARRATORS,
    GatewayEvent.APPROVED: _with_detail("info", "Approved, to be sent only if it is needed."),
}

# An admin's change has no agent and no provider, and is not sent anywhere.
CHANGE_NARRATORS: Mapping[str, Callable[[Data, str], Narration]] = {
    **NARRATORS,
    GatewayEvent.PROPOSED: lambda _, actor: ("info", f"{actor} asked for this change.", ""),
    GatewayEvent.APPROVED: _with_detail("info", "Enough admins have agreed."),
    GatewayEvent.WITHDRAWN: _with_detail("neutral", "Withdrawn."),
    LedgerEvent.CONFIRMED: lambda *_: ("good", "The change was made.", ""),
    LedgerEvent.REJECTED: lambda data, _: ("stop", "It was not made.", data.get("error", "")),
}
