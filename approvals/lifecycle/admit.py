"""Admission: one commit checks authority, consumes approvals, writes the permit and claims."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from django.conf import settings
from django.db.models import Q

from approvals.lifecycle import review, transitions
from approvals.lifecycle.guard import DETAILS
from approvals.lifecycle.review import Verdict
from approvals.lifecycle.transitions import Case
from approvals.models import Approval, Permit, Plan
from approvals.statuses import Status
from effects import registry, sql
from effects.executor import DEFAULT_LEASE_SECONDS
from effects.ledger import pauses
from effects.ledger.values import Request, Step
from effects.running import calls
from effects.running.dispatch import Dispatcher
from effects.running.due import Job, Search

# No action can have this name, so no slow provider can hold up an expiry.
REVIEW_LANE = "(review)"


@dataclass(frozen=True)
class Admission:
    """`code` is `admitted`, `replayed`, or why not: the plan's reason, `on_hold` or `paused`."""

    code: str
    dispatcher: Dispatcher | None = None
    step: Step | None = None

    def send(self) -> None:
        if self.dispatcher and self.step:
            self.dispatcher.finish(self.step)


def admit(
    plan_id: str,
    *,
    lease_seconds: float = DEFAULT_LEASE_SECONDS,
    presented: Sequence[int] | None = None,
) -> Admission:
    """Only a process that will call `send` on the result may call this.

    It weighs the plan's own approvals, or else those whose IDs are `presented`.
    """
    calls.refuse_open_transaction()
    plan = transitions.find(plan_id)
    if not plan.open:  # No plan opens again, so a worker that comes second needs no lock.
        return _too_late(plan)
    with transitions.opened("admit", plan) as case:
        plan = case.plan
        if not plan.open:
            return _too_late(plan)
        approvals = None if presented is None else list(Approval.objects.filter(id__in=presented))
        verdict = review.judge(case, approvals)
        if presented is None or verdict.status is not Status.AWAITING_APPROVAL:
            review.record(case, verdict)
        if verdict.status is Status.AWAITING_APPROVAL:
            specific = verdict.reason and verdict.reason.startswith("approval_")
            return Admission(str(verdict.reason) if specific else "approval_missing")
        if verdict.ready_at is None:
            return Admission(verdict.reason or verdict.status)
        if case.now < verdict.ready_at:
            return Admission("on_hold")
        if (registration := registry.find(plan.action, plan.version)) is None:
            return Admission("version_not_registered")
        if pauses.covers(plan.action):
            return Admission("paused")

        _issue_permit(case, verdict)
        dispatcher = Dispatcher(registration, lease_seconds)
        key = provider_key(plan.id)
        request = Request(plan.id, registration.contract, plan.canonical, key, _asked_at(plan))
        return Admission("admitted", dispatcher, dispatcher.begin([request])[0])


def review_now(plan: Plan) -> Plan:
    """Bring an open plan up to date with the time and its authority, without admitting it."""
    with transitions.opened("review", plan) as case:
        if case.plan.open:
            review.run(case)
    return case.plan


def provider_key(plan_id: str) -> str:
    """The same after a restore, different for each agent, and within every provider's length."""
    source = f"{settings.COUNTERFOIL_INSTALLATION_ID}/{plan_id}"
    return f"cf-{hashlib.sha256(source.encode()).hexdigest()[:40]}"


def _asked_at(plan: Plan) -> datetime:
    """When the agent proposed it, however often it has been amended since."""
    return _asked_at(plan.predecessor) if plan.predecessor else plan.created_at


def due_plans(search: Search) -> Iterator[Job]:
    due = Plan.objects.filter(due_at__lte=search.now).exclude(id__in=search.skip)
    approved = due.filter(status=Status.APPROVED)
    to_review = Q(status=Status.AWAITING_APPROVAL)
    for action, version in approved.values_list("action", "version").distinct():
        these = Q(status=Status.APPROVED, action=action, version=version)
        if registry.find(action, version) is None or pauses.covers(action):
            to_review |= these & Q(expires_at__lte=search.now)
            continue
        for (plan_id,) in due.filter(these).order_by("due_at").values_list("id")[: search.limit]:
            send = partial(_send, plan_id, search.lease_seconds)
            yield Job(action, plan_id, send, is_operation=True)
    for plan in due.filter(to_review).defer("canonical", "note")[: search.limit]:
        yield Job(REVIEW_LANE, plan.id, partial(review_now, plan), is_operation=True)


def _too_late(plan: Plan) -> Admission:
    return Admission("replayed" if plan.admitted else plan.reason or plan.status)


def _send(plan_id: str, lease_seconds: float) -> None:
    admit(plan_id, lease_seconds=lease_seconds).send()


def _issue_permit(case: Case, verdict: Verdict) -> Permit:
    """Consume the approvals and write down why the plan may run."""
    plan, approval_ids = case.plan, [each.id for each in verdict.approvals]
    if approval_ids:
        unused = Approval.objects.filter(id__in=approval_ids, consumed_at=None, revoked_at=None)
        if unused.update(consumed_at=case.now) != len(approval_ids):
            raise RuntimeError(f"An approval of {plan.id} changed while it was locked.")
    ends = [plan.expires_at, case.delegation.expires_at, *(a.expires_at for a in verdict.approvals)]
    permit = Permit(
        plan=plan,
        digest=plan.digest,
        subject_id=plan.subject_id,
        delegation=case.delegation,
        revision_id=plan.revision_id or 0,
        rule=plan.rule or "",
        approval_ids=approval_ids,
        created_at=case.now,
        expires_at=min(end for end in ends if end),
    )
    sql.insert(Permit, [permit])
    case.note(
        "admitted",
        digest=permit.digest,
        subject=case.delegation.subject.get_username(),
        delegation=permit.delegation_id,
        revision=permit.revision_id,
        rule=permit.rule,
        approvals=approval_ids,
        expires_at=permit.expires_at,
    )
    transitions.move(plan, Status.IN_PROGRESS, case.now, detail=DETAILS[Status.IN_PROGRESS])
    return permit
