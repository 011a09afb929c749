"""Agents that propose sequences, and the approvers who decide each as a whole."""

from collections import Counter

from approvals.models import Sequence
from approvals.sequences import decide, propose
from approvals.sequences.propose import Step, Write
from tests.approving import approvals_lasting
from tests.simulator.cast import APPROVERS, SUPPLIERS, request
from tests.simulator.people import People

MAX_DECISIONS = 5


class SequencePeople(People):
    def __init__(self, world, observer, cast, suppliers):
        super().__init__(world, observer, cast, suppliers)
        self.observer = observer
        agents = [self.random.choice(["bot", "bot", "aide"]) for _ in range(world.mix.sequences)]
        self.wanted = {
            f"{agent}/{number}": self._steps(f"{agent}/{number}")
            for number, agent in enumerate(agents, start=1)
        }

    def begin(self):
        """After a restore, all of this is done again."""
        world, random = self.world, self.random
        super().begin()
        for key in self.wanted:
            agent, after = key.partition("/")[0], random.uniform(0, world.mix.rush_seconds)
            request(world, agent, self.propose_sequence, key, after=after)
            if random.random() < 0.25:  # As if the answer had been lost.
                request(world, agent, self.propose_sequence, key, after=after + random.random())
            if random.random() < 0.06:
                request(world, agent, self.withdraw_sequence, key, after=after + 2)
        world.spawn(self.watch_inbox, world.start("inbox"), background=True)

    def _steps(self, key):
        pick, steps = self.random.choice, []
        for name in "abcd"[: pick([2, 2, 2, 3, 3, 3, 3, 4])]:
            earlier = [step.id for step in steps]
            write = self._write(f"{key}@{name}", pick([None, *earlier]))
            undo = self._write(f"{key}@{name}.undo", pick([None, name, name, *earlier]))
            steps.append(Step(name, write, pick([undo, undo, undo, None])))
        return steps

    def _write(self, reference, source):
        """The first step is small, so that a policy often allows it and asks about the rest."""
        pick = self.random.choice
        arguments = {
            "reference": reference,
            "supplier": pick(SUPPLIERS),
            "amount_minor": 100 if reference.endswith("@a") else pick([100, 100, 300]),
            "currency": "EUR",
            "earlier": {"$from": source, "pointer": "/request"} if source else 0,
        }
        return Write(pick(self.world.mix.providers).name, arguments)

    # Agents

    def propose_sequence(self, key):
        agent, _, name = key.partition("/")
        steps = self.wanted[key]
        sequence, replayed = propose.propose_sequence(self.cast[agent], name, steps)
        if replayed:
            return
        bodies = {plan.id: plan.canonical for plan in sequence.members}
        pairs = [(step.write, step.undo) for step in steps]
        names = [[each and each.arguments["reference"] for each in pair] for pair in pairs]
        self.world.note("proposes a sequence", sequence=key, steps=names)
        for is_undo, column in enumerate(zip(*pairs, strict=True)):
            writes, sums = list(filter(None, column)), Counter()
            for write in writes:
                sums[write.action, write.arguments["supplier"]] += write.arguments["amount_minor"]
            for write in writes:
                reference = write.arguments["reference"]
                self.world.note(
                    "proposes",
                    reference,
                    agent=agent,
                    **write.arguments,
                    sum_minor=sums[write.action, write.arguments["supplier"]],
                    is_undo=bool(is_undo),
                    body=bodies[reference],
                )

    def withdraw_sequence(self, key):
        agent, _, name = key.partition("/")
        for plan in propose.withdraw(self.cast[agent], name).members:
            self.world.note("withdraws", plan.id)

    # Approvers

    def watch_inbox(self):
        world, random = self.world, self.random
        decisions_left, approvals = MAX_DECISIONS, []
        while world.stormy and decisions_left:
            world.sleep(random.uniform(0.5, 3))
            if approvals and random.random() < 0.15:  # Perhaps as a step is admitted.
                sequence, name = approvals.pop()
                deed = random.choice([self.revoke, self.decline])
            elif waiting := self.observer.ids("plan", "awaiting_approval"):
                sequence = Sequence.objects.get(id=random.choice(waiting).partition("@")[0])
                fresh = [name for name in APPROVERS if (sequence, name) not in approvals]
                name = random.choice(fresh[:2] or list(APPROVERS))
                deed = random.choice([self.approve] * 12 + [self.decline])
                approvals += [(sequence, name)] * (random.random() < 0.5)
                decisions_left -= 1
            else:
                continue
            request(world, name, deed, sequence, name)

    def approve(self, sequence, name):
        seconds = self.random.choice([None] * 5 + [12])
        with approvals_lasting(seconds):
            given = decide.approve(sequence.id, self.cast[name], sequence.digest)
        for each in given:
            details = {"person": name, "seat": name, "digest": each.digest}
            self.world.note("approves", each.plan_id, **details, valid_seconds=seconds)

    def revoke(self, sequence, name):
        for plan in decide.revoke(sequence.id, self.cast[name]).members:
            self.world.note("revokes", plan.id, person=name)

    def decline(self, sequence, name):
        stopped = decide.decline(sequence.id, self.cast[name], sequence.digest, reason="No.")
        for plan in stopped.members:
            if plan.status == "declined":
                self.world.note("declines", plan.id)
