"""The history of an agent or a person: finding its events, and describing each for a page."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.urls import reverse

from approvals.event_types import GatewayEvent
from effects import canonical, events
from effects.errors import Refused
from effects.models import Event
from effects.money import format_money

# The names of the event streams that do not belong to one operation.
AGENTS = "agents"
PEOPLE = "people"
POLICY = "policy"

TITLES: Mapping[str, tuple[str, str]] = {
    GatewayEvent.POLICY_ACTIVATED: ("info", "Revision activated"),
    GatewayEvent.CHANGED_ON_HOST: ("info", "Changed on the host"),
    GatewayEvent.AGENT_ADDED: ("good", "Added"),
    GatewayEvent.TOKEN_ROTATED: ("info", "Token replaced"),
    GatewayEvent.TOKEN_COLLECTED: ("info", "Token collected"),
    GatewayEvent.AGENT_REVOKED: ("stop", "Revoked"),
    GatewayEvent.DELEGATION_GRANTED: ("info", "Delegation granted"),
    GatewayEvent.DELEGATION_REVOKED: ("stop", "Delegation ended"),
    GatewayEvent.PERSON_ADDED: ("good", "Added"),
    GatewayEvent.MEMBERSHIP_CHANGED: ("info", "Roles and groups changed"),
    GatewayEvent.EMAIL_CHANGED: ("info", "E-mail address changed"),
    GatewayEvent.PASSWORD_SET: ("info", "Password changed"),
    GatewayEvent.RESET_SENT: ("info", "Link mailed"),
    GatewayEvent.PERSON_DEACTIVATED: ("stop", "Deactivated"),
    GatewayEvent.PERSON_REACTIVATED: ("good", "Reactivated"),
    GatewayEvent.PASSKEY_ENROLLED: ("good", "Passkey added"),
    GatewayEvent.PASSKEY_RENAMED: ("info", "Passkey renamed"),
    GatewayEvent.PASSKEY_REMOVED: ("stop", "Passkey removed"),
    GatewayEvent.PASSKEYS_RESET: ("stop", "Passkeys reset"),
    GatewayEvent.COMPANY_IDENTITY_LINKED: ("info", "Company identity linked"),
    GatewayEvent.STAND_IN_NAMED: ("info", "Stand-in named"),
    GatewayEvent.STAND_IN_CANCELLED: ("stop", "Stand-in cancelled"),
}


@dataclass(frozen=True)
class Description:
    at: datetime
    actor: str | None
    tone: str
    title: str
    detail: str  # Untrusted text.
    starts_at: datetime | None
    ends_at: datetime | None
    agreed_by: str  # The admins, if they had to agree to it. Untrusted text.
    plan_id: str

    @property
    def plan_url(self) -> str:
        return reverse("approvals:plan", args=self.plan_id.split("/"))


def of_policy() -> QuerySet[Event]:
    return events.history(POLICY).reverse()


def of_agent(name: str) -> QuerySet[Event]:
    return events.history(AGENTS).filter(_mentions("agent", name)).reverse()


def of_person(name: str) -> QuerySet[Event]:
    mentions = _mentions("person", name) | _mentions("absent", name)
    return events.history(PEOPLE).filter(mentions).reverse()


def position(newest_first: QuerySet[Event]) -> int:
    """Return the latest sequence number. A form carries it, so as not to undo a later change."""
    return newest_first.values_list("sequence", flat=True).first() or 0


def refuse_if_changed(newest_first: QuerySet[Event], seen: int | None) -> None:
    if seen is not None and (latest := newest_first.first()) and latest.sequence != seen:
        raise Refused(
            "changed_meanwhile",
            "Nothing was done, because there has been a change since this form was opened: "
            f"{describe(latest).title.lower()} by {latest.actor}.",
        )


def describe(event: Event) -> Description:
    data = event.data
    tone, title = TITLES.get(event.type, ("neutral", event.type.replace("_", " ").capitalize()))
    start, end = (
        datetime.fromisoformat(moment) if moment else None
        for moment in (data.get("starts_at"), data.get("ends_at") or data.get("expires_at"))
    )
    if end and "ends_at" in data:
        end = last_moment(end)
    detail = _detail(event.type, data)
    agreement = (" and ".join(data.get("agreed_by", ())), data.get("plan", ""))
    return Description(event.at, event.actor, tone, title, detail, start, end, *agreement)


def last_moment(ends_at: datetime) -> datetime:
    """Return what to show as a stand-in's end. Midnight itself would name the following day."""
    return ends_at - timedelta(seconds=1)


def _mentions(key: str, name: str) -> Q:
    # In canonical JSON a quote inside a value is escaped, so this can only match the key itself.
    return Q(body__contains=f'"{key}":{canonical.encode(canonical.storable(name))}')


def _detail(event_type: str, data: Mapping[str, Any]) -> str:
    if event_type == GatewayEvent.DELEGATION_GRANTED:
        text = f"For {data['subject']}: {', '.join(data['actions']) or 'every action'}"
        if limit := data["limit_minor"]:
            text += f", up to {format_money(limit, data['limit_currency'])} a plan"
        return text
    if event_type in (GatewayEvent.PERSON_ADDED, GatewayEvent.MEMBERSHIP_CHANGED):
        roles, groups = (", ".join(data[key]) or "none" for key in ("roles", "groups"))
        return f"Roles: {roles}. Groups: {groups}."
    if event_type == GatewayEvent.EMAIL_CHANGED:
        return str(data["email"] or "Removed")
    if event_type == GatewayEvent.RESET_SENT:
        return f"To reset their {data['what']}"
    if event_type.startswith("passkey"):
        return str(data.get("name") or ", ".join(data["names"]))
    if event_type == GatewayEvent.COMPANY_IDENTITY_LINKED:
        return f"{data['subject']} at {data['issuer']}"
    if event_type.startswith("stand_in_"):
        return f"{data['person']} for {data['absent']}"
    return ""
