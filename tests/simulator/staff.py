"""People leave and come back, and stand-ins begin and end, by commands on the host."""

from datetime import timedelta

from approvals.administration import people, stand_ins
from tests.simulator.cast import APPROVERS, GROUPS, HOST, ROLES, SUBJECTS, request


class Staff:
    def __init__(self, world, cast):
        self.world = world
        self.random = world.random
        self.cast = cast
        self.stand_ins = {}  # The latest for each absent person.

    def prepare(self):
        for name, roles in ROLES.items():
            self._note_membership(name, roles, GROUPS.get(name, []))

    def begin(self):
        if self.world.mix.staged and self.random.random() < 0.6:
            request(self.world, HOST, self.name_stand_in, self.random.choice(list(APPROVERS)))

    def unsettle(self, person, seat):
        """Sometimes take away what an approval that was just given rests on, and give it back."""
        if self.random.random() >= self.world.mix.absences * (1 if person == seat else 2):
            return
        absences = [(self.leave_group, seat), (self.lose_role, seat)]
        absences += [(self.deactivate, person)] * (person not in SUBJECTS.values())
        absences += [(self.cancel_stand_in, seat)] * 3 * (person != seat)
        self._soon(*self.random.choice(absences))

    def leave_group(self, name):
        groups = GROUPS.get(name, [])
        self.set_membership(name, ROLES[name], self.random.sample(groups, len(groups) // 2))
        self._soon(self.set_membership, name, ROLES[name], groups)

    def lose_role(self, name):
        self.set_membership(name, [], GROUPS.get(name, []))
        self._soon(self.set_membership, name, ROLES[name], GROUPS.get(name, []))

    def deactivate(self, name):
        people.set_active(self.cast[name], False, actor=HOST)
        self.world.note("deactivates", person=name)
        self._soon(self.reactivate, name)

    def reactivate(self, name):
        people.set_active(self.cast[name], True, actor=HOST)
        self.world.note("reactivates", person=name)

    def set_membership(self, name, roles, groups):
        people.set_membership(self.cast[name], roles=roles, groups=groups, actor=HOST)
        self._note_membership(name, roles, groups)

    def name_stand_in(self, absent):
        now, seconds = self.world.now(), self.random.choice([20, 40, 2000])
        until = self.world.moment.clock + seconds
        period = (now, now + timedelta(seconds=seconds))
        named = stand_ins.add(self.cast["deputy"], self.cast[absent], *period, actor=HOST)
        self.stand_ins[absent] = named
        self.world.note("names a stand-in", person="deputy", seat=absent, until=until, key=named.id)

    def cancel_stand_in(self, absent):
        named = self.stand_ins[absent]
        if stand_ins.cancel(named, actor=HOST):
            self.world.note("cancels a stand-in", key=named.id)
        self._soon(self.name_stand_in, absent)

    def _note_membership(self, name, roles, groups):
        self.world.note("seats", person=name, roles=[*map(str, roles)], groups=groups)

    def _soon(self, deed, *arguments):
        request(self.world, HOST, deed, *arguments, after=self.random.uniform(0, 2))
