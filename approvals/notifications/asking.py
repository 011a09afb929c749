"""Asking and reminding those whose turn it is at a waiting plan.

Each review compares the plan's chain with its `Asked` row, and queues what is new. So every cause
of a new turn is handled alike, and the plan's lock keeps two workers from saying anything twice.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import F, Q, QuerySet, Value

from approvals.authority.chain import Chain, Progress
from approvals.models import Asked, Channel, Plan, Reminder
from approvals.notifications import audience, configuration, dead_ends, notices
from approvals.notifications.wording import Event
from approvals.statuses import Status

# Long enough to come out of a meeting. A short-lived plan gets its reminder at half time.
REMINDER_LEAD = timedelta(hours=1)


class _Turn(NamedTuple):
    """A waiting plan, with whom it asks now and what had been queued for it."""

    plan: Plan
    asked: Asked
    earlier: Asked | None

    @property
    def before(self) -> Asked:
        """What had been queued for the stage that is open now."""
        return self.earlier if self.earlier and self.earlier.place == self.asked.place else Asked()


def after_review(about: Plan, chains: Mapping[Plan, Chain | None], *, is_new: bool) -> None:
    """Queue what a review gives cause for. The caller has saved the plans, under lock.

    They are one plan, or all the waiting plans of a sequence, which share each message.
    """
    opened = [(plan, chain, chain.open) for plan, chain in chains.items() if chain and chain.open]
    if not (opened and configuration.channels()):
        return
    now, stored = opened[0][1].now, {} if is_new else Asked.objects.in_bulk([p.id for p in chains])
    turns = [_Turn(each[0], _asked_by(*each), stored.get(each[0].id)) for each in opened]

    fresh = _people(turn.asked for turn in turns) - _people(turn.before for turn in turns)
    # Slack and the webhook hear of groups, and not of each person who joins one.
    known = [turn.before.deciders for turn in turns]
    on = [Channel.MAIL] if all(turn.asked.deciders in known for turn in turns) else Channel
    notices.queue(Event.WAITING, about, now, audience.with_keys(fresh), on=on, first=is_new)
    _remind(about, turns, fresh, now)

    told = {turn.earlier.dead_end for turn in turns if turn.earlier}
    if any(turn.plan.dead_end and turn.plan.dead_end not in told for turn in turns):
        notices.queue(Event.DEAD_END, about, now, on=[Channel.WEBHOOK])
        dead_ends.tell_admins(now)
    for turn in turns:
        turn.asked.save(force_insert=turn.earlier is None)


def to_remind(now: datetime) -> list[QuerySet[Plan]]:
    """List the plans that need a review now to queue a reminder: before expiry, and of a stage."""
    if not configuration.channels():
        return []
    waiting = Plan.objects.filter(status=Status.AWAITING_APPROVAL, expires_at__gt=now)
    left, elapsed = F("expires_at") - Value(now), Value(now) - F("created_at")
    expiring = Q(expires_at__lte=now + REMINDER_LEAD, left__lte=elapsed, reminder=None)
    return [
        waiting.alias(left=left).filter(expiring).order_by("expires_at"),
        waiting.filter(asked__remind_at__lte=now).order_by("asked__remind_at"),
    ]


def _remind(about: Plan, turns: list[_Turn], fresh: set[str], now: datetime) -> None:
    """Queue a reminder if one is due, and keep the time of each that is not."""
    timed = [(t, t.before.remind_at) for t in turns if t.asked.remind_at and t.before.remind_at]
    due = _people(turn.asked for turn, remind_at in timed if remind_at <= now)
    if _note_expiring([turn.plan for turn in turns], now):
        everyone = _people(turn.asked for turn in turns)
        notices.queue(Event.EXPIRING, about, now, audience.with_keys(everyone))
    elif due - fresh:
        notices.queue(Event.REMINDER, about, now, audience.with_keys(due - fresh))
    for turn, remind_at in timed:
        is_covered = remind_at <= now or (due and due >= {*turn.asked.people})
        if turn.asked.remind_at and not is_covered:
            turn.asked.remind_at = min(turn.asked.remind_at, remind_at)


def _note_expiring(plans: list[Plan], now: datetime) -> bool:
    """Record the one warning before expiry for all these plans, if it is due for any."""
    expiring = {plan for plan in plans if _is_expiring(plan, now)}
    if not expiring or Reminder.objects.filter(plan__in=expiring).count() == len(expiring):
        return False
    Reminder.objects.bulk_create([Reminder(plan=plan) for plan in plans], ignore_conflicts=True)
    return True


def _people(rows: Iterable[Asked]) -> set[str]:
    return {key for asked in rows for key in asked.people}


def _asked_by(plan: Plan, chain: Chain, current: Progress) -> Asked:
    stage, now = current.stage, chain.now
    return Asked(
        plan=plan,
        place=chain.stages.index(current),
        deciders=[stage.role.value, *stage.groups, *filter(None, [plan.fallback_group])],
        people=sorted({str(seat.holder) for seat in chain.asked}),
        remind_at=now + timedelta(seconds=stage.remind_seconds) if stage.remind_seconds else None,
        dead_end=plan.dead_end or "",
    )


def _is_expiring(plan: Plan, now: datetime) -> bool:
    return plan.expires_at - now <= min(REMINDER_LEAD, now - plan.created_at)
