"""What a plan still needs, and from whom: `follow` counts its approvals against its stages. Pure.

Pages, notifications, admission and the agent's answer all read the `Chain` that it returns. The
auditor's checks count on their own, so that a mistake here cannot vouch for itself.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from approvals.models import Approval, Plan
from approvals.policy.rules import Route
from approvals.policy.stages import Decider, Stage
from effects.errors import Refused
from effects.web.roles import Role


@dataclass(frozen=True)
class Seat:
    """One person's authority, in their own hands or, for a time, in those of their stand-in."""

    holder: Any  # People are given by primary key.
    owner: Any
    groups: frozenset[str]  # The owner's, with those of their roles.
    label: str = ""  # "ana", or "ben (for ana)".
    starts_at: datetime | None = None
    ends_at: datetime | None = None

    def is_held(self, moment: datetime) -> bool:
        return not (self.starts_at and self.ends_at) or self.starts_at <= moment < self.ends_at

    def is_of(self, people: Collection[Any]) -> bool:
        return self.holder in people or self.owner in people


@dataclass(frozen=True)
class Need:
    """The approvals that a stage lacks from one of its groups, or from anyone in its role."""

    group: str | None
    missing: int
    seats: Sequence[Seat]  # Those that could still give them.


@dataclass(frozen=True)
class Progress:
    """How far one stage has come."""

    stage: Stage
    approvals: Sequence[Approval]
    needs: Sequence[Need]
    opened_at: datetime | None  # When the stage before it was met. None until then.
    members: Sequence[Seat]  # Those of its own groups, whether or not they may still approve.
    fallback_members: Sequence[Seat]
    fallback: Sequence[Seat]  # Those of the fallback group that could still approve.

    @property
    def escalates_at(self) -> datetime | None:
        return _escalates_at(self.stage, self.opened_at)

    def has_escalated(self, now: datetime) -> bool:
        return bool(self.needs and self.escalates_at and self.escalates_at <= now)

    def can_escalate(self, now: datetime, expires_at: datetime) -> bool:
        """Say whether the fallback group's time can come before the plan expires."""
        escalates_at = _escalates_at(self.stage, self.opened_at or now)
        return bool(escalates_at and escalates_at < expires_at)

    def needs_after(self, seat: Seat, now: datetime) -> list[Need]:
        """List what the stage would still lack after an approval from this seat."""
        for_all = seat in self.fallback and self.has_escalated(now)
        after = (
            replace(need, missing=need.missing - 1) if for_all or seat in need.seats else need
            for need in self.needs
        )
        return [need for need in after if need.missing]


@dataclass(frozen=True)
class Chain:
    now: datetime
    stages: Sequence[Progress]
    amenders: Collection[Any]
    ready_at: datetime | None  # When the last hold ends. None while approvals are missing.
    void: Mapping[Approval, Refused]  # Those that have stopped counting, and are not yet marked.
    latest_defect: Refused | None  # Why the latest approval does not count.
    changes_at: datetime | None  # When time alone next changes who may decide.

    @property
    def approvals(self) -> list[Approval]:
        """Those that count."""
        return [approval for each in self.stages for approval in each.approvals]

    @property
    def remaining(self) -> list[Progress]:
        return [each for each in self.stages if each.needs]

    @property
    def open(self) -> Progress | None:
        return next(iter(self.remaining), None)

    @property
    def asked(self) -> list[Seat]:
        """The seats from which the plan can be approved now."""
        if (stage := self.open) is None:
            return []
        seats = [seat for need in stage.needs for seat in need.seats]
        seats += stage.fallback if stage.has_escalated(self.now) else ()
        return list(dict.fromkeys(seats))

    @property
    def reached(self) -> list[Seat]:
        """The seats from which it can be declined: those of every stage that has opened."""
        approved = {(each.person_id, each.seat_id) for each in self.approvals}
        seats: list[Seat] = []
        for each in self.stages:
            if each.opened_at:
                seats += each.members
                seats += (
                    seat
                    for seat in each.fallback_members
                    if each.has_escalated(self.now) or (seat.holder, seat.owner) in approved
                )
        return seats


def follow(
    plan: Plan,
    route: Route,
    approvals: Sequence[Approval],
    seats: Sequence[Seat],
    amenders: Collection[Any],
    objections: Mapping[int, Refused | None],
    now: datetime,
) -> Chain:
    """Count the approvals in the order in which they were given.

    `objections` holds, by approval ID, what the caller found wrong with their signatures.
    """
    held = [seat for seat in seats if seat.is_held(now)]
    count = _Count(plan, route.stages, held, amenders)
    void, refusal = {}, None
    for approval in approvals:
        refusal = defect(approval, plan, now)
        if refusal is None:
            refusal = objections.get(approval.id) or count.add(approval)
            if refusal:
                void[approval] = refusal
        if refusal:
            count.ended[approval] = refusal

    stages = [count.progress(place) for place in range(len(route.stages))]
    chain = Chain(now, stages, amenders, None, void, refusal, None)
    times = [time for seat in seats for time in (seat.starts_at, seat.ends_at)]
    times.append(chain.open.escalates_at if chain.open else None)
    # A hold that was promised to an approver survives a policy that shortens it.
    hold = timedelta(seconds=route.rule.hold_seconds)
    hold_ends = [max(each.hold_until, each.created_at + hold) for each in chain.approvals]
    return replace(
        chain,
        ready_at=None if chain.open else max(hold_ends, default=now),
        changes_at=min((time for time in times if time and time > now), default=None),
    )


def defect(approval: Approval, plan: Plan, now: datetime) -> Refused | None:
    """Say why the approval's own row shows that it does not count for this plan, if it does."""
    who = approval.person.get_username()
    if approval.plan_id != plan.id or approval.digest != plan.digest:
        return Refused("approval_mismatch", f"{who} approved another plan or operation.")
    if approval.why_void:
        return Refused("approval_missing", approval.why_void)
    if approval.revoked_at:
        return Refused("approval_revoked", f"{who} took their approval back.")
    if approval.consumed_at and plan.open:
        return Refused("approval_consumed", f"The approval by {who} has been used.")
    if now >= approval.expires_at:
        return Refused("approval_expired", f"The approval by {who} has expired.")
    return None


class _Count:
    """The approvals that have been counted so far, by the place of their stage."""

    def __init__(
        self, plan: Plan, stages: Sequence[Stage], seats: Sequence[Seat], amenders: Collection[Any]
    ) -> None:
        self.plan, self.stages, self.seats, self.amenders = plan, stages, seats, amenders
        self.places = {stage.name: place for place, stage in enumerate(stages)}
        self.counted: list[list[Approval]] = [[] for _ in stages]
        self.missing = [dict.fromkeys(stage.groups or [None], stage.quorum) for stage in stages]
        self.opened_at = {0: plan.created_at}
        self.ended: dict[Approval, Refused] = {}

    def add(self, approval: Approval) -> Refused | None:
        """Count an approval, or say why it does not count."""
        who = approval.person.get_username()
        if (place := self._place_of(approval)) is None:
            why = f"The policy no longer has the stage for which {who} approved."
        elif cause := next(self._losses_before(place, approval), None):
            why = f"{cause.message} So the later approval by {who} is void."
        elif place not in self.opened_at:
            why = f"The approval by {who} is void, because an earlier stage is not met."
        elif self._repeats(approval):
            why = f"The approval by {who} is void, because it repeats one that counts."
        elif not (groups := self._groups_of(approval, place)):
            why = f"{who} lost the authority to approve this plan."
        else:
            self.counted[place].append(approval)
            for group in groups:
                self.missing[place][group] -= 1
            if max(self.missing[place].values()) <= 0:
                self.opened_at.setdefault(place + 1, approval.created_at)
            return None
        return Refused("approval_missing", why)

    def progress(self, place: int) -> Progress:
        stage = self.stages[place]
        in_role = [seat for seat in self.seats if self._is_in_role(seat, stage)]
        members = [seat for seat in in_role if not stage.groups or seat.groups & {*stage.groups}]
        fallback = [seat for seat in in_role if stage.fallback_group in seat.groups]
        used = {key for each in self.counted for a in each for key in (a.person_id, a.seat_id)}
        approved = {each.person_id for given in self.counted for each in given}

        def is_free(seat: Seat) -> bool:
            barred = seat.holder in approved or seat.owner in used
            return not (barred or self._has_amended(seat, stage))

        free = list(filter(is_free, members))
        needs = [
            Need(group, missing, [seat for seat in free if group is None or group in seat.groups])
            for group, missing in self.missing[place].items()
            if missing > 0
        ]
        given, opened_at = self.counted[place], self.opened_at.get(place)
        spare = list(filter(is_free, fallback))
        return Progress(stage, given, needs, opened_at, members, fallback, spare)

    def _place_of(self, approval: Approval) -> int | None:
        """Find the approval's stage. If a new policy lacks it, an unsigned one is for the first."""
        moved = 0 if self.stages and approval.signature is None else None
        return self.places.get(approval.stage, moved)

    def _losses_before(self, place: int, approval: Approval) -> Iterator[Refused]:
        """Find the earlier stages' approvals that ended after this one was given, and say why."""
        for earlier, refusal in self.ended.items():
            stood = earlier.revoked_at is None or earlier.revoked_at > approval.created_at
            if stood and self.places.get(earlier.stage, place) < place:
                yield refusal

    def _repeats(self, approval: Approval) -> bool:
        return any(
            each.person_id == approval.person_id or each.seat_id == approval.seat_id
            for given in self.counted
            for each in given
        )

    def _groups_of(self, approval: Approval, place: int) -> list[str | None]:
        """List the groups that an approval counts for. None stands for anyone in the role."""
        stage, key = self.stages[place], (approval.person_id, approval.seat_id)
        # A stand-in who is named anew has another seat, which the approval was not given from.
        own = (
            s for s in self.seats if (s.holder, s.owner) == key and s.is_held(approval.created_at)
        )
        seat = next(own, None)
        if not seat or not self._is_in_role(seat, stage) or self._has_amended(seat, stage):
            return []
        then = seat.groups if approval.groups is None else set(approval.groups)
        if (then - seat.groups) & {*stage.groups, stage.fallback_group}:
            return []
        escalates_at = _escalates_at(stage, self.opened_at[place])
        if stage.fallback_group in then and escalates_at and escalates_at <= approval.created_at:
            return list(self.missing[place])
        return [group for group in self.missing[place] if group is None or group in then]

    def _is_in_role(self, seat: Seat, stage: Stage) -> bool:
        if stage.role is Decider.SUBJECT:
            return {seat.holder, seat.owner} == {self.plan.subject_id}
        if stage.role is Decider.ADMIN:
            return seat.holder == seat.owner and Role.ADMIN.group_name in seat.groups
        return Role.APPROVER.group_name in seat.groups and not seat.is_of([self.plan.subject_id])

    def _has_amended(self, seat: Seat, stage: Stage) -> bool:
        """A subject may confirm their own amendment, because somebody else must approve it too."""
        return stage.role is not Decider.SUBJECT and seat.is_of(self.amenders)


def _escalates_at(stage: Stage, opened_at: datetime | None) -> datetime | None:
    if opened_at is None or stage.fallback_seconds is None:
        return None
    return opened_at + timedelta(seconds=stage.fallback_seconds)
