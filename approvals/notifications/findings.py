"""Telling operators what a run has newly found. It gives counts only, as a plan may be private."""

from collections.abc import Mapping
from datetime import datetime

from approvals import conf
from approvals.authority import accounts
from approvals.models import Channel, Message, Period, Run
from approvals.notifications import configuration, outbox, wording
from approvals.notifications.wording import Event
from effects.web.roles import Role


def link_to(period: Period) -> str:
    """Call this before the commit. A command's first link imports every view, which is slow."""
    return f"{conf.settings.URL}{period.get_absolute_url()}" if configuration.channels() else ""


def queue(run: Run, counts: Mapping[str, int], url: str, now: datetime) -> None:
    """Queue one message on each channel, in the commit that ends the run. `counts` is by kind."""
    period, channels, messages = run.period, configuration.channels(), []
    if Channel.MAIL in channels:
        subject, text = wording.findings_mail(period, counts, url)
        operators = filter(outbox.address_of, accounts.in_role(Role.OPERATOR))
        messages += [outbox.mail_message(each, subject, text) for each in operators]
    if Channel.SLACK in channels:
        body = wording.findings_slack(period, counts, url)
        messages.append(Message(channel=Channel.SLACK, body=body))
    if Channel.WEBHOOK in channels:
        data = {
            "action": period.action,
            "from": period.first_day.isoformat(),
            "to": period.last_day.isoformat(),
            "run": run.pk,
            "new_findings": dict(counts),
            "url": url,
        }
        messages.append(outbox.webhook_message(Event.FINDINGS.value, data, now))
    for message in messages:
        message.event_type = Event.FINDINGS.value
    outbox.put(messages, now)
