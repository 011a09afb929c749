"""Putting messages in the outbox. Inside a commit, they exist if and only if it succeeds."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from approvals.models import Channel, Message
from approvals.notifications import configuration
from effects import canonical, seam
from effects.host import wakeups
from effects.text import visible

if TYPE_CHECKING:
    from django.contrib.auth.models import User


def announce(event_type: str, data: Mapping[str, object]) -> bool:
    """Queue an event for the signed webhook. False if there is none.

    `data` is JSON and is sent as it is, so give a number that may pass 2^53 as text.
    """
    if Channel.WEBHOOK not in configuration.channels():
        return False
    now = seam.now()
    put([event(event_type, data, now)], now)
    return True


def tell(person: "User", subject: str, text: str) -> bool:
    """Queue a plain-text mail to one person. False if mail is off or cannot reach them."""
    if Channel.MAIL not in configuration.channels() or not address_of(person):
        return False
    put([mail(person, subject, text)], seam.now())
    return True


def event(event_type: str, data: Mapping[str, object], now: datetime) -> Message:
    body = canonical.encode({"type": event_type, "timestamp": timestamp(now), "data": data})
    return Message(channel=Channel.WEBHOOK, event_type=event_type, body=body)


def mail(person: "User", subject: str, text: str) -> Message:
    # A reader would decode "=?...?=" in a header, and so could be shown any character at all.
    subject = visible(subject).replace("=?", "= ?")
    body = visible(text, multiline=True)
    return Message(channel=Channel.MAIL, person=person, subject=subject, body=body)


def put(messages: Sequence[Message], now: datetime) -> None:
    for message in messages:
        message.created_at = message.due_at = now
    if Message.objects.bulk_create(messages):
        wakeups.notify(wakeups.WORK)


def address_of(person: "User") -> str:
    return (getattr(person, person.get_email_field_name(), "") or "") if person.is_active else ""


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
