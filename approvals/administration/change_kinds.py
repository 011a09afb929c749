"""The kinds of change that admins agree to. Each is the arguments of an administrative plan."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from django.db.models import QuerySet
from pydantic import AfterValidator, Field, TypeAdapter

from approvals import actions, history
from approvals.actions import Reading
from approvals.administration import actors, agents, people, resets, stand_ins
from approvals.administration.actors import Actor
from approvals.arguments import Arguments
from approvals.authority import admins, delegations, locks, policies
from approvals.lifecycle import revisions
from approvals.policy import parsing
from effects import canonical, seam
from effects.errors import Refused
from effects.models import Event
from effects.text import counted
from effects.web.roles import Role

Moment = Annotated[datetime, AfterValidator(lambda moment: moment.astimezone(UTC))]
Names = Annotated[list[str], AfterValidator(lambda names: sorted(set(names)))]
Roles = Annotated[list[Role], AfterValidator(lambda roles: sorted(set(roles)))]


class Kind(Arguments):
    stream: ClassVar[str]  # Where the change is recorded.
    headline: ClassVar[str]  # With the arguments as placeholders.

    @property
    def target(self) -> str:
        """The name of the person or agent that it changes."""
        return ""

    def events(self) -> QuerySet[Event]:
        """The history of what it changes, newest first."""
        raise NotImplementedError

    def before(self) -> dict[str, Any]:
        """Read the values that it replaces, under the names of its arguments."""
        return {}

    def read(self) -> Reading:
        return Reading({"position": history.position(self.events())}, self.before())

    def apply(self, actor: Actor, seen: int | None = None) -> str:
        """Make the change, and say what came of it. `seen` is as `read` expected it."""
        raise NotImplementedError


class ActivatePolicy(Kind):
    stream, headline = history.POLICY, "Activate a new revision of the policy"
    change: Literal["activate_policy"] = "activate_policy"
    text: str

    def events(self) -> QuerySet[Event]:
        return history.of_policy()

    def read(self) -> Reading:
        active = policies.active()
        return Reading({"revision": active.number if active else 0})

    def apply(self, actor: Actor, seen: int | None = None) -> str:
        quorum = parsing.parse(parsing.normalise(self.text), actions.current()).admin_quorum
        with seam.commit("change_policy"):
            locks.to_change_policy_or_people()
            author = actors.check(actor)
            if quorum and quorum > (present := admins.active().count()):
                raise parsing.PolicyError(
                    f"The policy asks {quorum} admins to agree to a change, but this installation "
                    f"has {counted(present, 'active admin')}, so nothing could be changed again. "
                    "Add admins first."
                )
            made = revisions.activate(
                self.text, author=author.name, based_on=seen, agreement=author.agreement
            )
        return f"Revision {made.number} is active."


class OfPerson(Kind):
    stream = history.PEOPLE
    person: str

    @property
    def target(self) -> str:
        return self.person

    def events(self) -> QuerySet[Event]:
        return history.of_person(self.person)


class _Membership(OfPerson):
    roles: Roles
    groups: Names
    email: str


class AddPerson(_Membership):
    headline = "Add the person {person}"
    change: Literal["add_person"] = "add_person"

    def apply(self, actor: Actor, seen: int | None = None) -> str:
        added = people.add(
            self.person, roles=self.roles, groups=self.groups, email=self.email, actor=actor
        )
        if obstacle := resets.obstacle(added):
            return f"They are added, and cannot sign in yet. {obstacle} {resets.ON_THE_HOST}"
        resets.offer_password(added, actor=actor)
        return "They are added. A link with which to choose a password is on its way to them."


class ChangePerson(_Membership):
    headline = "Change the roles, groups or e-mail address of {person}"
    change: Literal["change_person"] = "change_person"

    def before(self) -> dict[str, Any]:
        entry = people.entry(people.find(self.person))
        return {
            "roles": sorted(map(str, entry.roles)),
            "groups": entry.groups,
            "email": entry.email,
        }

    def apply(self, actor: Actor, seen: int | None = None) -> str:
        person, values = people.find(self.person), self.model_dump(exclude={"change", "person"})
        before = self.before()
        people.set_membership(person, **values, actor=actor, seen=seen)
        if values == before:
            raise Refused("no_change", "Nothing would change.")
        return "The roles, groups and e-mail address are saved."


class SetActive(OfPerson):
    active: ClassVar[bool]

    def apply(self, actor: Actor, seen: int | None = None) -> str:
        person, state = people.find(self.person), "active" if self.active else "deactivated"
        if person.is_active == self.active:
            raise Refused("no_change", f"{self.person} is {state} already.")
        people.set_active(person, self.active, actor=actor, seen=seen)
        return f"They are {state}."

    def before(self) -> dict[str, Any]:
        entry = people.entry(people.find(self.person))
        return {"roles": sorted(map(str, entry.roles)), "groups": entry.groups}


class ReactivatePerson(SetActive):
    headline, active = "Reactivate {person}", True
    change: Literal["reactivate_person"] = "reactivate_person"


class DeactivatePerson(SetActive):
    headline, active = "Deactivate {person}", False
    change: Literal["deactivate_person"] = "deactivate_person"


class NameStandIn(OfPerson):
    headline = "Let {stand_in} stand in for {person}"
    change: Literal["name_stand_in"] = "name_stand_in"
    stand_in: str
    starts_at: Moment
    ends_at: Moment

    def apply(self, actor: Actor, seen: int | None = None) -> str:
        stand_in, absent = people.find(self.stand_in), people.find(self.person)
        stand_ins.add(stand_in, absent, self.starts_at, self.ends_at, actor=actor)
        return "The stand-in is named."


class OfAgent(Kind):
    stream = history.AGENTS
    agent: str

    @property
    def target(self) -> str:
        return self.agent

    def events(self) -> QuerySet[Event]:
        return history.of_agent(self.agent)


class _Grant(OfAgent):
    actions: Names
    limit_minor: int | None
    limit_currency: str | None
    expires_at: Moment | None

    @property
    def grant(self) -> agents.Grant:
        return agents.Grant(self.actions, self.limit_minor, self.limit_currency, self.expires_at)


_TOKEN_WAITS = "The admin who asked for this can see its token once, under Agents."


class AddAgent(_Grant):
    headline = "Add the agent {agent}, acting for {subject}"
    change: Literal["add_agent"] = "add_agent"
    subject: str

    def apply(self, actor: Actor, seen: int | None = None) -> str:
        # This token is dropped unseen. `agents.collect_token` makes the one that is used.
        agents.add(self.agent, people.find(self.subject), self.grant, actor=actor)
        return f"The agent is added. {_TOKEN_WAITS}"


class Delegate(_Grant):
    headline = "Grant the agent {agent} a new delegation"
    change: Literal["delegate"] = "delegate"

    def before(self) -> dict[str, Any]:
        latest = delegations.latest(agents.find(self.agent).name)
        if latest.revoked_at:
            return {}
        granted = Delegate(agent=self.agent, **vars(agents.Grant.from_delegation(latest)))
        return granted.model_dump(mode="json", exclude={"change", "agent"})

    def apply(self, actor: Actor, seen: int | None = None) -> str:
        agents.delegate(self.agent, self.grant, actor=actor, seen=seen)
        return "The new delegation is in force."


class ReplaceToken(OfAgent):
    headline = "Replace the token of the agent {agent}"
    change: Literal["replace_token"] = "replace_token"

    def apply(self, actor: Actor, seen: int | None = None) -> str:
        agents.rotate(self.agent, actor=actor, seen=seen)
        return f"The agent's old token has stopped working. {_TOKEN_WAITS}"


ANY: TypeAdapter[Kind] = TypeAdapter(
    Annotated[
        ActivatePolicy
        | AddPerson
        | ChangePerson
        | ReactivatePerson
        | DeactivatePerson
        | NameStandIn
        | AddAgent
        | Delegate
        | ReplaceToken,
        Field(discriminator="change"),
    ]
)


def of(arguments: Mapping[str, Any]) -> Kind:
    """Read a plan's arguments."""
    return ANY.validate_json(canonical.encode(arguments))
