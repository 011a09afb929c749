"""The backlog and latest error of each channel, for the overview page."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.auth import get_user_model
from django.db.models import Count, Min

from approvals.models import Channel, Message, Outage
from approvals.notifications import configuration, outbox
from effects.web.roles import Role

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
        """The setting that enables the channel. On the stand-alone server, mail has another."""
        if self.channel is Channel.MAIL and hasattr(settings, "COUNTERFOIL_GENERATED"):
            return "COUNTERFOIL_SMTP_URL"
        return configuration.SWITCHES[self.channel]


def of_channels(now: datetime) -> list[Health]:
    return [_channel_health(channel, now) for channel in Channel]


def unreachable() -> int:
    """Count the approvers and operators who get no mail because they have no address."""
    if Channel.MAIL not in configuration.channels():
        return 0
    roles = [Role.APPROVER.group_name, Role.OPERATOR.group_name]
    people = get_user_model()._default_manager.filter(is_active=True, groups__name__in=roles)
    return sum(not outbox.address_of(person) for person in people.distinct())


def _channel_health(channel: Channel, now: datetime) -> Health:
    configured = channel in configuration.channels()
    # A mail that is kept for later is dated then, and is no backlog until then.
    messages = Message.objects.filter(channel=channel, created_at__lte=now)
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
