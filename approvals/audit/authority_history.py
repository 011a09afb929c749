"""Past policies, delegations, people, stand-ins and passkeys, rebuilt from the shared streams."""

from collections.abc import Callable
from typing import Any

from approvals.audit import hash_chain
from approvals.audit.hash_chain import Link
from approvals.audit.memberships import Memberships, Standing
from approvals.audit.report import Discrepancy, reading
from approvals.audit.scopes import SHARED
from approvals.audit.tables import Record
from approvals.event_types import GatewayEvent
from approvals.history import AGENTS, POLICY
from approvals.passkeys.signatures import Enrolment
from approvals.policy import parsing
from approvals.policy.rules import Policy
from effects import canonical

_GRANT_KEYS = ("agent", "subject", "actions", "limit_minor", "limit_currency", "expires_at")
_CHANGES_OF_STANDING = (
    GatewayEvent.PERSON_ADDED,
    GatewayEvent.MEMBERSHIP_CHANGED,
    GatewayEvent.PERSON_DEACTIVATED,
    GatewayEvent.PERSON_REACTIVATED,
)


class AuthorityHistory:
    def __init__(self, check_signer: Callable[[str, str], None]) -> None:
        self._check_signer = check_signer
        self._passkeys: dict[str, Record] = {}
        self.links: dict[str, list[Link]] = {name: [] for name in SHARED}
        self.revisions: dict[int, Record] = {}
        self.delegations: dict[int, Record] = {}
        self.stand_ins: dict[int, Record] = {}
        self.memberships = Memberships()
        self._texts: dict[str, str] = {}  # By digest.
        self._policies: dict[int, Policy] = {}
        # When each was last relied on. The event that ended it may be read only after that use.
        self._last_used: dict[tuple[str, object], str] = {}

    def extend(self, record: Record) -> None:
        """Apply the next part of a shared stream, and compare the table as it was after it."""
        name, known = record["name"], self.links[record["name"]]
        new = hash_chain.verify(name, record["events"], known[-1] if known else None)
        known += new
        for link in new:
            with reading(str(link)):
                self.apply(link)
        if name == POLICY:
            rows = record["revisions"]
            self._texts = {canonical.digest(row["text"]): row["text"] for row in rows}
            hash_chain.compare_rows("policy revision", rows, self.revisions, "number")
            for row in rows:
                if canonical.digest(row["text"]) != row["digest"]:
                    label = f"policy revision {row['number']}"
                    raise Discrepancy(label, "Its text does not match its digest.")
        elif name == AGENTS:
            hash_chain.compare_rows("delegation", record["delegations"], self.delegations, "id")
        else:
            hash_chain.compare_rows("stand-in", record["stand_ins"], self.stand_ins, "id")

    def policy(self, number: int) -> Policy | None:
        if number not in self._policies:
            if (text := self._texts.get(self.revisions[number]["digest"])) is None:
                return None
            self._policies[number] = parsing.parse(text)
        return self._policies[number]

    def was_active(self, number: int, at: str) -> bool:
        self._record_use("revision", number, at)
        # Both ends are inclusive: of two events in one clock tick, either may have come first.
        revision, successor = self.revisions.get(number), self.revisions.get(number + 1)
        if revision is None or at < revision["created_at"]:
            return False
        return successor is None or at <= successor["created_at"]

    def was_in_force(self, delegation_id: int, at: str) -> bool:
        self._record_use("delegation", delegation_id, at)
        if (delegation := self.delegations.get(delegation_id)) is None:
            return False
        ends = (delegation["revoked_at"], delegation["expires_at"])
        return delegation["created_at"] <= at and all(at <= end for end in ends if end)

    def held(self, person: str, standing: Standing, since: str, until: str) -> bool:
        if held := self.memberships.held(person, standing, since, until):
            self._record_use("the standing of", f"{person} as {standing}", until)
        return held

    def stood_in(self, person: str, absent: str, since: str, until: str) -> bool:
        """Say whether one naming of the stand-in covered both times."""
        for key, each in self.stand_ins.items():
            ends_at = each["cancelled_at"] or each["ends_at"]
            in_force = each["starts_at"] <= since and until <= ends_at
            if in_force and (each["person"], each["absent"]) == (person, absent):
                self._record_use("stand-in", key, until)
                return True
        return False

    def passkey(self, credential_id: str, at: str) -> Enrolment | None:
        """Return the passkey if it was enrolled, and not yet removed, at that time."""
        self._record_use("passkey", credential_id, at)
        row = self._passkeys.get(credential_id)
        if row and row["created_at"] <= at <= (row["removed_at"] or at):
            return Enrolment.from_event(row)
        return None

    def _record_use(self, kind: str, key: object, at: str) -> None:
        self._last_used[kind, key] = max(at, self._last_used.get((kind, key), at))

    def _check_unused_since(self, kind: str, key: object, link: Link) -> None:
        if link.at < self._last_used.get((kind, key), link.at):
            raise Discrepancy(str(link), f"It ended {kind} {key}, which was used afterwards.")

    def apply(self, link: Link) -> None:
        """Apply one event to the tables that are rebuilt from it."""
        data = link.data
        match link.stream, link.type:
            case "policy", GatewayEvent.POLICY_ACTIVATED:
                if data["revision"] != len(self.revisions) + 1:
                    raise Discrepancy(str(link), "Its revision is not the next in order.")
                row = {"digest": data["digest"], "author": link.actor, "created_at": link.at}
                self.revisions[data["revision"]] = row
                self._check_unused_since("revision", data["revision"] - 1, link)
            case "agents", GatewayEvent.DELEGATION_GRANTED:
                row = {name: data[name] for name in _GRANT_KEYS}
                row |= {"created_at": link.at, "revoked_at": None}
                self._add(link, self.delegations, data["delegation"], row)
            case "agents", GatewayEvent.DELEGATION_REVOKED:
                self.delegations[data["delegation"]]["revoked_at"] = link.at
                self._check_unused_since("delegation", data["delegation"], link)
            case "people", change if change in _CHANGES_OF_STANDING:
                for lost in sorted(self.memberships.apply(link)):
                    self._check_unused_since("the standing of", f"{data['person']} as {lost}", link)
            case "people", GatewayEvent.STAND_IN_NAMED:
                row = {name: data[name] for name in ("person", "absent", "starts_at", "ends_at")}
                self._add(link, self.stand_ins, data["stand_in"], row | {"cancelled_at": None})
            case "people", GatewayEvent.STAND_IN_CANCELLED:
                self.stand_ins[data["stand_in"]]["cancelled_at"] = link.at
                self._check_unused_since("stand-in", data["stand_in"], link)
            case "people", GatewayEvent.PASSKEY_ENROLLED:
                if not Enrolment.from_event(data).is_sealed(data["key"], data["seal"]):
                    raise Discrepancy(str(link), "Its seal does not hold.")
                self._check_signer(str(link), data["key"])
                row = data | {"created_at": link.at, "removed_at": None}
                self._add(link, self._passkeys, data["credential_id"], row)
            case "people", GatewayEvent.PASSKEY_REMOVED | GatewayEvent.PASSKEYS_RESET:
                for key in self._passkeys.keys() & data["credential_ids"]:
                    self._passkeys[key]["removed_at"] = self._passkeys[key]["removed_at"] or link.at
                    self._check_unused_since("passkey", key, link)

    def _add(self, link: Link, table: dict[Any, Record], key: object, row: Record) -> None:
        if key in table:
            raise Discrepancy(str(link), "It grants again what an earlier event granted.")
        table[key] = row
