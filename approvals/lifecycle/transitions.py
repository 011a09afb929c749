"""Lock a plan, write its status and record its events. No other module writes a plan's state.

`review` chooses the status until admission. From then on `guard` does, up to `applied`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from django.db import DEFAULT_DB_ALIAS
from django.db.models import QuerySet

from approvals import models
from approvals.authority import business_keys, caps, delegations, locks, policies
from approvals.event_types import GatewayEvent
from approvals.models import Delegation, Plan, PolicyRevision
from approvals.notifications import notices
from approvals.policy.rules import Policy
from approvals.statuses import FINAL, MOVES, OPEN, SPENDING, Status
from effects import canonical, events, interface, seam, sql
from effects.errors import NotFound
from effects.host import wakeups

_STATE = tuple(field.attname for field in Plan._meta.concrete_fields if field.name in Plan.STATE)


class Move(NamedTuple):
    plan: Plan
    status: Status
    reason: str | None
    detail: str


@dataclass
class PlanContext:
    """A plan with the time and the authority that it is judged by. It holds no lock."""

    plan: Plan
    now: datetime
    delegation: Delegation
    revision: PolicyRevision | None
    policy: Policy
    policy_error: str | None


class LockedPlan(PlanContext):
    """A plan that was read under its locks, and may be changed until the transaction ends."""

    def note(self, event_type: GatewayEvent, actor: str | None = None, /, **data: object) -> None:
        data = {key: value for key, value in data.items() if value is not None}
        events.append_all([events.Draft(self.plan.stream, event_type, self.now, actor, data)])

    def save(self, status: Status, reason: str | None, detail: str) -> None:
        move([Move(self.plan, status, reason, detail)], self.now)

    def end(
        self, status: Status, actor: str | None, reason: str, detail: str, /, **data: object
    ) -> None:
        """End an open plan because a person or its agent asked, or its sequence has stopped."""
        self.note(GatewayEvent(status), actor, reason=reason, detail=detail, **data)
        self.save(status, reason, detail)


class NewPlan(LockedPlan):
    """A locked plan that has no row yet. Its first review inserts it."""

    def save(self, status: Status, reason: str | None, detail: str) -> None:
        plan = self.plan
        _set_status(plan, status, self.now, reason, detail)
        sql.insert(Plan, [plan])
        plan._state.adding, plan._state.db = False, DEFAULT_DB_ALIAS
        notices.queue_status_change(plan, None, self.now)
        if status is Status.APPROVED:
            caps.reserve(plan, self.now)
            wakeups.notify(interface.topic(plan.action, plan.version))


@dataclass
class LockedSequence:
    """A sequence whose plans are all locked. They are the very objects of its `members`."""

    sequence: models.Sequence
    plans: list[LockedPlan]

    def __getitem__(self, plan: Plan) -> LockedPlan:
        return next(each for each in self.plans if each.plan.id == plan.id)

    @property
    def now(self) -> datetime:
        return self.plans[0].now


def find(plan_id: str) -> Plan:
    if plan := sql.find(Plan, "id", canonical.storable(plan_id)):
        return plan
    raise not_found(plan_id)


def not_found(plan_id: str) -> NotFound:
    return NotFound(f"There is no operation {plan_id.partition('/')[2] or plan_id}.")


@contextmanager
def lock(name: str, plan: Plan, successor: Plan | None = None) -> Iterator[LockedPlan]:
    """Open a transaction, lock the plan and read it again."""
    with seam.commit(name):
        yield lock_and_read(plan, successor)


def lock_and_read(plan: Plan, successor: Plan | None = None) -> LockedPlan:
    """Do as `lock` does, in a transaction that is already open."""
    if plan.sequence:
        return _lock_and_read_sequence(plan.sequence)[plan]
    plans = [plan, successor] if successor else [plan]
    locks.to_rely_on_authority(plan.agent_id)
    revision, policy, policy_error = policies.in_force()
    # Only a new plan takes a business key: one that has ended never becomes live again.
    keys = chain(*business_keys.lock_names([successor])) if successor else ()
    # The columns that name these locks never change, so they could be read beforehand.
    seam.lock([*caps.lock_names(policy, plan), *keys], [each.stream for each in plans])
    now = seam.now()
    plan, delegation = sql.get(Plan, plan.id), delegations.get(plan.delegation_id)
    return LockedPlan(plan, now, delegation, revision, policy, policy_error)


@contextmanager
def lock_sequence(name: str, sequence: models.Sequence) -> Iterator[LockedSequence]:
    """Open a transaction, lock every plan of the sequence, and read them all again."""
    with seam.commit(name):
        yield _lock_and_read_sequence(sequence)


def _lock_and_read_sequence(sequence: models.Sequence) -> LockedSequence:
    locks.to_rely_on_authority(sequence.agent_id)
    in_force, plans = policies.in_force(), sequence.members
    scopes = chain(*(caps.lock_names(in_force.policy, each) for each in plans))
    seam.lock(scopes, [each.stream for each in plans])
    now, sequence = seam.now(), sql.get(models.Sequence, sequence.id)
    delegation = delegations.get(plans[0].delegation_id)
    return LockedSequence(
        sequence, [LockedPlan(each, now, delegation, *in_force) for each in sequence.members]
    )


def as_stored(new: LockedSequence) -> LockedSequence:
    """Go on with a sequence whose plans have just been inserted."""
    return LockedSequence(new.sequence, [LockedPlan(**vars(each)) for each in new.plans])


@contextmanager
def lock_new(
    name: str, plans: Sequence[Plan]
) -> Iterator[tuple[list[LockedPlan], list[list[int]]]]:
    """Do as `lock` does for several drafted plans, in one transaction.

    Also yield the places of those that have no row, in rounds. No two of a round share a lock.
    """
    with seam.commit(name):
        authority = [locks.of_authority(each.agent_id) for each in plans]
        seam.lock(*zip(*authority, strict=True), shared=True)
        revision, policy, policy_error = policies.in_force()
        keys = business_keys.lock_names(plans)
        scopes = [[*caps.lock_names(policy, each), *keys[n]] for n, each in enumerate(plans)]
        # Two requests for one sequence may name their steps differently, and so share no stream.
        whole = [each.sequence.topic for each in plans if each.sequence]
        seam.lock(chain(*scopes), [*(each.stream for each in plans), *whole])
        now = seam.now()
        stored = {each.id: each for each in sql.load(Plan, "id", [each.id for each in plans])}
        plans = [stored.get(each.id, each) for each in plans]
        granted = delegations.by_id(each.delegation_id for each in plans)
        locked = [
            (LockedPlan if each.id in stored else NewPlan)(
                each, now, granted[each.delegation_id], revision, policy, policy_error
            )
            for each in plans
        ]
        names = {n: [p.stream, *scopes[n]] for n, p in enumerate(plans) if p.id not in stored}
        yield locked, _in_rounds(names)


def _in_rounds(lock_names: dict[int, list[str]]) -> list[list[int]]:
    """Put each place in the round after the last one that shares a lock with it."""
    rounds: defaultdict[int, list[int]] = defaultdict(list)
    first_free: dict[str, int] = {}
    for place, names in lock_names.items():
        number = max(first_free.get(name, 0) for name in names)
        rounds[number].append(place)
        first_free |= dict.fromkeys(names, number + 1)
    return list(rounds.values())


def read_locked(plan_ids: Sequence[str]) -> list[LockedPlan]:
    """Read approved plans whose authority and streams the open commit has locked.

    They need no lock on a cap: each has its reservation, and is judged by earlier ones only.
    """
    plans = sql.load(Plan, "id", plan_ids)
    _lock_sequence_rows(plans)
    now = seam.now()
    granted = delegations.by_id(plan.delegation_id for plan in plans)
    policy = policies.in_force()
    return [LockedPlan(plan, now, granted[plan.delegation_id], *policy) for plan in plans]


def unlocked(plan: Plan, now: datetime) -> PlanContext:
    """Gather what a page needs to judge the plan without writing anything."""
    return PlanContext(plan, now, plan.delegation, *policies.in_force())


def move(moves: Sequence[Move], now: datetime) -> None:
    """Write the new states of stored plans. The caller holds the locks of their streams."""
    changes = []
    for plan, status, reason, detail in moves:
        before = plan.status
        if status not in MOVES[before]:
            raise RuntimeError(f"Plan {plan.id} cannot go from {before} to {status}.")
        _set_status(plan, status, now, reason, detail)
        changes.append((plan, before))
    sql.update(Plan, _STATE, ("id", "status"), [(p, (p.id, before)) for p, before in changes])

    topics = []
    advance_soon([plan for plan, before in changes if plan.status != before], now)
    for plan, before in changes:
        if plan.status == before:
            continue
        notices.queue_status_change(plan, before, now)
        if plan.status in SPENDING and before not in SPENDING:
            caps.reserve(plan, now)
        elif before in SPENDING and plan.status not in SPENDING:
            caps.release(plan)
        if plan.status == Status.APPROVED:
            topics.append(interface.topic(plan.action, plan.version))
        elif plan.final or plan.status == Status.QUARANTINED:
            topics.append(plan.stream)  # For an agent that waits.
    wakeups.notify(*topics)


def review_soon(plans: QuerySet[Plan], now: datetime) -> None:
    """Have a worker judge the open ones again, because their authority has changed."""
    plans.filter(status__in=OPEN).update(due_at=now)
    wakeups.notify(wakeups.WORK)


def advance_soon(plans: Sequence[Plan], now: datetime) -> None:
    """Have a worker review the sequences of these plans. The caller holds the plans' locks."""
    if keys := {plan.sequence_id for plan in plans if plan.sequence_id}:
        _lock_sequence_rows(plans)
        models.Sequence.objects.filter(id__in=keys, due_at=None).update(due_at=now)
        wakeups.notify(wakeups.WORK)


def _lock_sequence_rows(plans: Sequence[Plan]) -> None:
    """Take several rows in one order. Another batch may hold other plans of the same sequences."""
    if len(keys := {plan.sequence_id for plan in plans if plan.sequence_id}) > 1:
        rows = models.Sequence.objects.filter(id__in=keys).select_for_update(no_key=True)
        list(rows.order_by("id").values_list("id"))


def _set_status(plan: Plan, status: Status, now: datetime, reason: str | None, detail: str) -> None:
    plan.status, plan.reason, plan.detail = status.value, reason, detail
    if status not in OPEN:
        plan.due_at = None
    if status in FINAL:
        plan.ended_at = now
