"""Telling admins of the plans that nobody left can finish, by mail and on the site."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db.models import Count, Min, QuerySet

from approvals.authority import admins, readers, turns
from approvals.models import Channel, DeadEndMail, Message, Plan
from approvals.notifications import configuration, outbox, wording
from approvals.notifications.wording import Event
from effects import seam
from effects.web.roles import Role, has_role

# An agent can propose any number of such plans, each for a group of its own invention.
MAIL_INTERVAL = timedelta(hours=1)
MAX_CAUSES = 5
_LOCK = "dead_end_mail"


@dataclass(frozen=True)
class Summary:
    causes: Sequence[tuple[Plan, int]]  # One plan of each cause, and how many have that cause.
    has_more: bool
    has_hidden: bool  # Whether there are private ones that this admin may not read.


def summary(person: User, now: datetime) -> Summary | None:
    """Sum up the plans that nobody can finish, if there are any and the person is an admin."""
    if not (has_role(person, Role.ADMIN) and _plans(now).exists()):
        return None
    readable = _plans(now).filter(readers.not_hidden_from(person, now))
    causes = readable.values("dead_end").annotate(example=Min("id"), count=Count("*"))
    rows = list(causes.order_by("-count", "example")[: MAX_CAUSES + 1])
    examples = Plan.objects.in_bulk([row["example"] for row in rows])
    return Summary(
        [(examples[row["example"]], row["count"]) for row in rows[:MAX_CAUSES]],
        has_more=len(rows) > MAX_CAUSES,
        has_hidden=_plans(now).filter(private=True).exclude(id__in=readable).exists(),
    )


def tell_admins(now: datetime) -> None:
    """Queue a mail for each admin who has none queued. It names no plan, so it stands for all."""
    if Channel.MAIL not in configuration.channels():
        return
    seam.lock([_LOCK])
    queued = Message.objects.filter(plan=None, event_type=Event.DEAD_END)
    untold = admins.active().exclude(pk__in=queued.values("person"))
    subject, text = wording.dead_end_mail()
    messages = [
        outbox.mail_message(each, subject, text) for each in untold if outbox.address_of(each)
    ]
    if not messages:
        return
    for message in messages:
        message.event_type = Event.DEAD_END.value
    latest, is_first = DeadEndMail.objects.get_or_create(defaults={"due_at": now})
    if not is_first and latest.due_at <= now:
        latest.due_at = max(now, latest.due_at + MAIL_INTERVAL)
        latest.save()
    outbox.put(messages, latest.due_at)


def is_wanted(message: Message, now: datetime) -> bool:
    seam.lock([_LOCK])  # A review that is under way may be counting on this mail.
    is_admin = message.person is not None and has_role(message.person, Role.ADMIN)
    return is_admin and _plans(now).exists()


def _plans(now: datetime) -> QuerySet[Plan]:
    return turns.waiting(now).exclude(dead_end=None)
