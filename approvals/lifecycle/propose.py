"""Turn an agent's proposal into a frozen plan and record it. Also withdraw a plan."""

import os
import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from django.db import connection

from approvals import action_steps, actions, conf, plans, references, traits
from approvals.actions import Action, Reading
from approvals.authority import business_keys, delegations
from approvals.errors import DestinationUnavailable, PlanAltered, TooManyWaiting
from approvals.event_types import GatewayEvent
from approvals.files import attachments as attached
from approvals.files import uploads
from approvals.lifecycle import look_alikes, readings, review, transitions
from approvals.lifecycle.transitions import LockedPlan, NewPlan
from approvals.models import Agent, Delegation, KeyValue, Plan
from approvals.statuses import Status
from effects import canonical, events, interface, registry, seam, sql
from effects.errors import (
    InvalidInput,
    OperationConflictError,
    Refused,
)
from effects.host import wakeups

OPERATION_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}")
MAX_NOTE_CHARACTERS = 4000
WITHDRAWAL = ("withdrawn", "The agent withdrew it.")

Attachments = Sequence[Mapping[str, str]]

# On SQLite this process and a worker commit in turn. With larger commits, the worker falls behind.
_proposers = interface.Group(most=8)
os.register_at_fork(after_in_child=_proposers.reset)


@dataclass(frozen=True)
class Draft:
    """A frozen plan that has not been stored."""

    plan: Plan


class UnauthorisedDraft(Draft):
    """A draft made without a delegation, and so without reading the destination. It is denied."""


def propose(
    agent: Agent,
    operation_id: str,
    action: str,
    arguments: Mapping[str, Any],
    note: str = "",
    attachments: Attachments = (),
) -> tuple[Plan, bool]:
    """Record a proposal, or replay it. Return the plan, and whether it was recorded before."""
    check_id(operation_id, "operation_id")
    check_text(note, "note")
    plan_id = f"{agent.name}/{operation_id}"
    if recorded := sql.find(Plan, "id", plan_id):
        return _replay(recorded, action, arguments, attachments), True

    delegation = delegations.latest(agent.name)
    draft = make_draft(plan_id, delegation, actions.named(action), arguments, note, attachments)
    plan, replayed = _record_in_a_group(draft)
    # A replay here is the same call, sent twice at once.
    return _replay(plan, action, arguments, attachments) if replayed else plan, replayed


def _record_in_a_group(draft: Draft) -> tuple[Plan, bool]:
    if connection.in_atomic_block:
        return _record_all([draft])[0]
    connection.ensure_connection()  # Or the waiting threads might hold all of the pool's.
    return _proposers.run(_record_all, draft)


def _record_all(drafts: Sequence[Draft]) -> list[tuple[Plan, bool]]:
    """Record proposals in one commit. Return each plan, and whether it was there already."""
    # Recording changes a plan, and after a failure the drafts are needed as they were.
    drafts = [replace(draft, plan=copy(draft.plan)) for draft in drafts]
    with (
        transitions.lock_new("propose", [draft.plan for draft in drafts]) as (plans, rounds),
        events.written_together(),
        wakeups.sent_together(),
    ):
        for places in rounds:
            _record([(plans[n], drafts[n], f"agent:{plans[n].plan.agent_id}") for n in places])
        new = [locked.plan for locked in plans if isinstance(locked, NewPlan)]
        uploads.keep(new)
        for agent_name in {p.agent_id for p in new if p.status == Status.AWAITING_APPROVAL}:
            refuse_too_many(agent_name)
    return [(locked.plan, not isinstance(locked, NewPlan)) for locked in plans]


def make_draft(
    plan_id: str,
    delegation: Delegation,
    action: Action,
    arguments: Mapping[str, Any],
    note: str,
    attachments: Attachments = (),
    place: plans.Place | None = None,
) -> Draft:
    """Validate, read the destination and freeze. No transaction is open, and no plan is saved."""
    if action.read_only:
        raise InvalidInput(f"{action.name} only reads, so it is called and not proposed", "action")
    files = attached.checked(delegation.agent_id, attachments)
    proposal_digest = _fingerprint(action.name, arguments, files)
    # Only here, and not where the request is read: the repeat of a recorded one is a replay.
    canonical.refuse_rounded(arguments, "arguments")
    wanted = references.find(arguments) if place else []
    checked = action_steps.validate_known(action, arguments, wanted)
    complete = traits.of(action).with_defaults(checked)
    amount_minor, currency = action.amount_of(complete) or (None, None)
    payee = action.payee_of(complete)
    # The plan goes back to the agent, so one without authority learns nothing of the destination,
    # nor of other agents' business keys.
    now = seam.now() if delegation.expires_at else delegation.created_at  # The clock is a query.
    refusal = delegations.refusal_of_action(delegation, action.name, now)
    if action.name in actions.built_in:  # Its authority comes from the admins who agree.
        refusal = None
    reading = Reading() if refusal else readings.first(action, references.guarded(checked, wanted))
    version = reading.version or action.version
    expected, facts = dict(reading.expected), dict(reading.facts)
    order = traits.of(action).order_of(
        references.filled(arguments, {each.at: None for each in wanted})
    )
    document = plans.PlanDocument(
        action.name, version, checked, expected, facts, order, files, place
    )
    text, version = plans.freeze(document), plans.stored_version(document)
    if (files or place) and not registry.find(action.name, version):
        field = "action" if place else "attachments"
        raise InvalidInput(f"cannot be taken: the version of {action.name} is too long", field)
    plan = Plan(
        id=plan_id,
        agent_id=delegation.agent_id,
        subject_id=delegation.subject_id,
        delegation=delegation,
        canonical=text,
        digest=canonical.digest(text),
        proposal_digest=proposal_digest,
        note=note,
        action=action.name,
        version=version,
        amount_minor=amount_minor,
        currency=currency,
        payee=payee,
        business_key=None if refusal else business_keys.digest_of(action, complete),
    )
    plan.likeness = look_alikes.likeness(plan, complete)
    if refusal:
        return UnauthorisedDraft(plan)
    business_keys.remember(action)
    return Draft(plan)


def record(locked: LockedPlan, draft: Draft, actor: str) -> None:
    """Store a drafted plan with its first review."""
    _record([(locked, draft, actor)])


def _record(entries: Sequence[tuple[LockedPlan, Draft, str]]) -> None:
    """Store plans that share no cap scope and no business key, so that none bears on another."""
    authorised = []
    for locked, draft, _ in entries:
        if locked.plan.is_administrative:  # It has no business key.
            continue
        if not isinstance(draft, UnauthorisedDraft):
            authorised.append(locked.plan)
        elif not delegations.refusal_of_action(locked.delegation, locked.plan.action, locked.now):
            # It has no expected revisions, no facts and no business key, so it must never run.
            raise DestinationUnavailable(
                "The agent's authority came back before the destination was read. Nothing was "
                "recorded, so repeat the same call."
            )
    values = business_keys.take(authorised)
    for locked, _, actor in entries:
        _note_proposed(locked, actor)
    plans = [locked for locked, _, _ in entries]
    for locked, verdict in zip(plans, review.judge_all(plans), strict=True):
        review.record(locked, verdict)
    sql.insert(KeyValue, values)


def _note_proposed(locked: LockedPlan, actor: str) -> None:
    plan = locked.plan
    plan.created_at = plan.expires_at = locked.now
    locked.note(
        GatewayEvent.PROPOSED,
        actor,
        action=plan.action,
        version=plan.version,
        digest=plan.digest,
        amount_minor=plan.amount_minor,
        currency=plan.currency,
        payee=plan.payee,
        agent=plan.agent_id,
        subject=locked.delegation.subject.get_username(),
        delegation=plan.delegation_id,
        note=plan.note,
        predecessor=plan.predecessor_id,
        sequence=plan.sequence_id,
        step=plan.step,
        **_beyond_the_bytes(plan),
    )


def _beyond_the_bytes(plan: Plan) -> dict[str, object]:
    """Say what the action's definition added to the plan, since an auditor has no definitions."""
    if plan.is_administrative:
        return {}
    action, given = actions.registered[plan.action][plan.document.version], plan.document.arguments
    complete = plan.arguments_with_defaults
    defaults = {name: value for name, value in complete.items() if name not in given}
    return {
        "defaults": defaults or None,
        "fixed_currency": actions.fixed_currency(action),
        "amount_argument": action.money[0] if action.money and plan.sequence_id else None,
        "amount_converted": None if traits.of(action).money_is_minor else True,
    }


def withdraw(agent: Agent, operation_id: str) -> Plan:
    """Withdraw an open plan. One that has already ended unsent is returned as it is."""
    with transitions.lock("withdraw", transitions.find(f"{agent.name}/{operation_id}")) as locked:
        if sequence := locked.plan.sequence:
            why = f"It is part of the sequence {sequence.sequence_id}. Withdraw that as a whole."
            raise Refused("conflict", why)
        if locked.plan.admitted:
            raise Refused("conflict", "It has been admitted, so it is too late to withdraw it.")
        if locked.plan.open:
            actor = f"agent:{agent.name}"
            locked.end(Status.WITHDRAWN, actor, *WITHDRAWAL)
    return locked.plan


def check_id(text: str, field: str) -> None:
    if not OPERATION_ID.fullmatch(text):
        rule = "must be 1 to 128 ASCII letters, digits and _.:- and start with a letter or digit"
        raise InvalidInput(rule, field)


def check_text(text: str, field: str) -> None:
    canonical.encode(text, field)
    if len(text) > MAX_NOTE_CHARACTERS:
        raise InvalidInput(f"is longer than {MAX_NOTE_CHARACTERS:,} characters", field)


def _fingerprint(action_name: str, arguments: object, attachments: Attachments) -> str:
    files = {"attachments": attachments} if attachments else {}
    proposal = {"action": action_name, "arguments": arguments, **files}
    return canonical.digest(canonical.encode(proposal))


def _replay(
    plan: Plan, action: str, arguments: Mapping[str, Any], attachments: Attachments
) -> Plan:
    if found := differences(plan, action, arguments, attachments):
        raise OperationConflictError(plan.operation_id, found)
    return plan


def differences(
    plan: Plan, action: str, arguments: Mapping[str, Any], attachments: Attachments
) -> list[str]:
    """Compare a proposal with a recorded plan. Neither the destination nor a file is read."""
    if _fingerprint(action, arguments, attachments) == plan.proposal_digest:
        return []
    definition = actions.find(action, plan.version) or actions.named(action)
    if action != plan.action:
        return ["action"]
    wanted = references.find(arguments) if plan.sequence_id else []
    checked = action_steps.validate_known(definition, arguments, wanted)
    # To spell out a default, or to leave it out, is no change.
    asked = dict(traits.of(definition).with_defaults(checked))
    try:
        recorded = dict(traits.of(definition).with_defaults(plan.arguments_with_defaults))
        found = list(canonical.differences(recorded, asked, "arguments"))
        return found if plan.document.attachments == list(attachments) else [*found, "attachments"]
    except PlanAltered:
        return ["arguments"]


def refuse_too_many(agent_name: str) -> None:
    most = conf.settings.MAX_WAITING
    if Plan.objects.filter(agent_id=agent_name, status=Status.AWAITING_APPROVAL).count() > most:
        raise TooManyWaiting(
            f"This agent already has {most:,} plans waiting for approval. Nothing was recorded. "
            "Withdraw some, or wait until they are decided."
        )
