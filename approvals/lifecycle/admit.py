"""Admit plans: one commit reviews them, consumes their approvals, writes permits and claims."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from django.db.models import Q, QuerySet

from approvals import actions, conf
from approvals.authority import locks, sequences
from approvals.errors import PlanAltered
from approvals.event_types import GatewayEvent
from approvals.lifecycle import advance, passing, review, stranded, transitions
from approvals.lifecycle.guard import DETAILS
from approvals.lifecycle.review import Verdict
from approvals.lifecycle.transitions import LockedPlan, Move, PlanContext
from approvals.models import Approval, Permit, Plan
from approvals.notifications import asking
from approvals.plans import ADMINISTRATION, Role, as_sent
from approvals.statuses import OPEN, Status
from effects import events, interface, registry, sql
from effects.errors import InvalidInput
from effects.interface import Batch, Dispatcher, Gate, Job, Search, Step

# No action can have this name, so no slow provider can hold up an expiry.
REVIEW_LANE = "(review)"
# Nothing announces that a missing version is back, so a step that waits for one looks again.
STRANDED_WAIT = timedelta(seconds=30)


@dataclass(frozen=True)
class Admission:
    """`code` is `admitted`, `replayed`, the plan's reason, or what holds the plan back.

    That is `on_hold`, `out_of_order`, `paused`, `no_turn` or `resting`.
    """

    code: str
    send: Callable[[], object] = lambda: None


class ApprovedPlans:
    """The queue from which workers admit plans."""

    def contracts_due(self, now: datetime) -> Iterable[tuple[str, str]]:
        approved = due(now).filter(status=Status.APPROVED)
        return approved.values_list("action", "version").distinct()

    def claim(self, dispatcher: Dispatcher, batch: Batch) -> list[Step]:
        contract = dispatcher.registration.contract
        rows = (
            f"SELECT id, '{actions.PERMIT_GUARD}' FROM approvals_plan "
            f"WHERE status = '{Status.APPROVED}' AND action = %s AND version = %s"
        )
        with dispatcher.commit("admit") as steps:
            _lock_if_administering(contract.name)
            gate = dispatcher.gate()
            if gate.is_shut_to_new():
                return []
            terms = [contract.name, contract.version]
            if plan_ids := batch.take(rows, terms, singly=gate.rest is not None):
                steps += _admit(transitions.read_locked(plan_ids), dispatcher, gate)[1]
        return steps


def admit(plan_id: str, *, lease_seconds: float = conf.Settings.LEASE_SECONDS) -> Admission:
    """Admit one plan if it may run now. The caller must then call `send` on the result.

    Where the action's calls are limited, the caller holds a turn from before this until after that.
    """
    interface.refuse_open_transaction()
    plan = transitions.find(plan_id)
    if (registration := registry.find(plan.action, plan.version)) is None:
        plan = review_now(plan)
        return Admission(stranded.REASON) if plan.open else _too_late(plan)
    dispatcher = Dispatcher(registration, lease_seconds)
    with dispatcher.commit("admit") as steps:
        _lock_if_administering(plan.action)
        locked = transitions.lock_and_read(plan)
        if not locked.plan.open:
            return _too_late(locked.plan)
        [code], claimed = _admit([locked], dispatcher, dispatcher.gate())
        steps += claimed
    return Admission(code, partial(dispatcher.finish, steps[0])) if steps else Admission(code)


def _lock_if_administering(action: str) -> None:
    """Take the policy's lock alone, first. Two that shared it and then needed it would deadlock."""
    if action == ADMINISTRATION:
        locks.to_change_policy_or_people()


def _admit(
    plans: Sequence[LockedPlan], dispatcher: Dispatcher, gate: Gate
) -> tuple[list[str], list[Step]]:
    """Review open plans of one action, and admit those that may run. Return a code for each."""
    now, codes, permits = plans[0].now, [], []
    # A change reads its own events, and takes them back if it is refused half way.
    with nullcontext() if plans[0].plan.is_administrative else events.written_together():
        for locked, own in zip(plans, review.judge_all(plans), strict=True):
            verdict = _within_its_sequence(locked, own)
            obstacle = _obstacle(locked, verdict, gate)
            if obstacle or locked.plan.status != Status.APPROVED:
                review.record(locked, verdict)
            else:
                review.note(locked, verdict)
            if not obstacle:
                permits.append(_permit(locked, verdict))
            codes.append(obstacle or "admitted")
        admitted = [permit.plan for permit in permits]
        sql.insert(Permit, permits)
        status = Status.IN_PROGRESS
        transitions.move([Move(plan, status, None, DETAILS[status]) for plan in admitted], now)
        requests = [_request(permit, gate) for permit in permits]
        return codes, dispatcher.claim(requests, gate, now) if requests else []


def _within_its_sequence(locked: LockedPlan, verdict: Verdict) -> Verdict:
    """Judge afresh the later plans that must also be approved before this one is sent.

    A decision about any of them needs this plan's lock too, so none can be under way.
    """
    plan = locked.plan
    if not (plan.sequence and verdict.ready_at and review.has_its_turn(plan, verdict)):
        return verdict
    standing = sequences.around(plan)
    later = [PlanContext(**{**vars(locked), "plan": each}) for each in standing.required[1:]]
    others = review.judge_all(later) if later else []
    if not all(each.status is Status.APPROVED for each in others):
        transitions.advance_soon([plan], locked.now)
        return replace(verdict, waits=True)
    if plan.role == Role.STEP and not standing.is_as_signed:
        why = "The stored plans of its sequence no longer match the sequence's digest."
        return Verdict(Status.DENIED, PlanAltered.code, why)
    holds = [each.ready_at for each in others if each.ready_at]
    if any(stranded.refusal(each.plan) for each in later):
        holds.append(locked.now + STRANDED_WAIT)
    return replace(verdict, ready_at=max([verdict.ready_at, *holds]))


def _obstacle(locked: LockedPlan, verdict: Verdict, gate: Gate) -> str | None:
    if verdict.status is Status.AWAITING_APPROVAL:
        specific = verdict.reason and verdict.reason.startswith("approval_")
        return verdict.reason if specific else "approval_missing"
    if verdict.ready_at is None:
        return verdict.reason or verdict.status
    if not review.has_its_turn(locked.plan, verdict):
        return "out_of_order"
    if locked.now < verdict.ready_at:
        return "on_hold"
    if gate.paused:
        return "paused"
    if not gate.may_call:
        return "no_turn"
    return None if gate.opens_for_new(locked.plan.id, locked.now) else "resting"


def _permit(locked: LockedPlan, verdict: Verdict) -> Permit:
    """Consume the approvals and say why the plan may run. The caller stores the permit."""
    plan, approval_ids = locked.plan, [each.id for each in verdict.approvals]
    if approval_ids:
        unused = Approval.objects.filter(id__in=approval_ids, consumed_at=None, revoked_at=None)
        if unused.update(consumed_at=locked.now) != len(approval_ids):
            raise RuntimeError(f"An approval of {plan.id} changed while it was locked.")
    ends = [
        plan.expires_at,
        locked.delegation.expires_at,
        *(a.expires_at for a in verdict.approvals),
    ]
    permit = Permit(
        plan=plan,
        digest=plan.digest,
        subject_id=plan.subject_id,
        delegation_id=plan.delegation_id,
        revision_id=plan.revision_id or 0,
        rule=plan.rule or "",
        approval_ids=approval_ids,
        created_at=locked.now,
        expires_at=min(end for end in ends if end),
    )
    with suppress(InvalidInput):  # Then the guard refuses the send, and says why.
        permit.passed = passing.values_for(plan)
    locked.note(
        GatewayEvent.ADMITTED,
        digest=permit.digest,
        subject=locked.delegation.subject.get_username(),
        delegation=permit.delegation_id,
        revision=permit.revision_id,
        rule=permit.rule,
        approvals=approval_ids,
        passed=permit.passed,
        expires_at=permit.expires_at,
    )
    return permit


def _request(permit: Permit, gate: Gate) -> interface.Request:
    plan, contract = permit.plan, gate.registration.contract
    text, is_whole = as_sent(plan.canonical, permit.passed), not passing.lacks_values(permit)
    return interface.Request(
        plan.id, contract, text, provider_key(plan.id), _asked_at(plan), admitted=is_whole
    )


def review_now(plan: Plan) -> Plan:
    """Bring an open plan up to date with the time and its authority, without admitting it."""
    if plan.sequence:
        return next(each for each in advance.now(plan.sequence).members if each.id == plan.id)
    with transitions.lock("review", plan) as locked:
        if locked.plan.open:
            review.run(locked)
    return locked.plan


def provider_key(plan_id: str) -> str:
    """Derive the idempotency key: unchanged by a restore, and short enough for any provider."""
    source = f"{conf.settings.INSTALLATION_ID}/{plan_id}"
    return f"cf-{hashlib.sha256(source.encode()).hexdigest()[:40]}"


def _asked_at(plan: Plan) -> datetime:
    """Find when the agent first proposed the plan, before any amendment."""
    return _asked_at(plan.predecessor) if plan.predecessor else plan.created_at


def due(now: datetime) -> QuerySet[Plan]:
    """The open plans that a worker should look at now, leaving out what a pause holds back."""
    held_back = Q(status=Status.APPROVED) & ~Q(action=ADMINISTRATION) & interface.paused("action")
    return Plan.objects.filter(status__in=OPEN, due_at__lte=now).exclude(held_back)


def due_reviews(search: Search) -> Iterator[Job]:
    """Give the worker the waiting and the expired plans to review. A review also reminds."""
    approved, expired = Q(status=Status.APPROVED), Q(expires_at__lte=search.now)
    # Not from `due`, because a plan expires during a pause too.
    to_review = Plan.objects.filter(
        Q(status=Status.AWAITING_APPROVAL) | (approved & expired), due_at__lte=search.now
    )
    found = {
        (plan.sequence_id, None if plan.sequence_id else plan.id): plan  # One for a sequence.
        for plans in (to_review, *asking.to_remind(search.now))
        for plan in plans.exclude(id__in=search.skip).defer("canonical", "note")[: search.limit]
    }
    for plan in found.values():
        yield Job(REVIEW_LANE, plan.id, partial(review_now, plan), is_operation=True)


def _too_late(plan: Plan) -> Admission:
    return Admission("replayed" if plan.admitted else plan.reason or plan.status)
