"""Agents, and commands on the host. A deed enters the history once it is known to be done."""

from datetime import timedelta

from approvals.administration import agents
from approvals.lifecycle import propose, revisions
from effects.ledger import pauses
from effects.web.roles import Role
from tests.simulator import policy_files
from tests.simulator.admins import Admins
from tests.simulator.approvers import Approvers
from tests.simulator.cast import AMOUNTS_MINOR, APPROVERS, HOST, SUBJECTS, SUPPLIERS, request
from tests.simulator.mix import SETBACK_SECONDS
from tests.simulator.scheduler import Process
from tests.simulator.staff import Staff


class People:
    def __init__(self, world, observer, cast, suppliers):
        self.world = world
        self.random = world.random
        self.cast = cast
        self.suppliers = suppliers
        self.policy = None
        self.staff = Staff(world, cast)
        self.approvers = Approvers(world, observer, cast, self.staff)
        self.admins = Admins(world, observer, cast, self.staff)
        self.setback_seconds = 0

    def prepare(self):
        self.staff.prepare()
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
        latest = 20 if world.mix.sequences else 40
        for change in world.mix.changes:
            request(world, HOST, getattr(self, f"change_{change}"), after=random.uniform(5, latest))
        if world.mix.proposals:
            world.spawn(self.approvers.watch_inbox, Process("inbox"), background=True)
        if world.mix.policies[0].admin_quorum:
            world.spawn(self.admins.work, Process("admins"), background=True)
        self.staff.begin()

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

    # What changes under an operation's feet

    def activate(self, policy):
        revisions.activate(policy_files.text(policy), author=HOST)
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
            agents.revoke_delegation(agent, actor=HOST)
            self.world.note("ends the delegation", agent=agent)
            return
        limit, seconds = random.choice([None, 300]), random.choice([None, 20])
        until = seconds and self.world.moment.clock + seconds
        expires_at = seconds and self.world.now() + timedelta(seconds=seconds)
        grant = agents.Grant((), limit, limit and "EUR", expires_at)
        agents.delegate(agent, grant, actor=HOST)
        subject = SUBJECTS[agent]
        self.world.note("delegates", agent=agent, subject=subject, limit_minor=limit, until=until)

    def change_role(self):
        name = self.random.choice(list(APPROVERS))
        approver, groups = self.random.choice([(False, ["finance"]), (False, []), (True, [])])
        self.staff.set_membership(name, [Role.APPROVER] if approver else [], groups)

    def change_pause(self):
        if self.world.stormy:
            pauses.pause(actor=HOST)
            self.world.note("pauses")
            request(self.world, HOST, self.resume, after=self.random.choice([3, 15, 45]))

    def resume(self):
        pauses.resume(actor=HOST)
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
