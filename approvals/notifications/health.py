"""How each channel is doing, for the overview."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Count, Min

from approvals.models import Channel, Message, Outage
from approvals.notifications import configuration

# A running worker tries a new message within a second.
OVERDUE = timedelta(minutes=5)


@dataclass(frozen=True)
class Health:
    channel: Channel
    configured: bool
    waiting: int = 0
    oldest_at: datetime | None = None
    trouble: str | None = None
    retry_at: datetime | None = None

    @property
    def setting(self) -> str:
        """What switches the channel on. The stand-alone server works out its switch for mail."""
        if self.channel is Channel.MAIL and hasattr(settings, "COUNTERFOIL_GENERATED"):
            return "COUNTERFOIL_SMTP_URL"
        return configuration.SWITCHES[self.channel]


def of_channels(now: datetime) -> list[Health]:
    return [_of(channel, now) for channel in Channel]


def _of(channel: Channel, now: datetime) -> Health:
    configured = channel in configuration.channels()
    messages = Message.objects.filter(channel=channel)
    backlog = messages.aggregate(waiting=Count("*"), oldest_at=Min("created_at"))
    trouble = retry_at = None
    if not backlog["waiting"]:
        return Health(channel, configured)
    if not configured:
        trouble = "The channel has been switched off. Its messages go when it is on again."
    elif outage := Outage.objects.filter(channel=channel).first():
        trouble, retry_at = outage.error, outage.retry_at
    elif refused := messages.exclude(error="").order_by("due_at").first():
        trouble, retry_at = refused.error, refused.due_at
    if not trouble and backlog["oldest_at"] < now - OVERDUE:
        trouble = "Messages are overdue. Check that a worker runs, with the same settings."
    return Health(channel, configured, trouble=trouble, retry_at=retry_at, **backlog)
