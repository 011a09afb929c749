"""Delivering the outbox, with retries. A message is deleted only after its receiver accepts it."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from uuid import UUID

from approvals.models import Channel, Message, Outage
from approvals.notifications import configuration, notices, senders
from approvals.notifications.senders import Undelivered
from effects import seam
from effects.interface import Job, Search, connection_released
from effects.text import visible

# Several times a sender's timeout. After a crash, another worker takes over when it runs out.
LEASE = timedelta(minutes=2)
FIRST_WAIT = timedelta(seconds=5)
# A receiver that comes back is noticed within this time.
LONGEST_WAIT = timedelta(minutes=5)
# The longest wait for a refused message, which a person must fix, and the limit on `Retry-After`.
LONGEST_PAUSE = timedelta(hours=1)

logger = logging.getLogger(__name__)


def due_messages(search: Search) -> Iterator[Job]:
    if not (channels := configuration.channels()):
        return
    outages = Outage.objects.in_bulk()
    for channel in channels:
        outage = outages.get(channel.value)
        if outage and search.now < outage.retry_at:
            continue
        due = Message.objects.filter(channel=channel, due_at__lte=search.now)
        # Fewest attempts first, so that messages which are always refused block no others.
        due = due.exclude(notices.awaits_review(search.now)).order_by("attempts", "due_at")
        for message in due.only("id")[: 1 if outage else search.limit]:
            yield Job(f"({channel})", str(message), partial(deliver, channel, message.id))


def deliver(channel: Channel, message_id: UUID) -> None:
    if (message := _claim(channel, message_id)) is None:
        return
    began = seam.now()
    try:
        with connection_released():
            senders.send(message, began)
    except Undelivered as failure:
        logger.warning("%s was not delivered by %s: %s", message, channel, visible(str(failure)))
        _postpone(message, failure, began)
    else:
        # A crash before this commit sends the message again, under the same ID.
        with seam.commit("message_delivered"):
            _lock(channel)
            Message.objects.filter(id=message.id).delete()
            _end_outage(channel, began)


def _claim(channel: Channel, message_id: UUID) -> Message | None:
    with seam.commit("claim_message"):
        now = _lock(channel)
        outage = Outage.objects.filter(channel=channel)
        due = Message.objects.filter(id=message_id, due_at__lte=now)
        message = due.exclude(notices.awaits_review(now)).select_related("plan", "person").first()
        if message is None or outage.filter(retry_at__gt=now).exists():
            return None
        if notices.is_stale(message, now):
            message.delete()
            if not Message.objects.filter(channel=channel).exists():
                outage.delete()  # No message is left whose delivery could end it.
            return None
        message.attempts += 1
        due.update(due_at=now + LEASE, attempts=message.attempts)
        outage.update(retry_at=now + LEASE)
    notices.hide_private_content(message)  # Its plan may have become private since it was queued.
    return message


def _postpone(message: Message, failure: Undelivered, began: datetime) -> None:
    with seam.commit("message_undelivered"):
        now, error = _lock(message.channel), str(failure)
        # This matches nothing if the lease ran out and another worker has claimed the message.
        held = Message.objects.filter(id=message.id, attempts=message.attempts)
        wait = FIRST_WAIT * 2 ** min(message.attempts - 1, 10)
        longest = LONGEST_PAUSE if failure.refused else LONGEST_WAIT
        if not held.update(due_at=now + min(wait, longest), error=error):
            return
        if not _is_outage(message, failure):
            _end_outage(message.channel, began)
            return
        outage = Outage.objects.filter(channel=message.channel).first()
        since = outage.since if outage else now
        # Wait as long as the outage has lasted: that doubles, however many tries fail at once.
        wait = min(max(now - since, FIRST_WAIT), LONGEST_WAIT)
        asked = timedelta(seconds=min(max(0, failure.retry_after or 0), LONGEST_PAUSE.seconds))
        Outage(message.channel, since, now + max(wait, asked), error).save()


def _is_outage(message: Message, failure: Undelivered) -> bool:
    """Decide whether the channel is failing. A message that fails alone may be the cause itself."""
    if failure.refused:
        return False
    tried = Message.objects.filter(channel=message.channel, attempts__gt=0)
    return failure.retry_after is not None or tried.exclude(id=message.id).exists()


def _end_outage(channel: str, began: datetime) -> None:
    """End the outage, unless it started after this try did: the receiver may want a pause."""
    Outage.objects.filter(channel=channel, since__lt=began).delete()


def _lock(channel: str) -> datetime:
    seam.lock([f"outbox:{channel}"])
    return seam.now()
