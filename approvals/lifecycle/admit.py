"""Admit a plan: one commit reviews it, consumes its approvals, writes its permit and claims."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from django.db.models import Q, QuerySet

from approvals import conf
from approvals.event_types import GatewayEvent
from approvals.lifecycle import review, stranded, transitions
from approvals.lifecycle.guard import DETAILS
from approvals.lifecycle.review import Verdict
from approvals.lifecycle.transitions import LockedPlan
from approvals.models import Approval, Permit, Plan
from approvals.statuses import OPEN, Status
from effects import interface, registry, sql
from effects.interface import Dispatcher, Job, Search

# No action can have this name, so no slow provider can hold up an expiry.
REVIEW_LANE = "(review)"


@dataclass(frozen=True)
class Admission:
    """`code` is `admitted`, `replayed`, the plan's reason, `on_hold`, `paused` or `no_turn`."""

    code: str
    send: Callable[[], object] = lambda: None


def admit(
    plan_id: str,
    *,
    lease_seconds: float = conf.Settings.LEASE_SECONDS,
    stopping: Callable[[], bool] = interface.never,
) -> Admission:
    """Admit the plan if it may run now. The caller must then call `send` on the result.

    Where the action's calls are limited, the caller holds a turn from before this until after that.
    """
    interface.refuse_open_transaction()
    plan = transitions.find(plan_id)
    if not plan.open:  # No plan opens again, so a worker that comes second needs no lock.
        return _too_late(plan)
    with transitions.lock("admit", plan) as locked:
        plan = locked.plan
        if not plan.open:
            return _too_late(plan)
        verdict = review.run(locked)
        if verdict.status is Status.AWAITING_APPROVAL:
            specific = verdict.reason and verdict.reason.startswith("approval_")
            return Admission(str(verdict.reason) if specific else "approval_missing")
        if verdict.ready_at is None:
            return Admission(verdict.reason or verdict.status)
        if locked.now < verdict.ready_at:
            return Admission("on_hold")
        if (registration := registry.find(plan.action, plan.version)) is None:
            return Admission(stranded.REASON)
        if interface.is_paused(plan.action):
            return Admission("paused")
        dispatcher = Dispatcher(registration, lease_seconds, stopping)
        if not dispatcher.may_call():
            return Admission("no_turn")

        _issue_permit(locked, verdict)
        key, contract = provider_key(plan.id), registration.contract
        request = interface.Request(plan.id, contract, plan.canonical, key, _asked_at(plan))
        [step] = dispatcher.begin([request])
        return Admission("admitted", partial(dispatcher.finish, step))


def _issue_permit(locked: LockedPlan, verdict: Verdict) -> None:
    """Consume the approvals and record why the plan may run."""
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
        delegation=locked.delegation,
        revision_id=plan.revision_id or 0,
        rule=plan.rule or "",
        approval_ids=approval_ids,
        created_at=locked.now,
        expires_at=min(end for end in ends if end),
    )
    sql.insert(Permit, [permit])
    locked.note(
        GatewayEvent.ADMITTED,
        digest=permit.digest,
        subject=locked.delegation.subject.get_username(),
        delegation=permit.delegation_id,
        revision=permit.revision_id,
        rule=permit.rule,
        approvals=approval_ids,
        expires_at=permit.expires_at,
    )
    locked.save(Status.IN_PROGRESS, None, DETAILS[Status.IN_PROGRESS])


def review_now(plan: Plan) -> Plan:
    """Bring an open plan up to date with the time and its authority, without admitting it."""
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
    held_back = Q(status=Status.APPROVED) & interface.paused("action")
    return Plan.objects.filter(status__in=OPEN, due_at__lte=now).exclude(held_back)


def due_plans(search: Search) -> Iterator[Job]:
    """Give the worker the approved plans to send, and the waiting or expired ones to review."""
    approved, expired = Q(status=Status.APPROVED), Q(expires_at__lte=search.now)
    to_send = due(search.now).filter(approved).exclude(expired | Q(id__in=search.skip))
    for action, version in to_send.values_list("action", "version").distinct():
        if registration := registry.find(action, version):
            dispatcher = Dispatcher(registration, search.lease_seconds, search.stopping)
            found = to_send.filter(action=action, version=version).order_by("due_at")
            for plan_id in found.values_list("id", flat=True)[: search.limit]:
                yield interface.send_job(registration, plan_id, partial(_send, plan_id, dispatcher))
    # Not from `due`, because a plan expires during a pause too.
    to_review = Plan.objects.filter(
        Q(status=Status.AWAITING_APPROVAL) | (approved & expired), due_at__lte=search.now
    )
    for plan in to_review.exclude(id__in=search.skip).defer("canonical", "note")[: search.limit]:
        yield Job(REVIEW_LANE, plan.id, partial(review_now, plan), is_operation=True)


def _too_late(plan: Plan) -> Admission:
    return Admission("replayed" if plan.admitted else plan.reason or plan.status)


def _send(plan_id: str, dispatcher: Dispatcher) -> None:
    """Take a turn, then admit. If none comes, the plan is only reviewed, and stays open."""
    if dispatcher.registration.limit and not transitions.find(plan_id).open:
        return  # It was withdrawn, or another worker sent it, while this job waited.
    with dispatcher.turn():
        admit(plan_id, lease_seconds=dispatcher.lease_seconds, stopping=dispatcher.stopping).send()
