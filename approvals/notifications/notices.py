"""Which changes of a plan are told, and on which channels."""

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

# Long enough to come out of a meeting. A shorter life is reminded of when half of it is left.
REMINDER_LEAD = timedelta(hours=1)
REMINDER_LANE = "(reminders)"


def group_has_changed(plan: Plan) -> bool:
    """Whether a new policy gives a waiting plan to another group. Ask before it is written."""
    return (
        bool(configuration.channels())
        and plan.status == Status.AWAITING_APPROVAL
        and not Plan.objects.filter(id=plan.id, group=plan.group).exists()
    )


def moved(plan: Plan, before: str | None, now: datetime) -> None:
    """Queue the messages for a change of status, in its commit. A new plan has no `before`."""
    if plan.status == Status.AWAITING_APPROVAL:
        _queue(Event.WAITING, plan, now)
    elif plan.status == Status.QUARANTINED:
        _queue(Event.QUARANTINED, plan, now)
    elif plan.final:
        _queue(Event.ENDED, plan, now, to_people=not _is_routine(plan, before))


def is_stale(message: Message, now: datetime) -> bool:
    """Whether it asks a person for something that is no longer wanted of them."""
    if message.person and not outbox.address_of(message.person):
        return True
    if (plan := message.plan) is None or message.event_type == Event.ENDED:
        return False
    if message.event_type == Event.QUARANTINED:
        wanted = plan.status == Status.QUARANTINED
    else:
        wanted = _waits(plan, now)
    if wanted and message.person:
        wanted = audience.of(plan, now).filter(pk=message.person.pk).exists()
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
    half_gone = expiring.alias(left=F("expires_at") - Value(now)).filter(
        left__lte=Value(now) - F("created_at")
    )
    for plan in half_gone.only("id").order_by("expires_at")[: search.limit]:
        yield Job(REMINDER_LANE, f"reminder of {plan.id}", partial(_remind, plan))


def _remind(plan: Plan) -> None:
    with seam.commit("remind"):
        seam.lock([plan.stream])
        now, plan = seam.now(), Plan.objects.get(id=plan.id)
        if _waits(plan, now) and Reminder.objects.get_or_create(plan=plan)[1]:
            _queue(Event.EXPIRING, plan, now)


def _waits(plan: Plan, now: datetime) -> bool:
    return plan.status == Status.AWAITING_APPROVAL and now < plan.expires_at


def _is_routine(plan: Plan, before: str | None) -> bool:
    """Policy alone denied it on arrival, or allowed it and it went through.

    An agent can make thousands of those, and they would bury the messages that matter.
    """
    went_through = plan.status == Status.APPLIED and before != Status.QUARANTINED
    return before is None or (went_through and not plan.quorum)


def _queue(event: Event, plan: Plan, now: datetime, *, to_people: bool = True) -> None:
    channels, messages = configuration.channels(), []
    if to_people and Channel.MAIL in channels:
        subject, text = wording.headline(event, plan), wording.mail(event, plan)
        people = filter(outbox.address_of, audience.of(plan, now))
        messages += [outbox.mail(person, subject, text) for person in people]
    if to_people and Channel.SLACK in channels:
        messages.append(Message(channel=Channel.SLACK, body=wording.slack(event, plan)))
    for message in messages:
        message.plan, message.event_type = plan, event.value
    if Channel.WEBHOOK in channels:  # A record for programs, which never goes stale.
        messages.append(outbox.event(event.value, wording.data(plan), now))
    outbox.put(messages, now)
