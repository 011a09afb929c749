"""Rebuild an operation's rows from its events, and compare them with the stored rows. Pure."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from approvals import plans, statuses
from approvals.audit import hash_chain
from approvals.audit.hash_chain import Link
from approvals.audit.report import Discrepancy, reading
from approvals.audit.tables import Record
from approvals.event_types import GatewayEvent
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
from effects.events import LedgerEvent

_PLAN_STATUSES = {
    EffectStatus.PREPARED: Status.IN_PROGRESS,
    EffectStatus.OUTCOME_UNKNOWN: Status.UNKNOWN,
    EffectStatus.RECONCILING: Status.UNKNOWN,
    EffectStatus.QUARANTINED: Status.QUARANTINED,
    EffectStatus.CONFIRMED: Status.APPLIED,
    EffectStatus.REJECTED: Status.NOT_APPLIED,
}
# The keys that are copied from an event's data to a row.
_PROPOSED = ("action", "version", "digest", "agent", "subject", "delegation", "note", "predecessor")
_IN_A_SEQUENCE = ("sequence", "step")
_FROM_ARGUMENTS = ("amount_minor", "currency", "payee")
_ADMITTED = ("digest", "subject", "delegation", "revision", "rule", "expires_at")
# The reasons for which a plan waits for a person whatever its rule says.
_ESCALATIONS = (
    *("amended", "cap_exceeded", "earlier_business_key", "lines_exceed_amount"),
    *("look_alike_unknown", "restored", "undone_before"),
    *("found_at_destination", "applied_after_all", "corrected", "step_disputed"),
)
# The columns that a bundle from an earlier release lacks, with the values that its rows have now.
_LATER_PLAN_COLUMNS = {"stage": None, "fallback_group": None, "private": False}
_LATER_PLAN_COLUMNS |= {"sequence": None, "step": None, "undone": False}
_NO_PLACE = {"position": None, "role": None}
_LATER_APPROVAL_COLUMNS = {"stage": "", "groups": None, "why_void": None}
_RECEIPT = ("output", "evidence", "provider_operation_id")


@dataclass
class Rebuilt:
    """The rows that an operation's events imply. Each is empty until an event creates it."""

    plan: Record = field(default_factory=dict)
    proposal: Record = field(default_factory=dict)  # The data of its `proposed` event.
    expires_at: str | None = None  # A review may shorten a plan's life without an event.
    approvals: dict[int, Record] = field(default_factory=dict)
    roles: dict[int, str | None] = field(default_factory=dict)  # By approval. None if older.
    escalated: bool = False  # Whether an event says that it needs a person whatever its rule says.
    signed: list[Link] = field(default_factory=list)  # Decisions that carry a signature.
    reached: dict[str, str] = field(default_factory=dict)  # When the plan first had each status.
    permit: Record = field(default_factory=dict)
    operation: Record = field(default_factory=dict)
    attempts: dict[int, Record] = field(default_factory=dict)
    sends: list[Link] = field(default_factory=list)
    ruled_out: set[int] = field(default_factory=set)  # Attempts that may be marked absent.

    def with_defaults(self, arguments: Record) -> Record:
        """Add the defaults that the policy read when the plan was proposed."""
        return {**self.proposal.get("defaults", {}), **arguments}


def from_events(links: Sequence[Link]) -> Rebuilt:
    rebuilt = Rebuilt()
    for link in links:
        with reading(str(link)):
            _apply_gateway_event(rebuilt, link)
            _apply_ledger_event(rebuilt, link)
        if status := rebuilt.plan.get("status"):
            rebuilt.reached.setdefault(status, link.at)
    return rebuilt


def compare(stream: str, record: Record, rebuilt: Rebuilt) -> None:
    def compare_one(noun: str, rows: list[Record], expected: Record) -> None:
        hash_chain.compare_rows(f"{stream}, {noun}", rows, {None: expected} if expected else {})

    compare_one("plan", [_LATER_PLAN_COLUMNS | row for row in record["plans"]], rebuilt.plan)
    for row in record["plans"]:
        with reading(f"{stream}, plan"):
            _check_plan(f"{stream}, plan", row, rebuilt)
    approvals = [_LATER_APPROVAL_COLUMNS | row for row in record["approvals"]]
    hash_chain.compare_rows(f"{stream}, approval", approvals, rebuilt.approvals, "id")
    compare_one("permit", [{"passed": None} | row for row in record["permits"]], rebuilt.permit)
    name = f"{stream}, operation"
    with reading(name):
        compare_one("operation", [_parsed(row) for row in record["operations"]], rebuilt.operation)
        for row in record["operations"]:
            _check_arguments(name, row, rebuilt)
    hash_chain.compare_rows(f"{stream}, attempt", record["attempts"], rebuilt.attempts, "number")
    for row in record["attempts"]:
        if row["absent"] and row["number"] not in rebuilt.ruled_out:
            name = f"{stream}, attempt {row['number']}"
            raise Discrepancy(name, "It is marked as never applied, and no event shows that.")


def _apply_gateway_event(rebuilt: Rebuilt, link: Link) -> None:
    data = link.data
    is_decision = link.type in (GatewayEvent.APPROVAL_GIVEN, GatewayEvent.DECLINED)
    if is_decision and data.get("signature") is not None:
        rebuilt.signed.append(link)
    if link.type == GatewayEvent.PROPOSED:
        _refuse_repeat(link, rebuilt.plan or rebuilt.operation)
        rebuilt.plan = {name: data.get(name) for name in (*_PROPOSED, *_FROM_ARGUMENTS)}
        rebuilt.proposal = dict(data)
        amended_by = link.actor if data.get("predecessor") else None
        rebuilt.plan |= {"amended_by": amended_by, "created_at": link.at}
        rebuilt.plan |= {"status": None, "declined_by": None, **_LATER_PLAN_COLUMNS}
        rebuilt.plan |= {name: data.get(name) for name in _IN_A_SEQUENCE}
        rebuilt.escalated = bool(data.get("predecessor"))
    elif link.type == GatewayEvent.UNDONE:
        if not rebuilt.plan.get("sequence"):
            raise Discrepancy(str(link), "Only a plan of a sequence can be undone.")
        rebuilt.plan["undone"] = True
    elif link.type == GatewayEvent.RESTORED:
        rebuilt.escalated = True
    elif link.type in tuple(Status) and link.type not in statuses.ADMITTED:
        _move_plan(rebuilt, link, link.type)
        if link.type == Status.DECLINED:
            rebuilt.plan["declined_by"] = link.actor
        if "quorum" in data:  # From a review. If no rule matched, the last rule stays.
            rebuilt.plan |= {"quorum": data["quorum"], "group": data.get("group")}
            rebuilt.plan["rule"] = data.get("rule", rebuilt.plan.get("rule"))
            rebuilt.plan |= {name: data.get(name) for name in ("stage", "fallback_group")}
            rebuilt.plan["private"] |= data.get("private", False)
            rebuilt.escalated |= data.get("reason") in _ESCALATIONS
        ends = (rebuilt.expires_at, data.get("expires_at"))
        rebuilt.expires_at = min(filter(None, ends), default=None)
    elif link.type == GatewayEvent.APPROVAL_GIVEN:
        _refuse_repeat(link, data["approval"] in rebuilt.approvals)
        if rebuilt.plan.get("status") != Status.AWAITING_APPROVAL:
            raise Discrepancy(str(link), "No plan was waiting for an approval then.")
        rebuilt.approvals[data["approval"]] = {
            **{name: data[name] for name in ("digest", "reason", "hold_until", "expires_at")},
            "person": link.actor,
            "signature": data.get("signature"),
            "seat": data.get("on_behalf_of", link.actor),
            "created_at": link.at,
            "revoked_at": None,
            "consumed_at": None,
            "stage": data.get("stage", ""),
            "groups": data.get("groups"),
            "why_void": None,
        }
        rebuilt.roles[data["approval"]] = data.get("role")
        if ("role" in data) != isinstance(data.get("groups"), list) or (
            "stage" in data and "role" not in data
        ):
            raise Discrepancy(str(link), "It has only some of a role, groups and a stage.")
    elif link.type == GatewayEvent.APPROVAL_REVOKED:
        rebuilt.approvals[data["approval"]]["revoked_at"] = link.at
    elif link.type == GatewayEvent.APPROVAL_VOIDED:
        rebuilt.approvals[data["approval"]] |= {"revoked_at": link.at, "why_void": data["detail"]}
    elif link.type == GatewayEvent.ADMITTED:
        _refuse_repeat(link, rebuilt.permit)
        _move_plan(rebuilt, link, Status.IN_PROGRESS.value)
        rebuilt.permit = {name: data[name] for name in _ADMITTED}
        rebuilt.permit |= {"approval_ids": data["approvals"], "created_at": link.at}
        rebuilt.permit["passed"] = data.get("passed")
        for key in data["approvals"]:
            if key not in rebuilt.approvals:
                raise Discrepancy(str(link), f"It rests on approval {key}, which was never given.")
            rebuilt.approvals[key]["consumed_at"] = link.at


def _apply_ledger_event(rebuilt: Rebuilt, link: Link) -> None:
    data = link.data
    is_new = link.type == LedgerEvent.PREPARED and "contract" in data
    if is_new or link.type == LedgerEvent.IMPORTED:
        _refuse_repeat(link, rebuilt.operation)
        _create_operation(rebuilt, link)
    elif link.type == LedgerEvent.ARGUMENTS_SUPPLIED:
        rebuilt.operation["guard"] = data.get("guard")
    elif link.type == LedgerEvent.MAY_HAVE_BEEN_SENT:  # A restore lost the send's own event.
        _add_attempt(rebuilt, link, data["since"], AttemptOutcome.UNKNOWN)
    elif link.type in tuple(EffectStatus):
        _move_operation(rebuilt, link, EffectStatus(link.type))

    if outcome := _outcome(link):
        rebuilt.attempts[data["attempt"]]["outcome"] = outcome
        if outcome in (*NEVER_LEFT, AttemptOutcome.REFUSED):
            rebuilt.ruled_out.add(data["attempt"])
    absent = data.get("answer") in (ProbeStatus.NOT_COMMITTED, ProbeStatus.REFUSED)
    if absent or link.type in (LedgerEvent.REJECTED, LedgerEvent.RETRY_AUTHORISED):
        rebuilt.ruled_out.update(rebuilt.attempts)


def _create_operation(rebuilt: Rebuilt, link: Link) -> None:
    data = link.data
    rebuilt.operation = {
        "contract_name": data["contract"],
        "contract_version": data["version"],
        "provider_key": data.get("provider_key"),
        "fingerprint": data["fingerprint"],
        "guard": data.get("guard"),
        "status": data.get("status", link.type),
        "attempt_count": data.get("attempts", 0),
        "output": data.get("output"),
    }
    # For an imported operation, the event has only the number of attempts.
    count = min(data.get("attempts", 0), contracts.MAX_IMPORTED_ATTEMPTS)
    rebuilt.attempts = {number + 1: {} for number in range(count)}
    if rebuilt.operation["status"] == EffectStatus.REJECTED:
        rebuilt.ruled_out.update(rebuilt.attempts)


def _move_operation(rebuilt: Rebuilt, link: Link, status: EffectStatus) -> None:
    operation, data = rebuilt.operation, link.data
    before = operation.get("status") or "unrecorded"
    if status not in contracts.MOVES.get(before, ()):
        raise Discrepancy(str(link), f"An operation that is {before} cannot become that.")
    operation["status"] = status.value
    if status is EffectStatus.DISPATCHED:
        _add_attempt(rebuilt, link, link.at, AttemptOutcome.SENDING)
        rebuilt.sends.append(link)
    elif status in FINAL:
        operation |= {name: data.get(name) for name in _RECEIPT}
    if rebuilt.permit:
        # A resend does not end the doubt about the first send.
        sent = Status.UNKNOWN if before in UNCERTAIN else Status.IN_PROGRESS
        rebuilt.plan["status"] = _PLAN_STATUSES.get(status, sent).value


def _add_attempt(rebuilt: Rebuilt, link: Link, started_at: str, outcome: AttemptOutcome) -> None:
    rebuilt.operation["attempt_count"] += 1
    hash_chain.compare(str(link), link.data, {"attempt": rebuilt.operation["attempt_count"]})
    row = {"sender": link.data["sender"], "started_at": started_at, "outcome": outcome.value}
    rebuilt.attempts[link.data["attempt"]] = row


def _outcome(link: Link) -> str | None:
    data = link.data
    if "outcome" in data:
        return str(data["outcome"])
    if link.type == LedgerEvent.OUTCOME_UNKNOWN and "attempt" in data:
        return AttemptOutcome.UNKNOWN.value
    if data.get("by") == "reply":
        succeeded = link.type == LedgerEvent.CONFIRMED
        return (AttemptOutcome.SUCCEEDED if succeeded else AttemptOutcome.REFUSED).value
    return None


def _move_plan(rebuilt: Rebuilt, link: Link, status: str) -> None:
    if not rebuilt.plan:
        raise Discrepancy(str(link), "No plan had been proposed.")
    before = rebuilt.plan["status"]
    if rebuilt.permit or status not in statuses.MOVES[before or Status.AWAITING_APPROVAL]:
        raise Discrepancy(str(link), f"It cannot happen to a plan that is {before}.")
    rebuilt.plan["status"] = status


def _refuse_repeat(link: Link, happened: object) -> None:
    if happened:
        raise Discrepancy(str(link), "It repeats what can happen only once.")


def _parsed(row: Record) -> Record:
    return row | {name: row[name] and json.loads(row[name]) for name in ("output", "evidence")}


def _check_plan(name: str, row: Record, rebuilt: Rebuilt) -> None:
    if canonical.digest(row["canonical"]) != row["digest"]:
        raise Discrepancy(name, "Its bytes do not match its digest.")
    document = plans.thaw(row["canonical"], row["digest"])
    expected: Record = {"action": document.action, "version": plans.stored_version(document)}
    place = document.sequence
    expected |= {"position": place.position, "role": place.role.value} if place else _NO_PLACE
    hash_chain.compare(name, _NO_PLACE | row, expected, "its bytes say")
    if bool(place) != bool(rebuilt.plan.get("sequence")):
        raise Discrepancy(name, "Its bytes and its events disagree on whether it is in a sequence.")
    # Only the action knows which arguments these came from, and a bundle has no actions.
    sources = [*rebuilt.with_defaults(document.arguments).values()]
    sources.append(rebuilt.proposal.get("fixed_currency"))
    values = {str(value) for value in sources if value is not None}
    values |= {value.upper() for value in values if len(value) == 3}
    amount = str(row["amount_minor"])
    if rebuilt.proposal.get("amount_converted") and _digits(amount) in map(_digits, values):
        values.add(amount)
    for column in _FROM_ARGUMENTS:
        if row[column] is not None and str(row[column]) not in values:
            raise Discrepancy(name, f"Its {column} is not in its bytes.")
    if rebuilt.expires_at and row["expires_at"] > rebuilt.expires_at:
        raise Discrepancy(name, f"Its life has been lengthened beyond {rebuilt.expires_at}.")


def _digits(number: str) -> str:
    """Return a number's significant digits, which are the same in major and minor units."""
    return number.lower().partition("e")[0].replace(".", "").strip("0")


def _check_arguments(name: str, row: Record, rebuilt: Rebuilt) -> None:
    if row["arguments"] is None and not rebuilt.sends:
        return  # It was imported, and no caller has supplied the arguments yet.
    if canonical.digest(row["arguments"] or "") != row["fingerprint"]:
        raise Discrepancy(name, "Its arguments do not match their fingerprint.")
