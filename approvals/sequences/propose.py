"""Turn an agent's steps into frozen plans, and record them in one commit. Also withdraw them."""

import re
from collections.abc import Collection, Iterator, Mapping
from collections.abc import Sequence as Several
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from approvals import actions, plans, references
from approvals.authority import delegations
from approvals.authority.sequences import Standing, named
from approvals.errors import (
    DestinationUnavailable,
    Duplicate,
    PlanAltered,
    SequenceConflict,
    TooLarge,
)
from approvals.files import uploads
from approvals.lifecycle import advance, policy_inputs, propose, transitions
from approvals.lifecycle.propose import Attachments, Draft
from approvals.lifecycle.transitions import LockedSequence
from approvals.models import Agent, Delegation, Plan, Sequence
from approvals.plans import MAX_STEPS, Role
from approvals.statuses import Status
from effects import canonical, sql
from effects.errors import InvalidInput, NotFound, Refused
from effects.text import visible

STEP_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")


@dataclass(frozen=True)
class Write:
    """What an agent proposes as a step, or as its undo."""

    action: str
    arguments: Mapping[str, Any]
    attachments: Attachments = ()


@dataclass(frozen=True)
class Step:
    id: str
    write: Write
    undo: Write | None = None


@dataclass(frozen=True)
class _Entry:
    """A write with its place in the request."""

    write: Write
    step: str
    position: int
    role: Role

    @property
    def field(self) -> str:
        return f"steps.{self.position}" + (".undo" if self.role is Role.UNDO else "")


def propose_sequence(
    agent: Agent, sequence_id: str, steps: Several[Step], note: str = ""
) -> tuple[Sequence, bool]:
    """Record a sequence, or replay it. Return it, and whether it was recorded before."""
    propose.check_id(sequence_id, "sequence_id")
    propose.check_text(note, "note")
    _check_steps(steps)
    key, entries = f"{agent.name}/{sequence_id}", _entries(steps)
    if recorded := sql.find(Sequence, "id", key):
        return _replay(recorded, entries), True
    for entry in entries:  # Before any destination is read.
        _check_references(entry, [step.id for step in steps])

    sequence, delegation = Sequence(id=key, agent=agent), delegations.latest(agent.name)
    drafts = [_draft(sequence, delegation, entry, note) for entry in entries]
    sequence.members = [draft.plan for draft in drafts]
    _seal(sequence)
    with transitions.lock_new("propose", sequence.members) as (locked, _):
        if recorded := sql.find(Sequence, "id", key):  # The same call, sent twice at once.
            return _replay(recorded, entries), True
        _record(LockedSequence(sequence, locked), drafts)
    return sequence, False


def find(agent_name: str, sequence_id: str) -> Sequence:
    if sequence := sql.find(Sequence, "id", canonical.storable(f"{agent_name}/{sequence_id}")):
        return sequence
    raise NotFound(f"There is no sequence {sequence_id}.")


def withdraw(agent: Agent, sequence_id: str) -> Sequence:
    """Withdraw a sequence that has not started. One that ended unsent is returned as it is."""
    with transitions.lock_sequence("withdraw", find(agent.name, sequence_id)) as locked:
        standing = Standing.of(locked.sequence.members)
        if standing.started:
            raise Refused(
                "conflict", "Its first step has been admitted, so it is too late to withdraw it."
            )
        if not standing.final:
            for each in locked.plans:
                each.end(Status.WITHDRAWN, f"agent:{agent.name}", *propose.WITHDRAWAL)
        advance.conclude(locked)
    return locked.sequence


def _check_steps(steps: Several[Step]) -> None:
    if not 1 <= len(steps) <= MAX_STEPS:
        raise InvalidInput(f"must have 1 to {MAX_STEPS} steps, and has {len(steps):,}", "steps")
    for position, step in enumerate(steps):
        field = f"steps.{position}.id"
        if not STEP_ID.fullmatch(step.id):
            rule = "must be 1 to 40 ASCII letters, digits and _- and start with a letter or digit"
            raise InvalidInput(rule, field)
        if any(step.id == earlier.id for earlier in steps[:position]):
            raise InvalidInput(f'"{step.id}" is the ID of an earlier step', field)


def _entries(steps: Several[Step]) -> list[_Entry]:
    """List the writes in the order of `Sequence.members`."""
    forward = [_Entry(step.write, step.id, n, Role.STEP) for n, step in enumerate(steps)]
    return forward + [_Entry(s.undo, s.id, n, Role.UNDO) for n, s in enumerate(steps) if s.undo]


@contextmanager
def _about(entry: _Entry) -> Iterator[None]:
    """Have a refusal name the step that it is about."""
    try:
        yield
    except InvalidInput as error:
        field = ".".join(filter(None, (entry.field, error.field)))
        raise InvalidInput(error.message, field) from None
    except (TooLarge, DestinationUnavailable) as error:
        raise type(error)(f"{entry.field}: {error}") from error


def _check_references(entry: _Entry, step_ids: Several[str]) -> None:
    with _about(entry):
        canonical.encode(entry.write.arguments, "arguments")  # Which bounds their depth.
        allowed = actions.declared_names(actions.named(entry.write.action), "from_results")
        earlier = step_ids[: entry.position + (entry.role is Role.UNDO)]
        for each in references.find(entry.write.arguments):
            if each.step not in earlier:
                kind = "does not come before it" if each.step in step_ids else "is not a step"
                raise InvalidInput(
                    f'refers to "{visible(each.step[:80])}", which {kind}', each.field
                )
            if each.argument not in allowed:
                raise InvalidInput(_may_not_refer(entry.write.action, allowed), each.field)


def _may_not_refer(action: str, allowed: Collection[str]) -> str:
    which = f"only {', '.join(allowed)}" if allowed else "no argument"
    return f"may not be taken from a result. In {action}, {which} may"


def _draft(sequence: Sequence, delegation: Delegation, entry: _Entry, note: str) -> Draft:
    # No agent can choose an ID with an at sign.
    plan_id = f"{sequence.id}@{entry.step}" + (".undo" if entry.role is Role.UNDO else "")
    write, place = entry.write, plans.Place("", entry.position, entry.role)
    with _about(entry):
        action = actions.named(write.action)
        draft = propose.make_draft(
            plan_id, delegation, action, write.arguments, note, write.attachments, place
        )
    plan = draft.plan
    plan.sequence, plan.step = sequence, entry.step
    plan.position, plan.role = entry.position, entry.role.value
    return draft


def _seal(sequence: Sequence) -> None:
    """Work out the sequence's digest, and write it into each plan."""
    steps = Standing.of(sequence.members).texts
    sequence.digest = plans.sequence_digest(sequence.agent_id, sequence.sequence_id, steps)
    for plan in sequence.members:
        assert plan.document.sequence
        place = replace(plan.document.sequence, digest=sequence.digest)
        plan.canonical = plans.freeze(replace(plan.document, sequence=place))
        plan.digest = canonical.digest(plan.canonical)
        del plan.document


def _record(locked: LockedSequence, drafts: Several[Draft]) -> None:
    sequence = locked.sequence
    sequence.created_at, sequence.status = locked.now, Status.AWAITING_APPROVAL
    for each in locked.plans:
        each.plan.created_at = each.plan.expires_at = locked.now
        with suppress(PlanAltered):  # Its review says so.
            proposal = policy_inputs.of(each.plan, each.delegation)
            sequence.private |= each.policy.is_private(proposal)
    sequence.save(force_insert=True)
    for each, draft in zip(locked.plans, drafts, strict=True):
        try:
            propose.record(each, draft, f"agent:{sequence.agent_id}")
        except Duplicate as error:
            raise Duplicate(
                f"Nothing was recorded, because of {named(each.plan)}. {error}"
            ) from None
    uploads.keep(sequence.members)
    locked = transitions.as_stored(locked)
    advance.conclude(locked, is_new=True)
    if sequence.status == Status.AWAITING_APPROVAL:
        propose.refuse_too_many(sequence.agent_id)


def _replay(sequence: Sequence, entries: Several[_Entry]) -> Sequence:
    """Return the sequence if the request is the same. No destination is read."""
    if [(p.step, p.role) for p in sequence.members] != [(e.step, e.role) for e in entries]:
        raise SequenceConflict(sequence.sequence_id, ["steps"])
    differences = [
        f"{entry.field}.{name}"
        for plan, entry in zip(sequence.members, entries, strict=True)
        for name in _differences(plan, entry)
    ]
    if differences:
        raise SequenceConflict(sequence.sequence_id, differences)
    return sequence


def _differences(plan: Plan, entry: _Entry) -> list[str]:
    write = entry.write
    with _about(entry):
        return propose.differences(plan, write.action, write.arguments, write.attachments)
