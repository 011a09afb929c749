"""The text of a plan's notification on each channel. Headlines hold nothing that an agent wrote.

For a plan of a sequence, the text is about the whole sequence.
"""

import html
import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum

from django.urls import reverse

from approvals import conf
from approvals.authority.sequences import around
from approvals.models import Finding, Period, Plan
from approvals.notifications import sequences
from approvals.notifications.outbox import timestamp
from approvals.statuses import Status
from effects import canonical
from effects.text import visible

# A message is a pointer to the page, which shows everything. Slack refuses a block of over 3,000
# characters, and escaping can make one character five.
MAX_CHARACTERS = 500
NOTE_LABEL = "The agent's note, which nobody has checked:"
REPLY_LABEL = "The agent's reply, which nobody has checked:"

_FOOTER = "-- \nCounterfoil. Opening the link decides nothing, and neither does a reply."
_LINK = re.compile(r"(?i):(?=//)|(?<=\bwww)\.")


class Event(StrEnum):
    WAITING = "plan.waiting"
    REMINDER = "plan.reminder"
    EXPIRING = "plan.expiring"
    DEAD_END = "plan.dead_end"
    VOID = "approval.void"  # By mail only.
    QUARANTINED = "plan.quarantined"
    ENDED = "plan.ended"
    FINDINGS = "reconciliation.findings"


REQUESTS = (Event.WAITING, Event.REMINDER, Event.EXPIRING)  # These ask for a decision.
_LEADS = {
    Event.WAITING: "Approval needed",
    Event.REMINDER: "Still waiting",
    Event.EXPIRING: "About to expire",
    Event.VOID: "Your approval no longer counts",
    Event.QUARANTINED: "Quarantined",
}


def headline(event: Event, plan: Plan) -> str:
    status = around(plan).status if plan.sequence else plan.status
    lead = _LEADS.get(event) or status.replace("_", " ").capitalize()
    return _headline(lead, plan, plan.stage if event in REQUESTS else None)


def _headline(lead: str, plan: Plan, stage: str | None = None) -> str:
    if plan.sequence:  # Its plans may be at different stages.
        return visible(f"{lead}: {sequences.title(around(plan))}")
    title = sequences.with_amount(sequences.label(plan), plan)
    if stage:
        title = f"{title} (stage: {_defanged(stage)})"
    return visible(f"{lead}: {title}")


def mail(event: Event, plan: Plan) -> str:
    # The link comes first, so that nothing that others wrote can pass for it.
    parts = [headline(event, plan), _link(plan), "\n".join(_facts(plan))]
    if note := _note(plan):
        parts.append(_quoted(NOTE_LABEL, note))
    return _letter(*parts)


def void_mail(plan: Plan, why: str) -> str:
    return _letter(headline(Event.VOID, plan), _link(plan), _defanged(why))


def dead_end_mail() -> tuple[str, str]:
    """Return the subject and the text. An admin may not read every plan, so they name none."""
    subject = "Approvers are missing"
    return subject, _letter(
        f"{subject}: at least one plan waits that nobody who is left can finish.",
        f"See what is missing:\n{conf.settings.URL}{reverse('approvals:overview')}",
        "Add people to the group, or change the policy. Otherwise such a plan expires.",
    )


def findings_mail(period: Period, counts: Mapping[str, int], url: str) -> tuple[str, str]:
    """Return the subject and the text."""
    subject = _findings_headline(period, counts)
    kinds = "\n".join(f"{Finding.Kind(kind).label}: {count:,}" for kind, count in counts.items())
    return subject, _letter(subject, f"Open the period:\n{url}", kinds)


def findings_slack(period: Period, counts: Mapping[str, int], url: str) -> str:
    text = f"{_escaped(_findings_headline(period, counts))} <{url}|Open the period>"
    return _slack_json(text, [{"type": "mrkdwn", "text": text, "verbatim": True}])


def _findings_headline(period: Period, counts: Mapping[str, int]) -> str:
    count = sum(counts.values())
    return f"Reconciliation has {count:,} new finding{'s' * (count != 1)}: {period}"


def reply_mail(plan: Plan, question: str, reply: str) -> tuple[str, str]:
    """Write the subject and the text of the mail that brings an agent's reply to the asker."""
    subject = _headline("The agent replied", plan)
    parts = [subject, f"{_link(plan)}#questions", "\n".join(_facts(plan))]
    for label, text in (("Your question:", question), (REPLY_LABEL, reply)):
        parts.append(_quoted(label, _defanged(text, multiline=True)))
    return subject, _letter(*parts)


def slack(event: Event, plan: Plan) -> str:
    """Build Slack's JSON. Untrusted text goes only in `plain_text`: no markup, no mentions."""
    title = _escaped(headline(event, plan))
    words, url = _page(plan)
    link = f"<{url}|{words}>"
    texts: list[dict[str, object]] = [
        {"type": "mrkdwn", "text": f"*{title}*\n{link}", "verbatim": True}
    ]
    facts = _facts(plan)
    plain = facts if plan.sequence else ["\n".join(facts[:-1]), facts[-1]]
    if note := _note(plan):
        plain.append(f"{NOTE_LABEL}\n{note}")
    texts += [{"type": "plain_text", "text": _escaped(each), "emoji": False} for each in plain]
    return _slack_json(f"{title} {link}", texts)


def private_slack(event: Event) -> str:
    """Say only what kind of event it is. A link to the plan would hold its operation ID."""
    link = f"<{conf.settings.URL}{reverse('approvals:inbox')}|Open Counterfoil>"
    text = f"{_LEADS.get(event, 'Ended')}: a private plan {link}"
    return _slack_json(text, [{"type": "mrkdwn", "text": text, "verbatim": True}])


def private_webhook(body: str) -> str:
    """Keep the fields of an event's `data`, and of their values only the status."""
    event = json.loads(body)
    kept = {"status": event["data"]["status"], "private": True}
    return canonical.encode({**event, "data": dict.fromkeys(event["data"]) | kept})


def webhook(event: Event, plan: Plan) -> tuple[str, dict[str, object]]:
    """Return an event's `type` and `data`. A quarantine is always that of one operation."""
    if plan.sequence is None:
        return event.value, _data(plan)
    if event is Event.QUARANTINED:
        return event.value, _data(plan) | {"url": plan.sequence.url}
    standing = around(plan)
    steps = [
        _data(step.plan) | {"id": step.plan.step, "undo": step.undo and _data(step.undo)}
        for step in standing.steps
    ]
    return f"sequence.{event.name.lower()}", sequences.data(plan.sequence, standing) | {
        "steps": steps
    }


def _data(plan: Plan) -> dict[str, object]:
    waits = plan.status == Status.AWAITING_APPROVAL
    return {
        "agent": plan.agent_id,
        "operation_id": plan.operation_id,
        "sequence_id": plan.sequence.sequence_id if plan.sequence else None,
        "subject": plan.subject.get_username(),
        "action": plan.action,
        "status": plan.status,
        "reason": plan.reason,
        "detail": plan.detail,
        # As text, because JavaScript rounds a number past 2^53.
        "amount_minor": None if plan.amount_minor is None else str(plan.amount_minor),
        "currency": plan.currency,
        "payee": plan.payee,
        "digest": plan.digest,
        "rule": plan.rule,
        "group": plan.group,
        "quorum": plan.quorum,
        "stage": plan.stage if waits else None,
        "fallback_group": plan.fallback_group if waits else None,
        "private": plan.private,
        "expires_at": timestamp(plan.expires_at),
        "url": plan.url,
    }


def _page(plan: Plan) -> tuple[str, str]:
    if plan.sequence:
        return "Open the sequence", plan.sequence.url
    return "Open the plan", plan.url


def _link(plan: Plan) -> str:
    return ":\n".join(_page(plan))


def _letter(*paragraphs: str) -> str:
    return "\n\n".join([*paragraphs, _FOOTER]) + "\n"


def _slack_json(preview: str, texts: list[dict[str, object]]) -> str:
    return canonical.encode(
        {
            "text": preview,  # Also for receivers that know no blocks.
            "blocks": [{"type": "section", "text": text} for text in texts],
            "unfurl_links": False,
            "unfurl_media": False,
        }
    )


def _facts(plan: Plan) -> list[str]:
    name = plan.subject.get_username()
    asker = {"Admin": name} if plan.is_administrative else {"Agent": f"{plan.agent_id}, for {name}"}
    if plan.sequence:
        standing = around(plan)
        facts = {**sequences.steps(standing), **asker, "Sequence": plan.sequence.sequence_id}
        detail = sequences.detail(standing)
    else:
        facts = {"What": plan.summary, **asker, "Operation": plan.operation_id}
        detail = plan.detail
    if expiry := _expiry(plan):
        moment = expiry.astimezone(UTC)
        facts["Expires"] = f"{moment.day} {moment:%b %Y, %H:%M} UTC"
    facts["Status"] = detail
    return [f"{name}: {_defanged(value)}" for name, value in facts.items()]


def _expiry(plan: Plan) -> datetime | None:
    """Say until when it waits for approval, if it does."""
    if plan.sequence:
        return sequences.expires_at(around(plan))
    return plan.expires_at if plan.status == Status.AWAITING_APPROVAL else None


def _note(plan: Plan) -> str:
    return _defanged(plan.note.strip(), multiline=True) if _expiry(plan) else ""


def _quoted(label: str, text: str) -> str:
    return "\n".join([label, *(f"> {line}" for line in text.splitlines())])


def _defanged(text: str, *, multiline: bool = False) -> str:
    """Shorten untrusted text, show hidden characters, and break URLs so they are not links."""
    shown = _LINK.sub(r"[\g<0>]", visible(text[: MAX_CHARACTERS + 1], multiline=multiline))
    return shown if len(shown) <= MAX_CHARACTERS else f"{shown[:MAX_CHARACTERS]}… (cut short)"


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
