"""Queueing messages in the outbox. They are saved if and only if the caller's commit succeeds."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from django.contrib.auth.models import User

from approvals.models import Channel, Message
from approvals.notifications import configuration
from effects import canonical, events, seam
from effects.host import wakeups
from effects.text import visible


def queue_webhook(event_type: str, data: Mapping[str, object]) -> bool:
    """Queue an event for the signed webhook. False if no webhook is configured.

    `data` is JSON and is sent as it is, so give a number that may pass 2^53 as text.
    """
    if Channel.WEBHOOK not in configuration.channels():
        return False
    now = seam.now()
    put([webhook_message(event_type, data, now)], now)
    return True


def queue_mail(person: User, subject: str, text: str) -> bool:
    """Queue a plain-text mail to one person. False if mail is off or cannot reach them."""
    if Channel.MAIL not in configuration.channels() or not address_of(person):
        return False
    put([mail_message(person, subject, text)], seam.now())
    return True


def webhook_message(event_type: str, data: Mapping[str, object], now: datetime) -> Message:
    body = canonical.encode({"type": event_type, "timestamp": timestamp(now), "data": data})
    return Message(channel=Channel.WEBHOOK, event_type=event_type, body=body)


def mail_message(person: User, subject: str, text: str) -> Message:
    # A mail client would decode "=?...?=" in a header, and so could show any character at all.
    subject = visible(subject).replace("=?", "= ?")
    body = visible(text, multiline=True)
    return Message(channel=Channel.MAIL, person=person, subject=subject, body=body)


def put(messages: Sequence[Message], due_at: datetime) -> None:
    for message in messages:
        message.created_at = message.due_at = due_at
    if Message.objects.bulk_create(messages):
        wakeups.notify(wakeups.WORK)


def address_of(person: User) -> str:
    return (getattr(person, person.get_email_field_name(), "") or "") if person.is_active else ""


def timestamp(moment: datetime) -> str:
    return events.timestamp(moment).replace("+00:00", "Z")
