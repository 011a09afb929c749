"""What a person can do with a plan: approve, decline, and take an approval back.

A decision names the digest that the person saw. One that comes too late raises `Refused`, which
says what has become of the plan.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet

from approvals.authority import approvers, readers
from approvals.authority.chain import Chain
from approvals.event_types import GatewayEvent
from approvals.lifecycle import admit, propose, review, stranded, transitions
from approvals.lifecycle.review import Verdict
from approvals.lifecycle.transitions import LockedPlan
from approvals.models import Approval, Plan, Sequence
from approvals.passkeys import signatures, signing
from approvals.passkeys.signatures import Signature, Statement
from approvals.policy.rules import Rule
from approvals.statuses import Status
from effects import canonical, events, seam, sql
from effects.errors import CounterfoilError, InvalidInput, Refused
from effects.web.roles import Role


def find(plan_id: str, person: User) -> Plan:
    """Find a plan that this person may read. A refusal does not reveal whether it exists."""
    plan, now = sql.find(Plan, "id", canonical.storable(plan_id)), seam.now()
    if plan and readers.may_read(person, plan, now):
        return plan
    if readers.may_read(person, None, now):
        raise transitions.not_found(plan_id)
    raise not_an_approver()


def not_an_approver() -> Refused:
    return Refused("not_an_approver", "You are not an approver, nor standing in for one today.")


def ask_to_sign(verb: str, digests: Mapping[str, str], person: User) -> signing.Options:
    """Make one passkey challenge to approve or decline these plans, given as digests by ID.

    The browser's answer is the `assertion` of each decision. A plan that this person cannot decide
    is left out, to be refused when it is decided, unless that leaves none.
    """
    if verb not in ("approve", "decline") or not digests:
        raise InvalidInput("Choose a plan, and approve or decline.")
    statements, refusals = [], []
    for plan_id, digest in digests.items():
        try:
            plan, approving = find(plan_id, person), verb == "approve"
            deciding = under_lock("ask_to_sign", plan, digest, declining=not approving)
            with deciding as (locked, chain, _):
                plan = locked.plan
                if approving:
                    approvers.seat_to_approve(person, plan, chain)
                    if refusal := stranded.refusal(plan):
                        raise refusal
                else:
                    approvers.seat_to_decline(person, plan, chain)
                statements.append(statement(verb, plan, person))
        except CounterfoilError as error:
            refusals.append(error)
    if not statements:
        raise refusals[0]
    return signing.ask(person, statements)


def approve(
    plan_id: str,
    person: User,
    digest: str,
    *,
    reason: str = "",
    assertion: str = "",
    shown_stage: str | None = None,
) -> Approval:
    """Record an approval, which lasts as long as the plan, and review the plan again.

    Given the name of the stage that the person was shown, it is refused for any other stage.
    """
    propose.check_text(reason, "reason")
    with under_lock("approve", find(plan_id, person), digest) as (locked, chain, rule):
        plan = locked.plan
        if shown_stage is not None:
            approvers.seat_to_approve(person, plan, chain)  # That refusal says more.
            require_stage(chain, shown_stage)
        approval = approve_locked(locked, chain, rule, person, reason, assertion)
        if plan.is_administrative and plan.status == Status.APPROVED:
            # So that it needs no worker. Should this fail, a worker admits it.
            transaction.on_commit(lambda: admit.admit(plan.id), robust=True)
    return approval


def require_stage(chain: Chain, shown: str | None) -> None:
    # A browser rewrites the line ends in a form.
    if shown is None or shown.splitlines() != chain.remaining[0].stage.name.splitlines():
        raise Refused(
            "stage_changed",
            "The plan is at another stage than when you opened it. Read it again, then decide.",
        )


def approve_locked(
    locked: LockedPlan, chain: Chain, rule: Rule, person: User, reason: str, assertion: str
) -> Approval:
    """Approve a plan that has just been reviewed and waits, and review it again."""
    plan, now, stage = locked.plan, locked.now, chain.remaining[0].stage
    seat = approvers.seat_to_approve(person, plan, chain)
    if refusal := stranded.refusal(plan):
        raise refusal
    hold_until = now + timedelta(seconds=rule.hold_seconds)
    if hold_until >= plan.expires_at:
        raise Refused("too_late", "The plan would expire before the approval's hold had ended.")
    if rule.passkey and not assertion:
        raise Refused(
            "passkey_required", f'The rule "{rule.name}" needs approvals signed with a passkey.'
        )
    signature = _signature("approve", locked, person, assertion)

    # An earlier approval from this person or seat no longer counts; this one replaces it.
    revoke_all(locked, plan.approvals.filter(Q(person=person) | Q(seat=seat.owner)), person)
    roles = {role.group_name for role in Role} - {*stage.groups, stage.fallback_group}
    approval = Approval.objects.create(
        plan=plan,
        digest=plan.digest,
        person=person,
        seat_id=seat.owner,
        stage=stage.name,
        groups=sorted(seat.groups - roles),
        reason=reason.strip(),
        created_at=now,
        hold_until=hold_until,
        expires_at=plan.expires_at,
        signature=signature,
    )
    locked.note(
        GatewayEvent.APPROVAL_GIVEN,
        person.get_username(),
        approval=approval.id,
        digest=plan.digest,
        on_behalf_of=None if seat.owner == person.pk else approval.seat.get_username(),
        role=stage.role.value,
        groups=approval.groups,
        stage=approval.stage,
        reason=approval.reason,
        hold_until=hold_until,
        expires_at=approval.expires_at,
        signature=signature,
    )
    review.run(locked)
    return approval


def decline(plan_id: str, person: User, digest: str, *, reason: str, assertion: str = "") -> Plan:
    """Decline a plan that waits, or that people have approved and no worker has admitted.

    No rule demands a signature, because stopping must always be possible.
    """
    propose.check_text(reason, "reason")
    plan = find(plan_id, person)
    with under_lock("decline", plan, digest, declining=True) as (locked, chain, _):
        decline_locked(locked, chain, person, reason, assertion)
    return locked.plan


def decline_locked(
    locked: LockedPlan, chain: Chain, person: User, reason: str, assertion: str
) -> None:
    seat = approvers.seat_to_decline(person, locked.plan, chain).owner
    if not reason.strip():
        asker = "its author" if locked.plan.is_administrative else "the agent"
        raise InvalidInput(f"is required, so that {asker} can be told why", "reason")
    name = person.get_username()
    absent = None if seat == person.pk else get_user_model()._default_manager.get(pk=seat)
    locked.plan.decided_at, locked.plan.declined_by = locked.now, person
    locked.end(
        Status.DECLINED,
        name,
        "declined",
        f"Declined by {name}: {reason.strip()}",
        digest=locked.plan.digest,
        on_behalf_of=absent and absent.get_username(),
        signature=_signature("decline", locked, person, assertion),
    )


def revoke(plan_id: str, person: User) -> Plan:
    """Take this person's approval back. Repeating it changes nothing, and is no error."""
    refuse_part_of_a_sequence(plan := find(plan_id, person))
    with transitions.lock("revoke", plan) as locked:
        plan = locked.plan
        own = approvals_of(person).filter(plan=plan)
        if not own.exists():
            raise Refused("approval_missing", "You have not approved this plan.")
        if plan.admitted and own.filter(revoked_at=None).exists():
            raise Refused("too_late", "Too late: the plan has been admitted for sending.")
        if plan.open:
            revoke_all(locked, own, person)
            review.run(locked)
    return plan


def approvals_of(person: User) -> QuerySet[Approval]:
    """Find what a person may take back: their own approvals, and their stand-ins'."""
    return Approval.objects.filter(Q(person=person) | Q(seat=person))


def can_be_declined(verdict: Verdict) -> bool:
    return verdict.status is Status.AWAITING_APPROVAL or verdict.approved_by_people


def only_as_a_whole(sequence: Sequence) -> str:
    return f"It is part of the sequence {sequence.sequence_id}, which is decided as a whole."


def refuse_part_of_a_sequence(plan: Plan) -> None:
    if plan.sequence:
        raise Refused("in_a_sequence", only_as_a_whole(plan.sequence))


@contextmanager
def under_lock(
    name: str, plan: Plan, digest: str, successor: Plan | None = None, *, declining: bool = False
) -> Iterator[tuple[LockedPlan, Chain, Rule]]:
    """Lock a plan to decide it. If the decision is refused, what the review found is still kept."""
    refuse_part_of_a_sequence(plan)
    refusal: CounterfoilError | None = None
    with transitions.lock(name, plan, successor) as locked:
        verdict = review.run(locked) if locked.plan.open else None
        in_time = verdict and (
            can_be_declined(verdict) if declining else verdict.status is Status.AWAITING_APPROVAL
        )
        if not (in_time and verdict and verdict.chain and verdict.rule):
            refusal = no_longer_waiting(locked.plan)
        elif digest != locked.plan.digest:
            refusal = Refused(
                "digest_mismatch",
                "The digest in the form is not this plan's. Read the plan again, then decide.",
            )
        else:
            try:
                with transaction.atomic():
                    yield locked, verdict.chain, verdict.rule
            except CounterfoilError as error:
                refusal = error
    if refusal:
        raise refusal


def statement(verb: str, plan: Plan, person: User) -> Statement:
    return signatures.decision(
        verb,
        operation=plan.id,
        digest=plan.digest,
        person=person.get_username(),
        expires_at=events.timestamp(plan.expires_at),
        stage=plan.stage if verb == "approve" else None,
    )


def _signature(verb: str, locked: LockedPlan, person: User, assertion: str) -> Signature | None:
    if not assertion:
        return None
    return signing.accept(person, assertion, statement(verb, locked.plan, person), locked.now)[0]


def no_longer_waiting(plan: Plan) -> Refused:
    detail = plan.detail
    if plan.admitted:
        consumed = plan.approvals.exclude(consumed_at=None).select_related("person").order_by("id")
        names = " and ".join(each.person.get_username() for each in consumed)
        detail = f"Approved by {names}." if names else "Policy allowed it."
    status = plan.status.replace("_", " ")
    return Refused(plan.status, f"This plan is no longer waiting: it is {status}. {detail}")


def revoke_all(locked: LockedPlan, approvals: QuerySet[Approval], person: User) -> None:
    for approval in approvals.filter(revoked_at=None, consumed_at=None):
        Approval.objects.filter(id=approval.id).update(revoked_at=locked.now)
        locked.note(GatewayEvent.APPROVAL_REVOKED, person.get_username(), approval=approval.id)
