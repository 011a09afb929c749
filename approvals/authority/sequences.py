"""Where a sequence stands, and which of its plans may be sent next. Pure.

Admission, pages, notifications and the agent's answer all read a `Standing`.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from approvals.models import Plan
from approvals.plans import Role, sequence_digest
from approvals.statuses import UNSETTLED, Outcome, Status

#: The reason of a plan that ended unsent because another one ended without effect.
STOPPED = "sequence_stopped"
#: The reason of an undo that ended unsent because there was nothing to undo.
NOT_NEEDED = "not_needed"


@dataclass(frozen=True)
class Step:
    plan: Plan
    undo: Plan | None

    @property
    def applied(self) -> bool:
        return self.plan.status == Status.APPLIED

    @property
    def undone(self) -> bool:
        return self.undo is not None and self.undo.status == Status.APPLIED

    @property
    def plans(self) -> list[Plan]:
        return [self.plan, self.undo] if self.undo else [self.plan]


@dataclass(frozen=True)
class Standing:
    steps: list[Step]

    @classmethod
    def of(cls, plans: Iterable[Plan]) -> "Standing":
        ordered = sorted(plans, key=lambda plan: plan.position or 0)
        undos = {plan.position: plan for plan in ordered if plan.role == Role.UNDO}
        return cls([Step(p, undos.get(p.position)) for p in ordered if p.role == Role.STEP])

    @property
    def plans(self) -> list[Plan]:
        return [plan for step in self.steps for plan in step.plans]

    @property
    def texts(self) -> list[tuple[str, str, str | None]]:
        """Each step's ID, its plan's bytes and its undo's, as the sequence's digest covers them."""
        return [
            (step.plan.step or "", step.plan.canonical, step.undo.canonical if step.undo else None)
            for step in self.steps
        ]

    @property
    def is_as_signed(self) -> bool:
        """Whether these are all the plans, and the very ones, that the sequence's digest covers."""
        whole = self.steps[0].plan.sequence
        assert whole
        try:
            return whole.digest == sequence_digest(whole.agent_id, whole.sequence_id, self.texts)
        except (ValueError, AttributeError):  # A plan's bytes are no longer a JSON object.
            return False

    @property
    def started(self) -> bool:
        return self.steps[0].plan.admitted

    @property
    def unsettled(self) -> Plan | None:
        """The plan that is being sent, or is in doubt. Meanwhile no other is admitted."""
        return next((plan for plan in self.plans if plan.status in UNSETTLED), None)

    @property
    def cause(self) -> Plan | None:
        """The plan that has stopped it going forward: a step, or the undo of an unsent step."""
        counted = [step.plan for step in self.steps]
        counted += [step.undo for step in self.steps if step.undo and not step.plan.admitted]
        ended = [plan for plan in counted if _had_no_effect(plan)]
        return min(ended, key=lambda plan: plan.reason in (STOPPED, NOT_NEEDED), default=None)

    @property
    def failed_undo(self) -> Plan | None:
        """The undo that was needed and ended without effect. It stops the rest."""
        undos = self._undos_left
        return undos[0] if undos and _had_no_effect(undos[0]) else None

    @property
    def stands(self) -> list[Plan]:
        """The steps that are applied and, as far as is known, not undone."""
        return [step.plan for step in self.steps if step.applied and not step.undone]

    @property
    def required(self) -> list[Plan]:
        """The plans that must be approved for the next one to be sent. That one comes first.

        A step needs itself, the later steps, and all their undos. An undo needs only itself.
        """
        if self.cause:
            return [undo for undo in self._undos_left[:1] if undo.open]
        return [plan for step in self.steps if step.plan.open for plan in step.plans]

    @property
    def next(self) -> Plan | None:
        """The plan whose turn it is to be admitted. What will never be sent must end first."""
        is_clear = self._is_approved and not (self.unsettled or self.unwanted)
        return next(iter(self.required), None) if is_clear else None

    @property
    def unwanted(self) -> list[Plan]:
        """The open plans that will never be sent."""
        if self.cause is None:
            wanted = [] if all(step.applied for step in self.steps) else self.plans
        elif self.failed_undo:
            wanted = []
        else:
            sent = (Status.APPLIED, *UNSETTLED)
            wanted = [step.undo for step in self.steps if step.undo and step.plan.status in sent]
        return [plan for plan in self.plans if plan.open and plan not in wanted]

    @property
    def final(self) -> bool:
        return not (self.unsettled or self.required)

    @property
    def status(self) -> Status | Outcome:
        if unsettled := self.unsettled:
            return Status(unsettled.status)
        if self.required:
            if not self._is_approved:
                return Status.AWAITING_APPROVAL
            return Status.IN_PROGRESS if self.started else Status.APPROVED
        if (cause := self.cause) is None:
            return Status.APPLIED
        if self.stands:
            return Outcome.PARTLY_APPLIED
        return Outcome.UNDONE if any(step.undone for step in self.steps) else Status(cause.status)

    @property
    def _is_approved(self) -> bool:
        return all(plan.status == Status.APPROVED for plan in self.required)

    @property
    def _undos_left(self) -> list[Plan]:
        """The undos that are needed and not applied, last first."""
        if self.cause is None or any(step.plan.status in UNSETTLED for step in self.steps):
            return []
        return [s.undo for s in reversed(self.steps) if s.undo and s.applied and not s.undone]


def around(plan: Plan) -> Standing:
    """Find the standing of the plan's sequence, with this copy of the plan in it."""
    assert plan.sequence
    return Standing.of(plan if each.id == plan.id else each for each in plan.sequence.members)


def named(plan: Plan) -> str:
    """Name a plan within its sequence. The text is safe, since a step's ID is plain ASCII."""
    return f'{"the undo of " if plan.role == Role.UNDO else ""}step "{plan.step}"'


def what_stands(standing: Standing) -> str:
    """Say in a sentence which steps are applied and not undone."""
    names = [f'"{plan.step}"' for plan in standing.stands]
    if standing.unsettled:  # It may have added to them, or undone one.
        if not names:
            return "No step is known to stand."
        return f"Applied and not undone, as far as is known: {', '.join(names)}."
    if not names:
        return "No step stands."
    if len(names) == 1:
        return f"Step {names[0]} is applied, and stands."
    return f"Steps {', '.join(names[:-1])} and {names[-1]} are applied, and stand."


def what_became_of(plan: Plan) -> str:
    """Say in a sentence how a plan ended without effect."""
    name, status = named(plan), plan.status.replace("_", " ")
    return f"{name[0].upper()}{name[1:]} {'' if status == Status.EXPIRED else 'was '}{status}."


def _had_no_effect(plan: Plan) -> bool:
    return plan.final and plan.status != Status.APPLIED
