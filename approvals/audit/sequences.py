"""The checks of a sequence: its digest, the order of its plans, and the values passed on. Pure.

It shares no code with `authority.sequences`, which decides whose turn it is.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from approvals import plans, pointers
from approvals.audit import hash_chain
from approvals.audit.rebuild import Rebuilt
from approvals.audit.report import Discrepancy
from approvals.audit.tables import Record
from approvals.plans import PlanDocument, Role
from approvals.statuses import FINAL, Status
from effects import canonical
from effects.events import OPERATION_PREFIX


@dataclass
class Member:
    """A plan of a sequence, whose rows `rebuild.compare` has accepted."""

    stream: str
    record: Record
    rebuilt: Rebuilt

    @property
    def row(self) -> Record:
        return dict(self.record["plans"][0])

    @cached_property
    def document(self) -> PlanDocument:
        return plans.thaw(self.row["canonical"], self.row["digest"])

    @property
    def admitted_at(self) -> str | None:
        return self.rebuilt.permit.get("created_at")

    def was(self, status: str, by: str) -> bool:
        """Say whether it had reached this status by that time."""
        reached = self.rebuilt.reached.get(status)
        return reached is not None and reached <= by


def check(key: str, members: list[Member]) -> int:
    """Check a whole sequence. Return the number of values that were passed on."""
    steps, undos = (
        {each.row["position"]: each for each in members if each.row["role"] == role}
        for role in Role
    )
    _check_digest(key, members, steps, undos)
    for position, step in steps.items():
        if at := step.admitted_at:
            _check_step(step, at, steps.get(position - 1), members)
    for position, undo in undos.items():
        if at := undo.admitted_at:
            _check_undo(undo, at, position, steps, undos)
        for each in (steps[position], undo):
            if each.row["undone"] and undo.row["status"] != Status.APPLIED:
                raise Discrepancy(each.stream, "It is marked as undone, and no undo was applied.")
    by_name = {each.row["step"]: each for each in steps.values()}
    return sum(1 for each in members for _ in _passed(each, by_name))


def _check_digest(
    key: str, members: list[Member], steps: dict[int, Member], undos: dict[int, Member]
) -> None:
    agent, _, sequence_id = key.partition("/")
    listed = [
        (step.row["step"], step.row["canonical"], undos[n].row["canonical"] if n in undos else None)
        for n, step in sorted(steps.items())
    ]
    digest = plans.sequence_digest(agent, sequence_id, listed)
    for each in members:
        row, place = each.row, each.document.sequence
        if place is None or place.digest != digest or row["position"] not in steps:
            why = (
                "Its plans do not give the digest that they name: one is missing, added or changed."
            )
            raise Discrepancy(f"sequence {key}", why)
        name = steps[row["position"]].row["step"] + (".undo" if place.role is Role.UNDO else "")
        if (each.stream, row["agent"]) != (f"{OPERATION_PREFIX}{key}@{name}", agent):
            raise Discrepancy(each.stream, "It does not have the ID that its sequence gives it.")


def _check_step(step: Member, at: str, before: Member | None, members: list[Member]) -> None:
    name = f"{step.stream}, permit"
    if before and not before.was(Status.APPLIED, at):
        raise Discrepancy(name, "It was given before the step ahead of it was applied.")
    if not all(each.was(Status.APPROVED, at) for each in members):
        raise Discrepancy(name, "It was given before every step and undo was approved.")


def _check_undo(
    undo: Member, at: str, position: int, steps: dict[int, Member], undos: dict[int, Member]
) -> None:
    name = f"{undo.stream}, permit"
    if not steps[position].was(Status.APPLIED, at):
        raise Discrepancy(name, "It undoes a step that had not been applied.")
    if not all(any(step.was(status, at) for status in FINAL) for step in steps.values()):
        raise Discrepancy(name, "It was given while a step was open or in doubt.")
    applied = [n for n, step in steps.items() if step.was(Status.APPLIED, at)]
    if len(applied) == len(steps):
        raise Discrepancy(name, "It was given although every step was applied.")
    if not all(undos[n].was(Status.APPLIED, at) for n in applied if n > position and n in undos):
        raise Discrepancy(name, "It was given before the undo of a later step was applied.")


def _passed(member: Member, steps: dict[str, Member]) -> Iterator[str]:
    """Check and yield the place of each value that the member's permit pins."""
    if (at := member.admitted_at) is None:
        return
    name, text = f"{member.stream}, permit", member.rebuilt.permit["passed"]
    wanted = member.document.references
    if text is None:
        if wanted and member.rebuilt.sends:
            raise Discrepancy(name, "The plan was sent without the values that it refers to.")
        return
    passed = json.loads(text)
    hash_chain.compare(
        name, {"places": sorted(passed)}, {"places": sorted(r.at for r in wanted)}, "the plan has"
    )
    for each in wanted:
        source = steps[each.step]
        recorded = pointers.at(source.rebuilt.operation.get("output"), each.pointer)
        if not (
            source.was(Status.APPLIED, at)
            and recorded is not pointers.ABSENT
            and canonical.encode(recorded) == canonical.encode(passed[each.at])
        ):
            why = f'Its value for {each.field} is not what step "{each.step}" had recorded.'
            raise Discrepancy(name, why)
        yield each.at
