"""Those who decide plans. A deed enters the history once they are told that it is done."""

from approvals.lifecycle import amendments, decide, review, transitions
from approvals.models import Plan
from tests.approving import approvals_lasting
from tests.simulator.cast import AMOUNTS_MINOR, APPROVERS, ROLES, request
from tests.simulator.observer import reference

MAX_DECISIONS = 7
MAX_DECISIONS_IN_STAGES = 14


class Approvers:
    def __init__(self, world, observer, cast, staff):
        self.world = world
        self.random = world.random
        self.observer = observer
        self.cast = cast
        self.staff = staff
        self.approvals = []

    def watch_inbox(self):
        world, random, staged = self.world, self.random, self.world.mix.staged
        decisions_left = MAX_DECISIONS_IN_STAGES if staged else MAX_DECISIONS
        haste = 2 if staged else 1
        while world.stormy and decisions_left:
            world.sleep(random.uniform(1, 5) / haste)
            if self.approvals and random.random() < 0.15 / haste:
                plan_id, name = self.approvals.pop(random.choice([0, -1]) if staged else -1)
                request(world, name, self.revoke, plan_id, name)
            elif self.approvals and random.random() < 0.1 / haste**2:  # Perhaps as it is admitted.
                name = random.choice(list(APPROVERS))
                request(world, name, self.decline, Plan.objects.get(id=self.approvals[-1][0]), name)
            elif waiting := self.observer.ids("plan", "awaiting_approval"):
                decisions_left -= 1
                name, plan = self._next_in_stages(waiting) if staged else self._next(waiting)
                deed = random.choice([self.approve] * 8 * haste**2 + [self.amend, self.decline])
                request(world, name, deed, plan, name, after=random.uniform(0, 2) / haste)

    def _next(self, waiting):
        return self.random.choice(list(APPROVERS)), Plan.objects.get(id=self.random.choice(waiting))

    def _next_in_stages(self, waiting):
        """Most often someone whom the plan's page asks, or few plans would get through."""
        plan = Plan.objects.get(id=self.random.choice([waiting[0], *waiting[:2]]))
        chain = review.judge(transitions.unlocked(plan, self.world.now())).chain
        holders = {seat.holder for seat in chain.asked} if chain else ()
        asked = [name for name in ROLES if self.cast[name].pk in holders]
        asked += ["deputy"] * 3 * ("deputy" in asked)
        return self.random.choice(
            asked if asked and self.random.random() < 0.85 else [*ROLES]
        ), plan

    def approve(self, plan, name):
        staged = self.world.mix.staged
        seconds = None if staged else self.random.choice([None, None, 12])
        with approvals_lasting(seconds):
            approval = decide.approve(plan.id, self.cast[name], plan.digest)
        seat = next(each for each in ROLES if self.cast[each].pk == approval.seat_id)
        details = {"person": name, "seat": seat, "digest": plan.digest, "valid_seconds": seconds}
        self.world.note("approves", reference(plan.id), **details)
        self.approvals.append((plan.id, name))
        if staged:
            self.staff.unsettle(name, seat)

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
        successor = amendments.amend(plan.id, self.cast[name], plan.digest, arguments)
        self.world.note("amends", reference(plan.id), person=name, successor=new)
        self.world.note("proposes", new, agent=plan.agent_id, **arguments, body=successor.canonical)
