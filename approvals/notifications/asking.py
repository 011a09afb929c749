"""Asking and reminding those whose turn it is at a waiting plan.

Each review compares the plan's chain with its `Asked` row, and queues what is new. So every cause
of a new turn is handled alike, and the plan's lock keeps two workers from saying anything twice.
"""

from datetime import datetime, timedelta

from django.db.models import F, Q, QuerySet, Value

from approvals.authority.chain import Chain, Progress
from approvals.models import Asked, Channel, Plan, Reminder
from approvals.notifications import audience, configuration, dead_ends, notices
from approvals.notifications.wording import Event
from approvals.statuses import Status

# Long enough to come out of a meeting. A short-lived plan gets its reminder at half time.
REMINDER_LEAD = timedelta(hours=1)


def after_review(plan: Plan, chain: Chain | None, *, is_new: bool) -> None:
    """Queue what the review of this plan gives cause for. The caller has saved it, under lock."""
    if not (chain and chain.open and configuration.channels()):
        return
    now, asked = chain.now, _asked_by(plan, chain, chain.open)
    earlier = None if is_new else Asked.objects.filter(plan=plan).first()
    before = earlier if earlier and earlier.place == asked.place else Asked()

    fresh = {*asked.people} - {*before.people}
    # Slack and the webhook hear of groups, and not of each person who joins one.
    on = [Channel.MAIL] if asked.deciders == before.deciders else Channel
    notices.queue(Event.WAITING, plan, now, audience.with_keys(fresh), on=on, first=is_new)

    is_due = bool(asked.remind_at and before.remind_at and before.remind_at <= now)
    if _is_expiring(plan, now) and Reminder.objects.get_or_create(plan=plan)[1]:
        notices.queue(Event.EXPIRING, plan, now, audience.with_keys(asked.people))
    elif is_due and (reminded := {*asked.people} - fresh):
        notices.queue(Event.REMINDER, plan, now, audience.with_keys(reminded))
    if asked.remind_at and before.remind_at and not is_due:
        asked.remind_at = min(asked.remind_at, before.remind_at)

    if plan.dead_end and plan.dead_end != (earlier and earlier.dead_end):
        notices.queue(Event.DEAD_END, plan, now, on=[Channel.WEBHOOK])
        dead_ends.tell_admins(now)
    asked.save(force_insert=earlier is None)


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
