"""Agents, approvers and admins. A deed enters the history once they are told that it is done."""

from dataclasses import asdict
from datetime import timedelta
from functools import partial

from approvals.administration import agents, people
from approvals.lifecycle import decide, propose, revisions
from approvals.models import Agent, Plan
from effects.errors import CounterfoilError
from effects.ledger import pauses
from effects.web.roles import Role
from tests.approving import approvals_lasting
from tests.simulator.mix import SETBACK_SECONDS
from tests.simulator.observer import reference
from tests.simulator.scheduler import Process
from tests.simulator.world import DatabaseDown

APPROVERS = {"controller": ["finance"], "treasurer": ["finance"], "manager": []}
# One agent acts for an approver, who must never decide its plans.
SUBJECTS = {"bot": "buyer", "aide": "manager"}
SUPPLIERS = ("metals", "paper")
AMOUNTS_MINOR = (100, 200, 300, 300, 400, 500, 600)
MAX_DECISIONS = 7


def add_cast():
    cast = {"buyer": people.add("buyer", actor="admin")}
    for name, groups in APPROVERS.items():
        cast[name] = people.add(name, roles=[Role.APPROVER], groups=groups, actor="admin")
    for name, subject in SUBJECTS.items():
        agents.add(name, cast[subject], actor="admin")
        cast[name] = Agent.objects.get(name=name)
    return cast


def request(world, role, deed, *arguments, after=0):
    """One web request, in a process that may die or freeze like any other."""

    def serve():
        try:
            deed(*arguments)
        except (CounterfoilError, DatabaseDown) as error:
            world.note("is refused", code=getattr(error, "code", "database_down"))

    return world.spawn(serve, world.start(role), after=after)


class People:
    def __init__(self, world, observer, cast, suppliers):
        self.world = world
        self.random = world.random
        self.observer = observer
        self.cast = cast
        self.suppliers = suppliers
        self.policy = None
        self.approvals = []
        self.setback_seconds = 0

    def prepare(self):
        for name, groups in APPROVERS.items():
            self.world.note("seats", person=name, approver=True, groups=groups)
        for agent, subject in SUBJECTS.items():
            self.world.note("delegates", agent=agent, subject=subject, limit_minor=None, until=None)
        self.activate(self.world.mix.policies[0])

    def begin(self):
        world, random = self.world, self.random
        for number in range(1, world.mix.proposals + 1):
            agent = random.choice(["bot", "bot", "aide"])
            after = random.uniform(0, world.mix.rush_seconds)
            arguments = {
                "reference": f"{agent}/{number}",
                "supplier": random.choice(SUPPLIERS),
                "amount_minor": random.choice(AMOUNTS_MINOR),
                "currency": "EUR",
            }
            proposal = (agent, str(number), random.choice(world.mix.providers).name, arguments)
            request(world, agent, self.propose, *proposal, after=after)
            if random.random() < 0.25:  # As if the answer had been lost.
                request(world, agent, self.propose, *proposal, after=after + random.choice([0, 9]))
            if random.random() < 0.1:
                request(world, agent, self.withdraw, agent, str(number), after=after + 3)
        for change in world.mix.changes:
            request(world, "admin", getattr(self, f"change_{change}"), after=random.uniform(5, 40))
        if world.mix.proposals:
            world.spawn(self.watch_inbox, Process("inbox"), background=True)

    # Agents

    def propose(self, agent, operation_id, action, arguments):
        plan, replayed = propose.propose(self.cast[agent], operation_id, action, arguments)
        if replayed:
            self.world.note("is told", plan.id, status=plan.status)
        else:
            self.world.note("proposes", plan.id, agent=agent, **arguments, body=plan.canonical)

    def withdraw(self, agent, operation_id):
        plan = propose.withdraw(self.cast[agent], operation_id)
        self.world.note("withdraws", plan.id)

    # Approvers

    def watch_inbox(self):
        decisions_left, random = MAX_DECISIONS, self.random
        while self.world.stormy and decisions_left:
            self.world.sleep(random.uniform(1, 5))
            if self.approvals and random.random() < 0.15:
                plan_id, name = self.approvals.pop()
                request(self.world, name, self.revoke, plan_id, name)
            elif self.approvals and random.random() < 0.1:  # Perhaps as a worker admits it.
                name, plan = (
                    random.choice(list(APPROVERS)),
                    Plan.objects.get(id=self.approvals[-1][0]),
                )
                request(self.world, name, self.decline, plan, name)
            elif waiting := self.observer.ids("plan", "awaiting_approval"):
                decisions_left -= 1
                name, plan = (
                    random.choice(list(APPROVERS)),
                    Plan.objects.get(id=random.choice(waiting)),
                )
                deed = random.choice([self.approve] * 8 + [self.amend, self.decline])
                request(self.world, name, deed, plan, name, after=random.uniform(0, 2))

    def approve(self, plan, name):
        seconds = self.random.choice([None, None, 12])
        with approvals_lasting(seconds):
            decide.approve(plan.id, self.cast[name], plan.digest)
        self.world.note(
            "approves", reference(plan.id), person=name, digest=plan.digest, valid_seconds=seconds
        )
        self.approvals.append((plan.id, name))

    def revoke(self, plan_id, name):
        decide.revoke(plan_id, self.cast[name])
        self.world.note("revokes", reference(plan_id), person=name)

    def decline(self, plan, name):
        decide.decline(plan.id, self.cast[name], plan.digest, reason="Not needed.")
        self.world.note("declines", reference(plan.id))

    def amend(self, plan, name):
        root, _, number = reference(plan.id).partition("~")
        new = f"{root}~{int(number or 0) + 1}"
        amount_minor = self.random.choice(AMOUNTS_MINOR)
        arguments = {**plan.document.arguments, "reference": new, "amount_minor": amount_minor}
        successor = decide.amend(plan.id, self.cast[name], plan.digest, arguments)
        self.world.note("amends", reference(plan.id), person=name, successor=new)
        self.world.note("proposes", new, agent=plan.agent_id, **arguments, body=successor.canonical)

    # Admins, and what else changes under an operation's feet

    def activate(self, policy):
        revisions.activate(_toml(policy), author="admin")
        self.world.note("activates", policy=policy)
        self.policy = policy

    def change_policy(self):
        self.activate(self.random.choice(self.world.mix.policies))

    def change_policy_and_back(self):
        first, second = self.world.mix.policies
        before = self.policy
        self.activate(second if before is first else first)
        self.activate(before)

    def change_delegation(self):
        agent, random = self.random.choice(list(SUBJECTS)), self.random
        if random.random() < 0.25:
            agents.revoke_delegation(agent, actor="admin")
            self.world.note("ends the delegation", agent=agent)
            return
        limit, seconds = random.choice([None, 300]), random.choice([None, 20])
        until = seconds and self.world.moment.clock + seconds
        expires_at = seconds and self.world.now() + timedelta(seconds=seconds)
        grant = agents.Grant((), limit, limit and "EUR", expires_at)
        agents.delegate(agent, grant, actor="admin")
        subject = SUBJECTS[agent]
        self.world.note("delegates", agent=agent, subject=subject, limit_minor=limit, until=until)

    def change_role(self):
        name = self.random.choice(list(APPROVERS))
        approver, groups = self.random.choice([(False, ["finance"]), (False, []), (True, [])])
        roles = [Role.APPROVER] if approver else []
        people.set_membership(self.cast[name], roles=roles, groups=groups, actor="admin")
        self.world.note("seats", person=name, approver=approver, groups=groups)

    def change_pause(self):
        if self.world.stormy:
            pauses.pause(actor="admin")
            self.world.note("pauses")
            request(self.world, "admin", self.resume, after=self.random.choice([3, 15, 45]))

    def resume(self):
        pauses.resume(actor="admin")
        self.world.note("resumes")

    def change_supplier(self):
        name = self.random.choice(SUPPLIERS)
        self.suppliers[name] += 1
        self.world.note("changes a supplier", supplier=name, revision=self.suppliers[name])

    def change_clock(self):
        seconds = self.random.choice([-SETBACK_SECONDS, -SETBACK_SECONDS // 2, 15, 60, 200])
        if self.setback_seconds - min(seconds, 0) <= SETBACK_SECONDS:
            self.setback_seconds -= min(seconds, 0)
            self.world.skew += seconds
            self.world.note("moves the clock", seconds=seconds)


def _toml(policy):
    rule = partial(_table, "rule", currency="EUR", expires_seconds=policy.expires_seconds)
    small = rule(name="Small", then="allow", up_to_minor=policy.allow_up_to_minor)
    middling = rule(
        name="Middling",
        then="ask",
        up_to_minor=policy.ask_up_to_minor,
        group=policy.group,
        quorum=policy.quorum,
        hold_seconds=policy.hold_seconds,
    )
    cap = _table("cap", name="Total", currency="EUR", **asdict(policy.cap)) if policy.cap else ""
    return small + middling + cap


def _table(kind, **values):
    lines = (f"{key} = {value!r}\n" for key, value in values.items() if value is not None)
    return f"[[{kind}]]\n{''.join(lines)}"
