"""Deciding which changes of a plan cause a notification, and queueing it on each channel."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial

from django.db.models import F, Value

from approvals.models import Channel, Message, Plan, Reminder
from approvals.notifications import audience, configuration, outbox, wording
from approvals.notifications.wording import Event
from approvals.statuses import Status
from effects import seam
from effects.interface import Job, Search

# Long enough to come out of a meeting. A short-lived plan gets its reminder at half time.
REMINDER_LEAD = timedelta(hours=1)
REMINDER_LANE = "(reminders)"


def turn_has_changed(plan: Plan) -> bool:
    """Check whether a waiting plan now needs other people. Call it before the plan is saved."""
    turn = {"group": plan.group, "stage": plan.stage, "fallback_group": plan.fallback_group}
    return (
        bool(configuration.channels())
        and plan.status == Status.AWAITING_APPROVAL
        and not Plan.objects.filter(id=plan.id, **turn).exists()
    )


def queue_status_change(plan: Plan, before: str | None, now: datetime) -> None:
    """Queue the messages for a change of status, in its commit. A new plan has no `before`."""
    if plan.status == Status.AWAITING_APPROVAL:
        _queue(Event.WAITING, plan, now)
    elif plan.status == Status.QUARANTINED:
        _queue(Event.QUARANTINED, plan, now)
    elif plan.final:
        _queue(Event.ENDED, plan, now, to_people=not _is_routine(plan, before))


def is_stale(message: Message, now: datetime) -> bool:
    """Check whether the message has no address to go to, or asks for what is no longer needed."""
    if message.person and not outbox.address_of(message.person):
        return True
    if (plan := message.plan) is None or message.event_type == Event.ENDED:
        return False
    if message.event_type == Event.QUARANTINED:
        wanted = plan.status == Status.QUARANTINED
    else:
        wanted = _is_waiting(plan, now)
    if wanted and message.person:
        wanted = audience.recipients(plan, now).filter(pk=message.person.pk).exists()
    return not wanted


def due_reminders(search: Search) -> Iterator[Job]:
    if not configuration.channels():
        return
    now = search.now
    expiring = Plan.objects.filter(
        status=Status.AWAITING_APPROVAL,
        expires_at__gt=now,
        expires_at__lte=now + REMINDER_LEAD,
        reminder=None,
    )
    left, elapsed = F("expires_at") - Value(now), Value(now) - F("created_at")
    half_gone = expiring.alias(left=left).filter(left__lte=elapsed)
    for plan in half_gone.only("id").order_by("expires_at")[: search.limit]:
        yield Job(REMINDER_LANE, f"reminder of {plan.id}", partial(_remind, plan))


def _remind(plan: Plan) -> None:
    with seam.commit("remind"):
        seam.lock([plan.stream])
        now, plan = seam.now(), Plan.objects.get(id=plan.id)
        if _is_waiting(plan, now) and Reminder.objects.get_or_create(plan=plan)[1]:
            _queue(Event.EXPIRING, plan, now)


def _is_waiting(plan: Plan, now: datetime) -> bool:
    return plan.status == Status.AWAITING_APPROVAL and now < plan.expires_at


def _is_routine(plan: Plan, before: str | None) -> bool:
    """Check whether policy alone denied the plan on arrival, or allowed it and it was applied.

    An agent can make thousands of those, and they would bury the messages that matter.
    """
    went_through = plan.status == Status.APPLIED and before != Status.QUARANTINED
    return before is None or (went_through and not plan.quorum)


def _queue(event: Event, plan: Plan, now: datetime, *, to_people: bool = True) -> None:
    channels, messages = configuration.channels(), []
    if to_people and Channel.MAIL in channels:
        subject, text = wording.headline(event, plan), wording.mail(event, plan)
        people = filter(outbox.address_of, audience.recipients(plan, now))
        messages += [outbox.mail_message(person, subject, text) for person in people]
    if to_people and Channel.SLACK in channels:
        messages.append(Message(channel=Channel.SLACK, body=wording.slack(event, plan)))
    for message in messages:
        message.plan, message.event_type = plan, event.value
    if Channel.WEBHOOK in channels:  # A record for programs, which never goes stale.
        messages.append(outbox.webhook_message(event.value, wording.data(plan), now))
    outbox.put(messages, now)
