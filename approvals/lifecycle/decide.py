"""What a person can do with a plan: approve, decline, amend, and take an approval back.

A decision names the digest that the person saw. One that comes too late raises `Refused`, which
says what has become of the plan.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from datetime import timedelta
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet

from approvals import actions
from approvals.authority import approvers, readers
from approvals.authority.chain import Chain
from approvals.event_types import GatewayEvent
from approvals.lifecycle import admit, propose, review, stranded, transitions
from approvals.lifecycle.review import Verdict
from approvals.lifecycle.transitions import LockedPlan, NewPlan
from approvals.models import Approval, Plan, Sequence
from approvals.passkeys import signatures, signing
from approvals.passkeys.signatures import Signature, Statement
from approvals.policy.rules import Rule
from approvals.statuses import Status
from effects import canonical, events, interface, seam, sql
from effects.errors import CounterfoilError, InvalidInput, Refused
from effects.web.roles import Role

# Each amendment lengthens the chain that every later check of an approver must walk.
MAX_AMENDMENTS = 20
NOT_AMENDABLE = "A change cannot be amended. Decline it, and make another."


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
            deciding = _deciding("ask_to_sign", plan, digest, declining=not approving)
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
    with _deciding("approve", find(plan_id, person), digest) as (locked, chain, rule):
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
    with _deciding("decline", plan, digest, declining=True) as (locked, chain, _):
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


def amend(
    plan_id: str, person: User, digest: str, arguments: Mapping[str, Any], *, reason: str = ""
) -> Plan:
    """Supersede the plan by one with these arguments and fresh facts, and with no approvals."""
    old = find(plan_id, person)
    return supersede(old, person, digest, draft_successor(old, person, arguments), reason=reason)


def draft_successor(old: Plan, person: User, arguments: Mapping[str, Any]) -> propose.Draft:
    """Freeze the plan that an amendment would make, so that it can be shown. Nothing is stored."""
    _refuse_part_of_a_sequence(old)
    if old.is_administrative:
        raise Refused("not_amendable", NOT_AMENDABLE)
    verdict = review.judge(transitions.unlocked(old, seam.now())) if old.open else None
    if not (verdict and verdict.chain and verdict.chain.open):
        raise _no_longer_waiting(admit.review_now(old))
    approvers.seat_to_decline(person, old, verdict.chain)
    root, _, suffix = old.id.partition("~")
    number = int(suffix.partition("-")[0] or 0) + 1
    if number > MAX_AMENDMENTS:
        raise Refused("too_many_amendments", "It has been amended too often. Decline it instead.")
    action = actions.named(old.action)
    files = old.document.attachments
    draft = propose.make_draft(old.id, old.delegation, action, arguments, old.note, files)
    plan = draft.plan
    if plan.digest == old.digest:
        raise InvalidInput("Nothing would change. Edit a value, or go back to the plan.")
    # No agent can choose an ID with a tilde. The digest keeps the provider key from being used
    # for other content, should the plan be amended differently after a restore.
    plan.id, plan.predecessor = f"{root}~{number}-{plan.digest[:8]}", old
    plan.amended_by = person
    return draft


def judge_successor(draft: propose.Draft) -> Verdict:
    """Work out who would have to approve a draft from `draft_successor`. Nothing is stored."""
    plan = copy(draft.plan)
    plan.created_at = plan.expires_at = now = seam.now()
    return review.judge(NewPlan(**vars(transitions.unlocked(plan, now))))


def supersede(
    old: Plan, person: User, digest: str, draft: propose.Draft, *, reason: str = ""
) -> Plan:
    """Put a draft from `draft_successor` in the plan's place, exactly as it was frozen."""
    propose.check_text(reason, "reason")
    successor = draft.plan
    with _deciding("amend", old, digest, successor) as (locked, chain, _):
        approvers.seat_to_decline(person, locked.plan, chain)
        successor.private = locked.plan.private
        if interface.may_be_a_repeat(locked.plan.created_at):
            raise Refused(
                "restored",
                "A backup was restored, so this plan may have been sent already. An amendment "
                "would have a new key and could be a second effect. Approve it or decline it.",
            )
        name = person.get_username()
        detail = f"Amended by {name}. Operation {successor.operation_id} takes its place."
        locked.plan.decided_at = locked.now
        # First, so that the business key is free for the successor.
        locked.end(
            Status.SUPERSEDED, name, "amended", detail, successor=successor.id, why=reason.strip()
        )
        propose.record(NewPlan(**{**vars(locked), "plan": successor}), draft, actor=name)
        if successor.status == Status.DENIED:
            raise Refused(
                successor.reason or "denied",
                f"The amended plan would be denied, so nothing was changed. {successor.detail}",
            )
    return successor


def revoke(plan_id: str, person: User) -> Plan:
    """Take this person's approval back. Repeating it changes nothing, and is no error."""
    _refuse_part_of_a_sequence(plan := find(plan_id, person))
    with transitions.lock("revoke", plan) as locked:
        plan = locked.plan
        own = plan.approvals.filter(Q(person=person) | Q(seat=person))
        if not own.exists():
            raise Refused("approval_missing", "You have not approved this plan.")
        if plan.admitted and own.filter(revoked_at=None).exists():
            raise Refused("too_late", "Too late: the plan has been admitted for sending.")
        if plan.open:
            revoke_all(locked, own, person)
            review.run(locked)
    return plan


def can_be_stopped(verdict: Verdict) -> bool:
    """Tell whether an approved plan can be declined. One that policy allowed has no approvers."""
    return verdict.status is Status.APPROVED and bool(verdict.approvals)


def can_be_declined(verdict: Verdict) -> bool:
    return verdict.status is Status.AWAITING_APPROVAL or can_be_stopped(verdict)


def only_as_a_whole(sequence: Sequence) -> str:
    return f"It is part of the sequence {sequence.sequence_id}, which is decided as a whole."


def _refuse_part_of_a_sequence(plan: Plan) -> None:
    if plan.sequence:
        raise Refused("in_a_sequence", only_as_a_whole(plan.sequence))


@contextmanager
def _deciding(
    name: str, plan: Plan, digest: str, successor: Plan | None = None, *, declining: bool = False
) -> Iterator[tuple[LockedPlan, Chain, Rule]]:
    """Lock a plan to decide it. If the decision is refused, what the review found is still kept."""
    _refuse_part_of_a_sequence(plan)
    refusal: CounterfoilError | None = None
    with transitions.lock(name, plan, successor) as locked:
        verdict = review.run(locked) if locked.plan.open else None
        in_time = verdict and (
            verdict.status is Status.AWAITING_APPROVAL or (declining and can_be_stopped(verdict))
        )
        if not (in_time and verdict and verdict.chain and verdict.rule):
            refusal = _no_longer_waiting(locked.plan)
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


def _no_longer_waiting(plan: Plan) -> Refused:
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
