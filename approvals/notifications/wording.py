"""The text of a plan's notification on each channel. Headlines hold nothing that an agent wrote."""

import html
import re
from datetime import UTC
from enum import StrEnum

from approvals import actions
from approvals.models import Plan
from approvals.notifications.outbox import timestamp
from approvals.statuses import Status
from effects import canonical
from effects.money import format_money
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
    EXPIRING = "plan.expiring"
    QUARANTINED = "plan.quarantined"
    ENDED = "plan.ended"


def headline(event: Event, plan: Plan) -> str:
    leads = {Event.WAITING: "Approval needed", Event.EXPIRING: "About to expire"}
    return _headline(leads.get(event) or plan.status.replace("_", " ").capitalize(), plan)


def _headline(lead: str, plan: Plan) -> str:
    action = actions.find(plan.action, plan.version)
    title = action.label if action else plan.action
    if plan.amount_minor and plan.currency:
        title = f"{title}, {format_money(plan.amount_minor, plan.currency)}"
    return visible(f"{lead}: {title}")


def mail(event: Event, plan: Plan) -> str:
    # The link comes first, so that nothing that others wrote can pass for it.
    parts = [headline(event, plan), f"Open the plan:\n{plan.url}", "\n".join(_facts(plan))]
    if note := _note(plan):
        parts.append(_quoted(NOTE_LABEL, note))
    parts.append(_FOOTER)
    return "\n\n".join(parts) + "\n"


def reply_mail(plan: Plan, question: str, reply: str) -> tuple[str, str]:
    """Write the subject and the text of the mail that brings an agent's reply to the asker."""
    subject = _headline("The agent replied", plan)
    parts = [subject, f"Open the plan:\n{plan.url}#questions", "\n".join(_facts(plan))]
    for label, text in (("Your question:", question), (REPLY_LABEL, reply)):
        parts.append(_quoted(label, _defanged(text, multiline=True)))
    return subject, "\n\n".join([*parts, _FOOTER]) + "\n"


def slack(event: Event, plan: Plan) -> str:
    """Build Slack's JSON. Untrusted text goes only in `plain_text`: no markup, no mentions."""
    title = _escaped(headline(event, plan))
    link = f"<{plan.url}|Open the plan>"
    texts: list[dict[str, object]] = [
        {"type": "mrkdwn", "text": f"*{title}*\n{link}", "verbatim": True}
    ]
    plain = ["\n".join(lines) for lines in (_facts(plan)[:-1], _facts(plan)[-1:])]
    if note := _note(plan):
        plain.append(f"{NOTE_LABEL}\n{note}")
    texts += [{"type": "plain_text", "text": _escaped(each), "emoji": False} for each in plain]
    return canonical.encode(
        {
            "text": f"{title} {link}",  # For previews, and for receivers that know no blocks.
            "blocks": [{"type": "section", "text": text} for text in texts],
            "unfurl_links": False,
            "unfurl_media": False,
        }
    )


def data(plan: Plan) -> dict[str, object]:
    return {
        "agent": plan.agent_id,
        "operation_id": plan.operation_id,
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
        "expires_at": timestamp(plan.expires_at),
        "url": plan.url,
    }


def _facts(plan: Plan) -> list[str]:
    facts = {
        "What": plan.summary,
        "Agent": f"{plan.agent_id}, for {plan.subject.get_username()}",
        "Operation": plan.operation_id,
    }
    if plan.status == Status.AWAITING_APPROVAL:
        moment = plan.expires_at.astimezone(UTC)
        facts["Expires"] = f"{moment.day} {moment:%b %Y, %H:%M} UTC"
    facts["Status"] = plan.detail
    return [f"{name}: {_defanged(value)}" for name, value in facts.items()]


def _note(plan: Plan) -> str:
    waits = plan.status == Status.AWAITING_APPROVAL
    return _defanged(plan.note.strip(), multiline=True) if waits else ""


def _quoted(label: str, text: str) -> str:
    return "\n".join([label, *(f"> {line}" for line in text.splitlines())])


def _defanged(text: str, *, multiline: bool = False) -> str:
    """Shorten untrusted text, show hidden characters, and break URLs so they are not links."""
    shown = _LINK.sub(r"[\g<0>]", visible(text[: MAX_CHARACTERS + 1], multiline=multiline))
    return shown if len(shown) <= MAX_CHARACTERS else f"{shown[:MAX_CHARACTERS]}… (cut short)"


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
