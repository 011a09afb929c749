"""An operation's rows as its events say they must be. Pure."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from approvals import plans, statuses
from approvals.audit import hash_chain
from approvals.audit.hash_chain import Link
from approvals.audit.records import Record
from approvals.audit.report import Wrong, reading
from approvals.statuses import Status
from effects import canonical, contracts
from effects.contracts import (
    FINAL,
    NEVER_LEFT,
    UNCERTAIN,
    AttemptOutcome,
    EffectStatus,
    ProbeStatus,
)

_PLAN_FOLLOWS = {
    EffectStatus.PREPARED: Status.IN_PROGRESS,
    EffectStatus.OUTCOME_UNKNOWN: Status.UNKNOWN,
    EffectStatus.RECONCILING: Status.UNKNOWN,
    EffectStatus.QUARANTINED: Status.QUARANTINED,
    EffectStatus.CONFIRMED: Status.APPLIED,
    EffectStatus.REJECTED: Status.NOT_APPLIED,
}
_PROPOSED = ("action", "version", "digest", "agent", "subject", "delegation", "note", "predecessor")
_COPIED = ("amount_minor", "currency", "payee")  # Out of the plan's arguments.
_ADMITTED = ("digest", "subject", "delegation", "revision", "rule", "expires_at")
_RECEIPT = ("output", "evidence", "provider_operation_id")


@dataclass
class Story:
    """Each record is empty until an event tells of it."""

    plan: Record = field(default_factory=dict)
    expires_at: str | None = None  # A review may shorten a plan's life without an event.
    approvals: dict[int, Record] = field(default_factory=dict)
    signed: list[Link] = field(default_factory=list)  # Decisions that carry a signature.
    permit: Record = field(default_factory=dict)
    operation: Record = field(default_factory=dict)
    attempts: dict[int, Record] = field(default_factory=dict)
    sends: list[Link] = field(default_factory=list)
    ruled_out: set[int] = field(default_factory=set)  # Attempts that may be marked absent.


def tell(links: Sequence[Link]) -> Story:
    story = Story()
    for link in links:
        with reading(str(link)):
            _heed_gateway(story, link)
            _heed_ledger(story, link)
    return story


def compare(stream: str, record: Record, story: Story) -> None:
    def match(noun: str, rows: list[Record], told: Record) -> None:
        hash_chain.match(f"{stream}, {noun}", rows, {None: told} if told else {})

    match("plan", record["plans"], story.plan)
    for row in record["plans"]:
        with reading(f"{stream}, plan"):
            _check_plan(f"{stream}, plan", row, story)
    hash_chain.match(f"{stream}, approval", record["approvals"], story.approvals, "id")
    match("permit", record["permits"], story.permit)
    name = f"{stream}, operation"
    with reading(name):
        match("operation", [_parsed(row) for row in record["operations"]], story.operation)
        for row in record["operations"]:
            _check_arguments(name, row, story)
    hash_chain.match(f"{stream}, attempt", record["attempts"], story.attempts, "number")
    for row in record["attempts"]:
        if row["absent"] and row["number"] not in story.ruled_out:
            name = f"{stream}, attempt {row['number']}"
            raise Wrong(name, "It is marked as never applied, and no event shows that.")


def _heed_gateway(story: Story, link: Link) -> None:
    data = link.data
    if link.type in ("approval_given", "declined") and data.get("signature") is not None:
        story.signed.append(link)
    if link.type == "proposed":
        _once(link, story.plan or story.operation)
        story.plan = {name: data.get(name) for name in (*_PROPOSED, *_COPIED)}
        amended_by = link.actor if data.get("predecessor") else None
        story.plan |= {"amended_by": amended_by, "created_at": link.at}
        story.plan |= {"status": None, "declined_by": None}
    elif link.type in tuple(Status) and link.type not in statuses.ADMITTED:
        _move_plan(story, link, link.type)
        if link.type == Status.DECLINED:
            story.plan["declined_by"] = link.actor
        if "quorum" in data:  # A review's finding. One that no rule fits leaves the last rule.
            story.plan |= {"quorum": data["quorum"], "group": data.get("group")}
            story.plan["rule"] = data.get("rule", story.plan.get("rule"))
        ends = (story.expires_at, data.get("expires_at"))
        story.expires_at = min(filter(None, ends), default=None)
    elif link.type == "approval_given":
        _once(link, data["approval"] in story.approvals)
        if story.plan.get("status") != Status.AWAITING_APPROVAL:
            raise Wrong(str(link), "No plan was waiting for an approval then.")
        story.approvals[data["approval"]] = {
            **{name: data[name] for name in ("digest", "reason", "hold_until", "expires_at")},
            "person": link.actor,
            "signature": data.get("signature"),
            "seat": data.get("on_behalf_of", link.actor),
            "created_at": link.at,
            "revoked_at": None,
            "consumed_at": None,
        }
    elif link.type == "approval_revoked":
        story.approvals[data["approval"]]["revoked_at"] = link.at
    elif link.type == "admitted":
        _once(link, story.permit)
        _move_plan(story, link, Status.IN_PROGRESS.value)
        story.permit = {name: data[name] for name in _ADMITTED}
        story.permit |= {"approval_ids": data["approvals"], "created_at": link.at}
        for key in data["approvals"]:
            if key not in story.approvals:
                raise Wrong(str(link), f"It rests on approval {key}, which was never given.")
            story.approvals[key]["consumed_at"] = link.at


def _heed_ledger(story: Story, link: Link) -> None:
    data = link.data
    if link.type == "imported" or (link.type == "prepared" and "contract" in data):
        _once(link, story.operation)
        _begin(story, link)
    elif link.type == "arguments_supplied":
        story.operation["guard"] = data.get("guard")
    elif link.type == "may_have_been_sent":  # In the history that a restore from backup lost.
        _add_attempt(story, link, data["since"], AttemptOutcome.UNKNOWN)
    elif link.type in tuple(EffectStatus):
        _move_operation(story, link, EffectStatus(link.type))

    if outcome := _outcome(link):
        story.attempts[data["attempt"]]["outcome"] = outcome
        if outcome in (*NEVER_LEFT, AttemptOutcome.REFUSED):
            story.ruled_out.add(data["attempt"])
    absent = data.get("answer") in (ProbeStatus.NOT_COMMITTED, ProbeStatus.REFUSED)
    if absent or link.type in ("rejected", "retry_authorised"):
        story.ruled_out.update(story.attempts)


def _begin(story: Story, link: Link) -> None:
    data = link.data
    story.operation = {
        "contract_name": data["contract"],
        "contract_version": data["version"],
        "provider_key": data.get("provider_key"),
        "fingerprint": data["fingerprint"],
        "guard": data.get("guard"),
        "status": data.get("status", link.type),
        "attempt_count": data.get("attempts", 0),
        "output": data.get("output"),
    }
    # Of another ledger's attempts, the event has only the count.
    count = min(data.get("attempts", 0), contracts.MAX_IMPORTED_ATTEMPTS)
    story.attempts = {number + 1: {} for number in range(count)}
    if story.operation["status"] == EffectStatus.REJECTED:
        story.ruled_out.update(story.attempts)


def _move_operation(story: Story, link: Link, status: EffectStatus) -> None:
    operation, data = story.operation, link.data
    before = operation.get("status")
    if status not in contracts.MOVES.get(before or "", ()):
        raise Wrong(str(link), f"An operation that is {before or 'unrecorded'} cannot become that.")
    operation["status"] = status.value
    if status is EffectStatus.DISPATCHED:
        _add_attempt(story, link, link.at, AttemptOutcome.SENDING)
        story.sends.append(link)
    elif status in FINAL:
        operation |= {name: data.get(name) for name in _RECEIPT}
    if story.permit:
        # A resend does not end the doubt about the first send.
        sent = Status.UNKNOWN if before in UNCERTAIN else Status.IN_PROGRESS
        story.plan["status"] = _PLAN_FOLLOWS.get(status, sent).value


def _add_attempt(story: Story, link: Link, started_at: str, outcome: AttemptOutcome) -> None:
    story.operation["attempt_count"] += 1
    hash_chain.agree(str(link), link.data, {"attempt": story.operation["attempt_count"]})
    told = {"sender": link.data["sender"], "started_at": started_at, "outcome": outcome.value}
    story.attempts[link.data["attempt"]] = told


def _outcome(link: Link) -> str | None:
    data = link.data
    if "outcome" in data:
        return str(data["outcome"])
    if link.type == "outcome_unknown" and "attempt" in data:
        return AttemptOutcome.UNKNOWN.value
    if data.get("by") == "reply":
        succeeded = link.type == "confirmed"
        return (AttemptOutcome.SUCCEEDED if succeeded else AttemptOutcome.REFUSED).value
    return None


def _move_plan(story: Story, link: Link, status: str) -> None:
    if not story.plan:
        raise Wrong(str(link), "No plan had been proposed.")
    before = story.plan["status"]
    if story.permit or status not in statuses.MOVES[before or Status.AWAITING_APPROVAL]:
        raise Wrong(str(link), f"It cannot happen to a plan that is {before}.")
    story.plan["status"] = status


def _once(link: Link, happened: object) -> None:
    if happened:
        raise Wrong(str(link), "It repeats what can happen only once.")


def _parsed(row: Record) -> Record:
    return row | {name: row[name] and json.loads(row[name]) for name in ("output", "evidence")}


def _check_plan(name: str, row: Record, story: Story) -> None:
    if canonical.digest(row["canonical"]) != row["digest"]:
        raise Wrong(name, "Its bytes do not match its digest.")
    document = plans.thaw(row["canonical"], row["digest"])
    hash_chain.agree(
        name, row, {"action": document.action, "version": document.version}, "its bytes say"
    )
    # Which arguments these were copied from is the action's knowledge, which a bundle lacks.
    values = {str(value) for value in document.arguments.values()}
    values |= {value.upper() for value in values if len(value) == 3}
    for column in _COPIED:
        if row[column] is not None and str(row[column]) not in values:
            raise Wrong(name, f"Its {column} is not in its bytes.")
    if story.expires_at and row["expires_at"] > story.expires_at:
        raise Wrong(name, f"Its life has been lengthened beyond {story.expires_at}.")


def _check_arguments(name: str, row: Record, story: Story) -> None:
    if row["arguments"] is None and not story.sends:
        return  # Imported, and no caller has brought them yet.
    if canonical.digest(row["arguments"] or "") != row["fingerprint"]:
        raise Wrong(name, "Its arguments do not match their fingerprint.")
