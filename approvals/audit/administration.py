"""The checks of administrative plans, and of the changes that name one as their authority. Pure."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from approvals import plans
from approvals.audit import hash_chain
from approvals.audit.authority_history import AuthorityHistory
from approvals.audit.hash_chain import Link
from approvals.audit.rebuild import Rebuilt
from approvals.audit.report import Discrepancy, reading
from approvals.audit.tables import Record
from approvals.event_types import GatewayEvent as Event
from approvals.policy import parsing
from approvals.policy.rules import Policy, Route, Rule, Then
from approvals.policy.stages import Decider, Stage
from approvals.statuses import Status
from effects import canonical
from effects.events import stream_of

NAME = "Administration"
# The events that each kind of change may write, each once at most.
_EVENTS = {
    "activate_policy": {Event.POLICY_ACTIVATED},
    "add_person": {Event.PERSON_ADDED, Event.EMAIL_CHANGED, Event.RESET_SENT},
    "change_person": {Event.MEMBERSHIP_CHANGED, Event.EMAIL_CHANGED},
    "reactivate_person": {Event.PERSON_REACTIVATED},
    "deactivate_person": {Event.PERSON_DEACTIVATED},
    "name_stand_in": {Event.STAND_IN_NAMED},
    "add_agent": {Event.AGENT_ADDED, Event.DELEGATION_GRANTED},
    "delegate": {Event.DELEGATION_REVOKED, Event.DELEGATION_GRANTED},
    "replace_token": {Event.TOKEN_ROTATED},
}
_TAKING_AWAY = {Event.PERSON_DEACTIVATED, Event.DELEGATION_REVOKED, Event.RESET_SENT}
_GRANTING = set().union(*_EVENTS.values()) - _TAKING_AWAY


def is_administrative(plan: Record) -> bool:
    return plan.get("agent") == plan.get("action") == plans.ADMINISTRATION


def route(name: str, policy: Policy, rebuilt: Rebuilt) -> Route:
    """Say who had to agree to an administrative plan, under the policy that its permit names."""
    if policy.admin_quorum is None:
        raise Discrepancy(name, "Its policy revision has no quorum of admins.")
    if rebuilt.plan["subject"] not in _agreed_by(rebuilt):
        raise Discrepancy(name, "It lacks the approval of the change's author.")
    stage = Stage(NAME, quorum=policy.admin_quorum, role=Decider.ADMIN)
    return Route(Rule(NAME, Then.ASK), (stage,))


class Changes:
    """Pairs the events of agreed changes with their plans. A plan's stream follows its events."""

    def __init__(self, history: AuthorityHistory) -> None:
        self._history = history
        self._unpaired: defaultdict[str, list[Link]] = defaultdict(list)  # By the plan's stream.
        self._read_at_first: set[str] = set()
        self._shared_seen: set[str] = set()

    def add_events(self, stream: str, links: Sequence[Link]) -> None:
        for link in links:
            if "agreed_by" in link.data:
                self._unpaired[plan := stream_of(link.data["plan"])].append(link)
                if stream not in self._shared_seen:
                    self._read_at_first.add(plan)
        self._shared_seen.add(stream)

    def check_plan(self, stream: str, record: Record, rebuilt: Rebuilt) -> bool:
        """Check what a plan changed. Return whether it is an administrative one that was made."""
        links = self._unpaired.pop(stream, [])
        if not (is_administrative(rebuilt.plan) and rebuilt.plan["status"] == Status.APPLIED):
            for link in links:
                raise Discrepancy(str(link), "The plan that it names made no change.")
            return False
        if not links:
            raise Discrepancy(f"{stream}, plan", "It was applied, and no event shows its change.")
        row = record["plans"][0]
        arguments = plans.thaw(row["canonical"], row["digest"]).arguments
        allowed = set(_EVENTS[arguments["change"]])
        for link in links:
            with reading(str(link)):
                if link.type not in allowed or link.at < rebuilt.permit["created_at"]:
                    raise Discrepancy(str(link), "It is not the change that admins had agreed to.")
                allowed.remove(Event(link.type))
                _compare(link, arguments, rebuilt)
        return True

    def without_plans(self) -> Iterator[Discrepancy]:
        """For a whole history. A change made during the export may come without its plan."""
        for stream, links in self._unpaired.items():
            if stream in self._read_at_first:
                yield Discrepancy(str(links[0]), "The plan that it names is missing.")

    def count_unproved(self) -> int:
        """Count the events that gave authority while admins had to agree, with no plan to show."""
        links = (link for stream in self._history.links.values() for link in stream)
        alone = sum(
            link.type in _GRANTING
            and "agreed_by" not in link.data
            and link.data.get("agent") != plans.ADMINISTRATION
            and self._had_quorum(link)
            for link in links
        )
        return alone + sum(map(len, self._unpaired.values()))

    def _had_quorum(self, link: Link) -> bool:
        revisions = self._history.revisions
        number = max((n for n in revisions if revisions[n]["created_at"] <= link.at), default=0)
        if link.type == Event.POLICY_ACTIVATED:
            number = link.data["revision"] - 1
        with suppress(parsing.PolicyError):
            policy = self._history.policy(number) if number else None
            return bool(policy and policy.admin_quorum)
        return False


def _agreed_by(rebuilt: Rebuilt) -> list[str]:
    return [each["person"] for each in rebuilt.approvals.values() if each["consumed_at"]]


def _compare(link: Link, arguments: Record, rebuilt: Rebuilt) -> None:
    """Compare an event with the plan's arguments of the same names."""
    found, agreed = {**link.data, "actor": link.actor}, dict(arguments)
    agreed |= {"actor": rebuilt.plan["subject"], "agreed_by": _agreed_by(rebuilt)}
    if link.type == Event.POLICY_ACTIVATED:
        agreed["digest"] = canonical.digest(parsing.normalise(arguments["text"]))
    elif link.type == Event.STAND_IN_NAMED:
        agreed |= {"person": arguments["stand_in"], "absent": arguments["person"]}
        del agreed["stand_in"]  # In the event, that is the row's ID.
        if _plain("starts_at", agreed["starts_at"]) < _plain("starts_at", link.at):
            agreed["starts_at"] = link.at
    for key in sorted(found.keys() & agreed.keys()):
        if _plain(key, found[key]) != _plain(key, agreed[key]):
            hash_chain.compare(str(link), found, {key: agreed[key]}, "its plan says")


def _plain(key: str, value: Any) -> Any:
    """Undo the differences of spelling between a value as it was typed and as it was stored."""
    if isinstance(value, list):
        return {_plain(key, each) for each in value}
    if not isinstance(value, str):
        return value
    if key.endswith("_at"):
        return datetime.fromisoformat(value)
    return unicodedata.normalize("NFKC", value).strip()
