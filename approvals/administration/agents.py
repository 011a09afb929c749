"""Adding and changing agents, their tokens and their delegations. Each change writes an event.

`seen` comes from `history.position`: the change is refused if the agent has changed since then.
"""

import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db.models import Max, QuerySet

from approvals import actions, history
from approvals.authority import delegations, locks
from approvals.event_types import GatewayEvent
from approvals.lifecycle import transitions
from approvals.models import Agent, Delegation, Plan
from approvals.statuses import OPEN
from effects import canonical, events, seam, sql
from effects.contracts import MAX_SECONDS, check_name
from effects.errors import InvalidInput, NotFound, Refused
from effects.money import MAX_AMOUNT_MINOR, is_currency

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
TOKEN_PREFIX = "cfa_"


@dataclass(frozen=True)
class Grant:
    actions: Sequence[str] = ()  # Empty for every action.
    limit_minor: int | None = None
    limit_currency: str | None = None
    expires_at: datetime | None = None

    @classmethod
    def from_delegation(cls, given: Delegation) -> "Grant":
        return cls(given.actions, given.limit_minor, given.limit_currency, given.expires_at)


@dataclass(frozen=True)
class Entry:
    """A row of the list of agents: the agent and its latest delegation."""

    agent: Agent
    delegation: Delegation
    status: str  # "active", "revoked", or the code of why the delegation no longer holds.


def everyone() -> QuerySet[Agent]:
    return Agent.objects.order_by("name")


def find(name: str) -> Agent:
    if NAME.fullmatch(name) and (agent := Agent.objects.filter(name=name).first()):
        return agent
    raise NotFound(f"There is no agent named {name}.")


def open_plans(delegation: Delegation) -> QuerySet[Plan]:
    """Return the plans that will be denied if this delegation ends."""
    return Plan.objects.filter(agent=delegation.agent_id, delegation=delegation, status__in=OPEN)


def entries(agents: Iterable[Agent]) -> list[Entry]:
    listed, now = list(agents), seam.now()
    ids = Delegation.objects.filter(agent__in=listed).values("agent").annotate(last=Max("id"))
    latest = Delegation.objects.filter(id__in=ids.values("last")).select_related("subject")
    by_agent = {delegation.agent_id: delegation for delegation in latest}
    found = []
    for agent in listed:
        lapse = delegations.lapse(by_agent[agent.name], now)
        status = "revoked" if agent.revoked_at else lapse.code if lapse else "active"
        found.append(Entry(agent, by_agent[agent.name], status))
    return found


def add(name: str, subject: User, grant: Grant = Grant(), *, actor: str) -> str:
    """Add an agent with a delegation, and return its token. Only the token's digest is stored."""
    if not NAME.fullmatch(name):
        raise InvalidInput(
            "must be 1 to 64 ASCII letters, digits and _.- and start with a letter or digit", "name"
        )
    check_name(actor, "actor")
    token = _new_token()
    with seam.commit("add_agent"):
        locks.to_change_delegation(name)
        seam.lock([history.AGENTS])
        if taken := Agent.objects.filter(name__iexact=name).first():
            raise Refused("name_taken", f"There is or was an agent named {taken}. Choose another.")
        now, digest = seam.now(), canonical.digest(token)
        agent = Agent.objects.create(name=name, token_digest=digest, created_at=now)
        _record(GatewayEvent.AGENT_ADDED, agent, now, actor)
        _grant(agent, subject, grant, now, actor)
    return token


def authenticate(token: str) -> Agent | None:
    agent = sql.find(Agent, "token_digest", canonical.digest(canonical.storable(token)))
    return agent if agent and agent.revoked_at is None else None


def rotate(name: str, *, actor: str, seen: int | None = None) -> str:
    """Replace the token. The delegation and the agent's plans stay as they are."""
    token = _new_token()
    with _changing(name, actor, seen) as (agent, now):
        _refuse_revoked(agent)
        agent.token_digest = canonical.digest(token)
        agent.save(update_fields=["token_digest"])
        _record(GatewayEvent.TOKEN_ROTATED, agent, now, actor)
    return token


def revoke(name: str, *, actor: str, seen: int | None = None) -> bool:
    """End the agent and its delegation for good. Returns False if that had been done."""
    with _changing(name, actor, seen) as (agent, now):
        if agent.revoked_at:
            return False
        _end_delegation(agent, now, actor)
        agent.revoked_at = now
        agent.save(update_fields=["revoked_at"])
        _record(GatewayEvent.AGENT_REVOKED, agent, now, actor)
    return True


def delegate(name: str, grant: Grant, *, actor: str, seen: int | None = None) -> Delegation:
    """Replace the delegation. Plans that were proposed under the old one lose their authority."""
    with _changing(name, actor, seen) as (agent, now):
        _refuse_revoked(agent)
        subject = delegations.latest(agent.name).subject
        _end_delegation(agent, now, actor)
        return _grant(agent, subject, grant, now, actor)


def revoke_delegation(name: str, *, actor: str, seen: int | None = None) -> None:
    """End the delegation. The agent can still read its operations, but its proposals are denied."""
    with _changing(name, actor, seen) as (agent, now):
        _end_delegation(agent, now, actor)


@contextmanager
def _changing(name: str, actor: str, seen: int | None) -> Iterator[tuple[Agent, datetime]]:
    check_name(actor, "actor")
    with seam.commit("change_agent"):
        locks.to_change_delegation(canonical.storable(name))
        agent = find(name)
        history.refuse_if_changed(history.of_agent(name), seen)
        yield agent, seam.now()


def _new_token() -> str:
    # With 256 random bits, a plain digest is as hard to reverse as a slow one.
    return TOKEN_PREFIX + secrets.token_urlsafe(32)


def _refuse_revoked(agent: Agent) -> None:
    if agent.revoked_at:
        raise Refused("agent_revoked", f"Agent {agent} is revoked. Add a new one.")


def _grant(agent: Agent, subject: User, grant: Grant, now: datetime, actor: str) -> Delegation:
    names = sorted({actions.named(name).name for name in grant.actions})
    limit, currency = grant.limit_minor, grant.limit_currency
    if limit is not None and limit < 1:
        raise InvalidInput("must be above zero. For no limit, leave it out", "limit")
    if limit is not None and limit > MAX_AMOUNT_MINOR:
        raise InvalidInput("is larger than any amount can be. For no limit, leave it out", "limit")
    bad_currency = currency is not None and not is_currency(currency)
    if bad_currency or (limit is None) != (currency is None):
        raise InvalidInput("needs an amount and an ISO 4217 currency, or neither", "limit")
    if grant.expires_at and grant.expires_at <= now:
        raise InvalidInput("is in the past", "expires")
    if grant.expires_at and grant.expires_at > now + timedelta(seconds=MAX_SECONDS):
        raise InvalidInput("is more than 100 years away", "expires")
    subject.refresh_from_db()  # They may have been deactivated while the lock was awaited.
    if not subject.is_active:
        raise Refused("subject_inactive", f"{subject.get_username()} is deactivated.")
    terms = {
        "actions": names,
        "limit_minor": limit,
        "limit_currency": currency,
        "expires_at": grant.expires_at,
    }
    delegation = Delegation.objects.create(agent=agent, subject=subject, created_at=now, **terms)
    data = {"delegation": delegation.id, "subject": subject.get_username(), **terms}
    _record(GatewayEvent.DELEGATION_GRANTED, agent, now, actor, **data)
    return delegation


def _end_delegation(agent: Agent, now: datetime, actor: str) -> None:
    if live := agent.delegations.filter(revoked_at=None).first():
        live.revoked_at = now
        live.save(update_fields=["revoked_at"])
        _record(GatewayEvent.DELEGATION_REVOKED, agent, now, actor, delegation=live.id)
        transitions.review_soon(agent.plans.all(), now)


def _record(event: GatewayEvent, agent: Agent, now: datetime, actor: str, **data: object) -> None:
    events.append(history.AGENTS, event, now, actor=actor, agent=agent.name, **data)
