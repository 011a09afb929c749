"""The checker's own rules for a sequence, from what its agent asked for and the providers saw."""

import json
import math
from copy import copy

from tests.simulator import authority
from tests.simulator.stories import FINAL, NOT_APPLIED, UNSETTLED

ENDS = FINAL | {"undone", "partly_applied"}


def proposed(setting, stories):
    return [Sequence(each, setting, stories) for each in setting.of("proposes a sequence")]


class Sequence:
    def __init__(self, proposal, setting, stories):
        self.name, self.setting, self.stories = proposal["sequence"], setting, stories
        self.steps = [stories[step] for step, _ in proposal["steps"]]
        self.undos = {stories[step]: stories[undo] for step, undo in proposal["steps"] if undo}
        self.plans = [*self.steps, *self.undos.values()]
        self.shown = [
            each["status"] for each in setting.of("shows a sequence") if each["name"] == self.name
        ]

    def steps_out_of_order(self):
        for ahead, step in zip(self.steps, self.steps[1:], strict=False):
            for claimed in _claims(step):
                if not _is_applied(ahead, claimed):
                    yield f"{_sent(step, claimed)}, before {_name(ahead)} was applied."

    def steps_without_the_rest_approved(self):
        since = max((each.at.step for each in self.setting.of("restores")), default=0)
        for step in (each for each in self.steps if each.admitted and each.admitted.step > since):
            for other in map(copy, self._from(step)):
                other.admitted = step.admitted
                if lack := authority.lack(other, self.setting, self.stories, step.admitted):
                    yield f"{_name(step)} was admitted while {_name(other)} could not be. {lack}"

    def needless_undos(self):
        for step, undo, claimed in self._undo_claims():
            if not _is_applied(step, claimed):
                yield f"{_sent(undo, claimed)}, and its step was not applied."
            if not self._has_stopped(claimed.step):
                yield f"{_sent(undo, claimed)}, and nothing had failed."

    def undos_in_doubt(self):
        for _, undo, claimed in self._undo_claims():
            for other in self.plans:
                left = [each for each in _claims(other) if each.step <= claimed.step]
                if other is not undo and left and other.status(claimed.step) not in FINAL:
                    yield f"{_sent(undo, claimed)}, while {_name(other)} was not settled."
                if other in self.steps and left != _claims(other):
                    yield f"{_sent(undo, claimed)}, and {_name(other)} was sent after it."

    def undos_out_of_order(self):
        for step, undo, claimed in self._undo_claims():
            for later in self._undos_due_before(step, claimed.step):
                if not _is_applied(later, claimed):
                    yield f"{_sent(undo, claimed)}, before {_name(later)} was applied."

    def wrong_values(self):
        for plan in self.plans:
            source = self._source(plan)
            for send in plan.recalled_sends if source else ():
                value = json.loads(send["body"])["arguments"]["earlier"]
                made = [effect["request"] for effect in source.effects]
                if value != _recorded(source) or value not in made:
                    yield f"{_name(plan)} carried {value}, and {_name(source)} gave {made}."

    def loose_ends(self):
        """The third property ties each plan's last status to the provider's books."""
        last = {plan: plan.status(math.inf) for plan in self.plans}
        if unsettled := [status for status in last.values() if status in UNSETTLED]:
            expected = unsettled  # The fifth property has that plan on the desk.
        else:
            expected = self._true_ends(last)
            yield from (
                f"{_name(plan)} is {last[plan]}." for plan in last if last[plan] not in FINAL
            )
            yield from self._dropped_undos(last)
        if self.shown[-1] not in expected:
            yield f"It is called {self.shown[-1]}, and is {' or '.join(sorted(expected))}."
        if ENDS.intersection(self.shown[:-1]):
            yield f"It changed after it had ended: {', '.join(self.shown)}."
        is_on_the_desk = any(plan.of("is on the desk as partly applied") for plan in self.plans)
        if is_on_the_desk != (self.shown[-1] == "partly_applied"):
            yield f"It is {self.shown[-1]}, and {'on' if is_on_the_desk else 'not on'} the desk."

    def waits_for_an_operator(self):
        return any(plan.status(math.inf) in UNSETTLED for plan in self.plans)

    def ready_since(self, plan):
        """From when nothing in the sequence held the plan back, up to its admission or its end."""
        source = self._source(plan)
        if source and _recorded(source) is None:
            return None
        left = next((each.at for each in plan.plan if each["status"] in FINAL | UNSETTLED), None)
        moments = sorted({entry.at for each in self.plans for entry in each.plan})
        since = None
        for moment in moments[: moments.index(left) if left else 0]:
            since = (since or moment) if self._has_its_turn(plan, moment.step) else None
        return since

    def _has_its_turn(self, plan, at):
        if any(each.status(at) in UNSETTLED for each in self.plans):
            return False
        if plan in self.steps:
            ahead = self.steps[: self.steps.index(plan)]
            is_approved = all(each.status(at) == "approved" for each in self._from(plan))
        else:
            step = next(step for step, undo in self.undos.items() if undo is plan)
            ahead = [step, *self._undos_due_before(step, at)]
            is_approved = plan.status(at) == "approved" and any(
                each.status(at) in NOT_APPLIED for each in self.steps
            )
        return is_approved and all(each.status(at) == "applied" for each in ahead)

    def _true_ends(self, last):
        applied = [step for step in self.steps if last[step] == "applied"]
        if applied == self.steps:
            return {"applied"}
        if not applied:
            return NOT_APPLIED.intersection(last.values())
        is_undone = all(last.get(self.undos.get(step)) == "applied" for step in applied)
        return {"undone" if is_undone else "partly_applied"}

    def _dropped_undos(self, last):
        if any(last[step] != "applied" for step in self.steps):
            for step, undo in self.undos.items():
                is_due = all(
                    last[each] == "applied"
                    for each in (step, *self._undos_due_before(step, math.inf))
                )
                if is_due and last[undo] == "withdrawn":
                    yield f"{_name(undo)} was needed, and was withdrawn."

    def _has_stopped(self, at):
        return any(plan.status(at) in NOT_APPLIED for plan in self.plans)

    def _from(self, step):
        """The step, the later ones, and their undos."""
        steps = self.steps[self.steps.index(step) :]
        return steps + [self.undos[each] for each in steps if each in self.undos]

    def _undos_due_before(self, step, at):
        later = self.steps[self.steps.index(step) + 1 :]
        return [self.undos[s] for s in later if s in self.undos and s.status(at) == "applied"]

    def _undo_claims(self):
        return [(step, undo, at) for step, undo in self.undos.items() for at in _claims(undo)]

    def _source(self, plan):
        reference = plan.proposal["earlier"]
        return self.stories[f"{self.name}@{reference['$from']}"] if reference else None


def _claims(plan):
    return [send["claimed"] for send in plan.recalled_sends]


def _is_applied(plan, moment):
    """The ledger knew it, and the provider had done it or an operator had said so."""
    grounds = plan.effects + [each for each in plan.of("states") if each["verdict"] == "confirm"]
    return plan.status(moment.step) == "applied" and any(
        each.at.step <= moment.step for each in grounds
    )


def _recorded(step):
    """The value in the step's result. An operator may confirm a step without giving one."""
    confirmed = (each for each in step.of("shows") if each["status"] == "confirmed")
    return next(((each.details.get("result") or {}).get("request") for each in confirmed), None)


def _name(plan):
    return plan.proposal.operation


def _sent(plan, claimed):
    return f"{_name(plan)} was claimed at step {claimed.step}"
