"""What a person can do with a plan: approve, decline, amend, and take an approval back.

Each names the digest that the person saw, and raises `Refused` with the true state if it is late.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from django.contrib.auth import get_user_model
from django.db import transaction
from django.db.models import Q, QuerySet

from approvals import actions
from approvals.authority import approvers
from approvals.lifecycle import propose, review, transitions
from approvals.lifecycle.review import Verdict
from approvals.lifecycle.transitions import Case
from approvals.models import Approval, Plan
from approvals.passkeys import signatures, signing
from approvals.passkeys.signatures import Signature, Statement
from approvals.policy.rules import Rule
from approvals.statuses import Status
from effects import events, seam
from effects.errors import CounterfoilError, InvalidInput, Refused
from effects.ledger import restores

if TYPE_CHECKING:
    from django.contrib.auth.models import User

# Each amendment lengthens the chain that every later check of standing must walk.
MAX_AMENDMENTS = 20


def ask_to_sign(verb: str, digests: Mapping[str, str], person: "User") -> signing.Options:
    """One challenge to approve, or to decline, these plans, given as digests by ID.

    The browser's answer is the `assertion` of each decision. A plan that this person cannot decide
    is left out, to be refused when it is decided, unless that leaves none.
    """
    if verb not in ("approve", "decline") or not digests:
        raise InvalidInput("Choose a plan, and approve or decline.")
    if not approvers.seats(person, seam.now()):  # Before any refusal that would tell of a plan.
        raise Refused("not_an_approver", "You are not an approver, nor standing in for one today.")
    statements, refusals = [], []
    for plan_id, digest in digests.items():
        try:
            with _deciding("ask_to_sign", transitions.find(plan_id), digest) as (case, _, rule):
                plan = case.plan
                approvers.seats_for(person, plan, rule.group, case.now, approving=verb == "approve")
                statements.append(_statement(verb, plan, person))
        except CounterfoilError as error:
            refusals.append(error)
    if not statements:
        raise refusals[0]
    return signing.ask(person, statements)


def approve(
    plan_id: str,
    person: "User",
    digest: str,
    *,
    reason: str = "",
    valid_seconds: float | None = None,
    assertion: str = "",
) -> Approval:
    """The approval lasts as long as the plan or, unless signed, `valid_seconds` if that is less."""
    propose.check_text(reason, "reason")
    with _deciding("approve", transitions.find(plan_id), digest) as (case, verdict, rule):
        plan, now = case.plan, case.now
        seats = approvers.seats_for(person, plan, rule.group, now)
        seat = approvers.free_seat(person, seats, verdict.approvals)
        expires_at = plan.expires_at
        if valid_seconds is not None and not assertion:
            expires_at = min(expires_at, now + timedelta(seconds=valid_seconds))
        hold_until = now + timedelta(seconds=rule.hold_seconds)
        if hold_until >= expires_at:
            raise Refused("too_late", "The plan would expire before the approval's hold had ended.")
        if rule.passkey and not assertion:
            raise Refused(
                "passkey_required", f'The rule "{rule.name}" needs approvals signed with a passkey.'
            )
        signature = _signature("approve", case, person, assertion)

        # An earlier approval from this person or seat no longer counts; this one replaces it.
        _close(case, plan.approvals.filter(Q(person=person) | Q(seat_id=seat)), person)
        approval = Approval.objects.create(
            plan=plan,
            digest=digest,
            person=person,
            seat_id=seat,
            reason=reason.strip(),
            created_at=now,
            hold_until=hold_until,
            expires_at=expires_at,
            signature=signature,
        )
        case.note(
            "approval_given",
            person.get_username(),
            approval=approval.id,
            digest=digest,
            on_behalf_of=None if seat == person.pk else approval.seat.get_username(),
            reason=approval.reason,
            hold_until=hold_until,
            expires_at=expires_at,
            signature=signature,
        )
        review.run(case)
    return approval


def decline(plan_id: str, person: "User", digest: str, *, reason: str, assertion: str = "") -> Plan:
    """No rule demands a signature for this: stopping a plan must always be possible."""
    propose.check_text(reason, "reason")
    with _deciding("decline", transitions.find(plan_id), digest) as (case, _, rule):
        seat = approvers.seats_for(person, case.plan, rule.group, case.now, approving=False)[0]
        if not reason.strip():
            raise InvalidInput("is required, so that the agent can be told why", "reason")
        name = person.get_username()
        absent = None if seat == person.pk else get_user_model()._default_manager.get(pk=seat)
        case.plan.decided_at, case.plan.declined_by = case.now, person
        case.end(
            Status.DECLINED,
            name,
            "declined",
            f"Declined by {name}: {reason.strip()}",
            digest=digest,
            on_behalf_of=absent and absent.get_username(),
            signature=_signature("decline", case, person, assertion),
        )
    return case.plan


def amend(
    plan_id: str, person: "User", digest: str, arguments: Mapping[str, Any], *, reason: str = ""
) -> Plan:
    """Supersede the plan by one with other arguments, which starts with no approvals."""
    propose.check_text(reason, "reason")
    old = transitions.find(plan_id)
    approvers.seats_for(person, old, old.group, seam.now(), approving=False)
    successor = _draft_successor(old, arguments)
    successor.amended_by = person
    with _deciding("amend", old, digest, successor) as (case, _, rule):
        approvers.seats_for(person, case.plan, rule.group, case.now, approving=False)
        if restores.may_be_a_repeat(case.plan.created_at):
            raise Refused(
                "restored",
                "A backup was restored, so this plan may have been sent already. An amendment "
                "would have a new key and could be a second effect. Approve it or decline it.",
            )
        name = person.get_username()
        detail = f"Amended by {name}. Operation {successor.operation_id} takes its place."
        case.plan.decided_at = case.now
        # First, so that the business key is free for the successor.
        case.end(
            Status.SUPERSEDED, name, "amended", detail, successor=successor.id, why=reason.strip()
        )
        propose.record(replace(case, plan=successor), actor=name)
        if successor.status == Status.DENIED:
            raise Refused(
                successor.reason or "denied",
                f"The amended plan would be denied, so nothing was changed. {successor.detail}",
            )
    return successor


def revoke(plan_id: str, person: "User") -> Plan:
    """Take this person's approval back. Repeating it changes nothing, and is no error."""
    with transitions.opened("revoke", transitions.find(plan_id)) as case:
        plan = case.plan
        own = plan.approvals.filter(Q(person=person) | Q(seat=person))
        if not own.exists():
            raise Refused("approval_missing", "You have not approved this plan.")
        if plan.admitted and own.filter(revoked_at=None).exists():
            raise Refused("too_late", "Too late: the plan has been admitted for sending.")
        if plan.open:
            _close(case, own, person)
            review.run(case)
    return plan


@contextmanager
def _deciding(
    name: str, plan: Plan, digest: str, successor: Plan | None = None
) -> Iterator[tuple[Case, Verdict, Rule]]:
    """Open a waiting plan. If the decision is refused, what the review found is still kept."""
    refusal: CounterfoilError | None = None
    with transitions.opened(name, plan, successor) as case:
        verdict = review.run(case) if case.plan.open else None
        if not (verdict and verdict.rule and verdict.status is Status.AWAITING_APPROVAL):
            refusal = _no_longer_waiting(case.plan)
        elif digest != case.plan.digest:
            refusal = Refused(
                "digest_mismatch",
                "The digest in the form is not this plan's. Read the plan again, then decide.",
            )
        else:
            try:
                with transaction.atomic():
                    yield case, verdict, verdict.rule
            except CounterfoilError as error:
                refusal = error
    if refusal:
        raise refusal


def _statement(verb: str, plan: Plan, person: "User") -> Statement:
    return signatures.decision(
        verb,
        operation=plan.id,
        digest=plan.digest,
        person=person.get_username(),
        expires_at=events.timestamp(plan.expires_at),
    )


def _signature(verb: str, case: Case, person: "User", assertion: str) -> Signature | None:
    if not assertion:
        return None
    return signing.accept(person, assertion, _statement(verb, case.plan, person), case.now)[0]


def _no_longer_waiting(plan: Plan) -> Refused:
    detail = plan.detail
    if plan.admitted:
        consumed = plan.approvals.exclude(consumed_at=None).select_related("person").order_by("id")
        names = " and ".join(each.person.get_username() for each in consumed)
        detail = f"Approved by {names}." if names else "Policy allowed it."
    status = plan.status.replace("_", " ")
    return Refused(plan.status, f"This plan is no longer waiting: it is {status}. {detail}")


def _close(case: Case, approvals: QuerySet[Approval], person: "User") -> None:
    for approval in approvals.filter(revoked_at=None, consumed_at=None):
        Approval.objects.filter(id=approval.id).update(revoked_at=case.now)
        case.note("approval_revoked", person.get_username(), approval=approval.id)


def _draft_successor(old: Plan, arguments: Mapping[str, Any]) -> Plan:
    root, _, suffix = old.id.partition("~")
    number = int(suffix.partition("-")[0] or 0) + 1
    if number > MAX_AMENDMENTS:
        raise Refused("too_many_amendments", "It has been amended too often. Decline it instead.")
    plan = propose.draft(old.id, old.delegation, actions.named(old.action), arguments, old.note)
    if plan.digest == old.digest:
        raise InvalidInput("Nothing would change. Edit a value, or go back to the plan.")
    # No agent can choose an ID with a tilde. The digest keeps the provider key from being used
    # for other content, should the plan be amended differently after a restore.
    plan.id, plan.predecessor = f"{root}~{number}-{plan.digest[:8]}", old
    return plan
