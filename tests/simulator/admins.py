"""Admins on the site, who must agree to each other's changes. The observer notes what they do."""

from approvals.administration import agreement
from approvals.administration import change_kinds as kinds
from approvals.administration.actors import NeedsAgreement
from approvals.lifecycle import decide
from approvals.models import Plan
from tests.simulator import policy_files
from tests.simulator.cast import ADMINS, GROUPS, HOST, ROLES, request

MAX_MOVES = 7


class Admins:
    def __init__(self, world, observer, cast, staff):
        self.world = world
        self.random = world.random
        self.observer = observer
        self.cast = cast
        self.staff = staff

    def work(self):
        world, random = self.world, self.random
        if random.random() < 0.3:
            request(world, HOST, self.staff.name_stand_in, ADMINS[-1])
        for _ in range(MAX_MOVES):
            world.sleep(random.uniform(1, 6))
            if not world.stormy:
                return
            waiting, name = self.observer.waiting_changes, random.choice(ADMINS)
            if not waiting or random.random() < 0.15:
                request(world, name, self.change, name)
                continue
            deed = random.choice([self.agree] * 6 + [self.take_back])
            name = "deputy" if random.random() < 0.1 else name
            request(world, name, deed, Plan.objects.get(id=random.choice(waiting)), name)

    def change(self, name):
        """Do as the site does: make the change at once if that is allowed, or else propose it."""
        random = self.random
        if random.random() < 0.5:
            policy = random.choice(self.world.mix.policies)
            wish, change = {"policy": policy}, kinds.ActivatePolicy(text=policy_files.text(policy))
        else:
            person, group = random.choice(list(GROUPS)), random.choice(["board", "officers"])
            roles, groups = ROLES[person], sorted({*GROUPS[person], group})
            wish = {"person": person, "roles": [*map(str, roles)], "groups": groups}
            change = kinds.ChangePerson(person=person, roles=roles, groups=groups, email="")
        self.world.note("wants", author=name, wish=wish)
        try:
            with self.world.commit("change"):
                change.apply(self.cast[name])
        except NeedsAgreement:
            agreement.submit(change, self.cast[name])
            self.staff.unsettle(name, name)

    def agree(self, plan, name):
        decide.approve(plan.id, self.cast[name], plan.digest)
        self.staff.unsettle(name, name)

    def take_back(self, plan, name):
        decide.revoke(plan.id, self.cast[name])
        self.world.note("disagrees", plan=plan.id, person=name)
