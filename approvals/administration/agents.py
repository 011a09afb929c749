"""Adding and changing agents, their tokens and their delegations. Each change writes an event.

`seen` comes from `history.position`: the change is refused if the agent has changed since then.
"""

import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db.models import Max, QuerySet

from approvals import actions, history
from approvals.administration import actors
from approvals.administration.actors import Actor, Author
from approvals.authority import delegations, locks, readers
from approvals.event_types import GatewayEvent
from approvals.lifecycle import transitions
from approvals.models import Agent, Delegation, Plan
from approvals.plans import ADMINISTRATION
from approvals.statuses import OPEN
from effects import canonical, events, seam, sql
from effects.contracts import MAX_SECONDS
from effects.errors import InvalidInput, NotFound, Refused
from effects.money import MAX_AMOUNT_MINOR, is_currency

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
TOKEN_PREFIX = "cfa_"
_ABOUT_A_TOKEN = (
    GatewayEvent.AGENT_ADDED,
    GatewayEvent.TOKEN_ROTATED,
    GatewayEvent.TOKEN_COLLECTED,
    GatewayEvent.AGENT_REVOKED,
)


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
    return Agent.objects.exclude(name=ADMINISTRATION).order_by("name")


def find(name: str) -> Agent:
    if NAME.fullmatch(name) and (agent := Agent.objects.filter(name=name).first()):
        return agent
    raise NotFound(f"There is no agent named {name}.")


def count_open_plans(delegation: Delegation, reader: User) -> int:
    """Count the plans that will be denied if this delegation ends, of those that one may read."""
    plans = Plan.objects.filter(agent=delegation.agent_id, delegation=delegation, status__in=OPEN)
    return plans.filter(readers.not_hidden_from(reader, seam.now())).count()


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


def add(name: str, subject: User, grant: Grant = Grant(), *, actor: Actor) -> str:
    """Add an agent with a delegation, and return its token. Only the token's digest is stored."""
    if not NAME.fullmatch(name):
        raise InvalidInput(
            "must be 1 to 64 ASCII letters, digits and _.- and start with a letter or digit", "name"
        )
    token = _new_token()
    with seam.commit("add_agent"):
        locks.to_change_delegation(name)
        author = actors.check(actor)
        seam.lock([history.AGENTS])
        if taken := Agent.objects.filter(name__iexact=name).first():
            raise Refused("name_taken", f"There is or was an agent named {taken}. Choose another.")
        now, digest = seam.now(), canonical.digest(token)
        agent = Agent.objects.create(name=name, token_digest=digest, created_at=now)
        _record(GatewayEvent.AGENT_ADDED, agent, now, author)
        _grant(agent, subject, grant, now, author)
    return token


def authenticate(token: str) -> Agent | None:
    agent = sql.find(Agent, "token_digest", canonical.digest(canonical.storable(token)))
    return agent if agent and agent.revoked_at is None else None


def rotate(name: str, *, actor: Actor, seen: int | None = None) -> str:
    """Replace the token. The delegation and the agent's plans stay as they are."""
    with _changing(name, actor, seen) as (agent, now, author):
        _refuse_revoked(agent)
        _record(GatewayEvent.TOKEN_ROTATED, agent, now, author)
        return _replace_token(agent)


def uncollected_tokens(admin: User) -> dict[str, str]:
    """Map each agent whose token waits for this admin to the plan in which that was agreed."""
    found = events.history(history.AGENTS).filter(type__in=_ABOUT_A_TOKEN)
    latest = {event.data["agent"]: event for event in found}
    return {
        name: event.data["plan"]
        for name, event in latest.items()
        if "agreed_by" in event.data and event.actor == admin.get_username()
    }


def collect_token(name: str, admin: User) -> str:
    """Make the token that admins agreed to, once, and only for the admin who asked for it."""
    with _changing(name, admin, None, at_once=True) as (agent, now, author):
        if (plan_id := uncollected_tokens(admin).get(name)) is None:
            raise Refused(
                "no_token",
                f"No token of {name} waits for you. A token is shown once, to the admin who "
                "asked for it. If you missed it, replace it.",
            )
        _record(GatewayEvent.TOKEN_COLLECTED, agent, now, author, plan=plan_id)
        return _replace_token(agent)


def revoke(name: str, *, actor: Actor, seen: int | None = None) -> bool:
    """End the agent and its delegation for good. Returns False if that had been done."""
    with _changing(name, actor, seen, at_once=True) as (agent, now, author):
        if agent.revoked_at:
            return False
        _end_delegation(agent, now, author)
        agent.revoked_at = now
        agent.save(update_fields=["revoked_at"])
        _record(GatewayEvent.AGENT_REVOKED, agent, now, author)
    return True


def delegate(name: str, grant: Grant, *, actor: Actor, seen: int | None = None) -> Delegation:
    """Replace the delegation. Plans that were proposed under the old one lose their authority."""
    with _changing(name, actor, seen) as (agent, now, author):
        _refuse_revoked(agent)
        subject = delegations.latest(agent.name).subject
        _end_delegation(agent, now, author)
        return _grant(agent, subject, grant, now, author)


def revoke_delegation(name: str, *, actor: Actor, seen: int | None = None) -> None:
    """End the delegation. The agent can still read its operations, but its proposals are denied."""
    with _changing(name, actor, seen, at_once=True) as (agent, now, author):
        _end_delegation(agent, now, author)


def spent_delegation(admin: User) -> Delegation:
    """Return the delegation that this admin's changes are filed under, since every plan has one.

    It and its agent are revoked as they are made, so they authorise nothing. The caller holds the
    policy's lock alone.
    """
    if found := Delegation.objects.filter(agent=ADMINISTRATION, subject=admin).first():
        return found
    now, author = seam.now(), Author(admin.get_username(), unrestricted=False)
    no_token = {"token_digest": "", "created_at": now, "revoked_at": now}
    agent, _ = Agent.objects.get_or_create(name=ADMINISTRATION, defaults=no_token)
    delegation = _record_grant(agent, admin, Grant([ADMINISTRATION]), now, author)
    _end_delegation(agent, now, author)
    delegation.refresh_from_db()
    return delegation


@contextmanager
def _changing(
    name: str, actor: Actor, seen: int | None, *, at_once: bool = False
) -> Iterator[tuple[Agent, datetime, Author]]:
    with seam.commit("change_agent"):
        locks.to_change_delegation(canonical.storable(name))
        author, agent = actors.check(actor, at_once=at_once), find(name)
        history.refuse_if_changed(history.of_agent(name), seen)
        yield agent, seam.now(), author


def _new_token() -> str:
    # With 256 random bits, a plain digest is as hard to reverse as a slow one.
    return TOKEN_PREFIX + secrets.token_urlsafe(32)


def _replace_token(agent: Agent) -> str:
    token = _new_token()
    agent.token_digest = canonical.digest(token)
    agent.save(update_fields=["token_digest"])
    return token


def _refuse_revoked(agent: Agent) -> None:
    if agent.revoked_at:
        raise Refused("agent_revoked", f"Agent {agent} is revoked. Add a new one.")


def _grant(agent: Agent, subject: User, grant: Grant, now: datetime, author: Author) -> Delegation:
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
    return _record_grant(agent, subject, replace(grant, actions=names), now, author)


def _record_grant(
    agent: Agent, subject: User, grant: Grant, now: datetime, author: Author
) -> Delegation:
    terms = vars(grant)
    delegation = Delegation.objects.create(agent=agent, subject=subject, created_at=now, **terms)
    data = {"delegation": delegation.id, "subject": subject.get_username(), **terms}
    _record(GatewayEvent.DELEGATION_GRANTED, agent, now, author, **data)
    return delegation


def _end_delegation(agent: Agent, now: datetime, author: Author) -> None:
    if live := agent.delegations.filter(revoked_at=None).first():
        live.revoked_at = now
        live.save(update_fields=["revoked_at"])
        _record(GatewayEvent.DELEGATION_REVOKED, agent, now, author, delegation=live.id)
        transitions.review_soon(agent.plans.all(), now)


def _record(
    event: GatewayEvent, agent: Agent, now: datetime, author: Author, **data: object
) -> None:
    data = {"agent": agent.name, **author.agreement, **data}
    events.append(history.AGENTS, event, now, actor=author.name, **data)
