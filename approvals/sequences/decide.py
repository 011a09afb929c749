"""What a person can do with a sequence. One decision covers every plan that they may decide.

A decision names the sequence's digest. Each plan still gets an approval of its own, for its own
digest and under its own rule.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction

from approvals.authority import approvers, readers
from approvals.authority.chain import Chain
from approvals.authority.sequences import Standing
from approvals.lifecycle import advance, decide, propose, review, stranded, transitions
from approvals.lifecycle.review import Verdict
from approvals.lifecycle.transitions import LockedPlan, LockedSequence
from approvals.models import Approval, Plan, Sequence
from approvals.passkeys import signing
from approvals.plans import Role
from approvals.policy.rules import Rule
from approvals.statuses import Status
from effects import canonical, seam, sql
from effects.errors import CounterfoilError, InvalidInput, NotFound, Refused

Verdicts = Mapping[str, Verdict]  # Of the open plans, by ID.


class Choice(NamedTuple):
    """A plan that a person's decision would cover."""

    plan: Plan
    chain: Chain
    rule: Rule


def find(sequence_key: str, person: User) -> Sequence:
    """Find a sequence that this person may read. A refusal does not reveal whether it exists."""
    sequence, now = sql.find(Sequence, "id", canonical.storable(sequence_key)), seam.now()
    if sequence and all(readers.may_read(person, plan, now) for plan in _to_ask_about(sequence)):
        return sequence
    if readers.may_read(person, None, now):
        raise NotFound(f"There is no sequence {sequence_key.partition('/')[2]}.")
    raise decide.not_an_approver()


def to_approve(person: User, standing: Standing, verdicts: Verdicts) -> list[Choice]:
    """List the plans that this person's approval would cover now, or raise `Refused`."""
    waiting = _choices(standing, verdicts, lambda v: v.status is Status.AWAITING_APPROVAL)
    choices = _allowed(waiting, person, approvers.seat_to_approve, standing)
    if refusal := next(filter(None, map(stranded.refusal, standing.required)), None):
        raise refusal
    return choices


def to_decline(person: User, standing: Standing, verdicts: Verdicts) -> list[Choice]:
    """List the plans that this person's refusal would end now, or raise `Refused`.

    To stop a sequence that has started must not also stop its undos. So it takes the steps that
    the person may decline, and failing those, only the undos that still wait for approval.
    """
    stoppable = _choices(standing, verdicts, decide.can_be_declined)
    if standing.started:
        stoppable = [
            each
            for each in stoppable
            if each.plan in standing.required and (each.chain.open or not standing.cause)
        ]
    choices = _allowed(stoppable, person, approvers.seat_to_decline, standing)
    steps = [each for each in choices if each.plan.role == Role.STEP]
    return steps if steps and standing.started else choices


def ask_to_sign(verb: str, sequence_key: str, person: User, digest: str) -> signing.Options:
    """Make one passkey challenge for all the plans that the decision would cover."""
    if verb not in ("approve", "decline"):
        raise InvalidInput("Choose to approve or to decline.")
    choose = to_approve if verb == "approve" else to_decline
    with _deciding("ask_to_sign", sequence_key, person, digest) as (_, standing, verdicts):
        choices = choose(person, standing, verdicts)
    return signing.ask(person, [decide.statement(verb, each.plan, person) for each in choices])


def approve(
    sequence_key: str,
    person: User,
    digest: str,
    *,
    reason: str = "",
    assertion: str = "",
    shown_stages: Mapping[str, str] | None = None,
) -> list[Approval]:
    """Record an approval of each plan that asks this person, or none at all.

    Given the stage that the person was shown for each plan ID, it is refused for any other.
    """
    propose.check_text(reason, "reason")
    with _deciding("approve", sequence_key, person, digest) as (locked, standing, verdicts):
        approvals = []
        for plan, chain, rule in to_approve(person, standing, verdicts):
            if shown_stages is not None:
                decide.require_stage(chain, shown_stages.get(plan.id))
            approvals.append(
                decide.approve_locked(locked[plan], chain, rule, person, reason, assertion)
            )
        advance.conclude(locked)
    return approvals


def decline(
    sequence_key: str,
    person: User,
    digest: str,
    *,
    reason: str,
    assertion: str = "",
    saw_it_stopped: bool = True,
) -> Sequence:
    """Stop a sequence. If steps have been applied, their undos then run.

    Once it has stopped, this declines the undo that waits, but only for a person who saw that.
    """
    propose.check_text(reason, "reason")
    with _deciding("decline", sequence_key, person, digest) as (locked, standing, verdicts):
        choices = to_decline(person, standing, verdicts)
        if standing.cause and not saw_it_stopped:
            raise Refused(
                "stage_changed",
                "The sequence has stopped already, and an undo now waits for a decision. Read it "
                "again, then decide.",
            )
        for plan, chain, _ in choices:
            decide.decline_locked(locked[plan], chain, person, reason, assertion)
        advance.conclude(locked)
    return locked.sequence


def revoke(sequence_key: str, person: User) -> Sequence:
    """Take this person's approvals back. Repeating it changes nothing, and is no error."""
    with transitions.lock_sequence("revoke", find(sequence_key, person)) as locked:
        sequence = locked.sequence
        own = decide.approvals_of(person).filter(plan__sequence=sequence)
        if not own.exists():
            raise Refused("approval_missing", "You have not approved this sequence.")
        if Standing.of(sequence.members).started and own.filter(revoked_at=None).exists():
            raise Refused("too_late", "Too late: its first step has been admitted for sending.")
        for each in _open(locked):
            decide.revoke_all(each, own.filter(plan=each.plan), person)
        advance.run(locked)
    return sequence


def judge(sequence: Sequence, now: datetime) -> Verdicts:
    """Judge the open plans as a page must: with no lock, and writing nothing."""
    contexts = [transitions.unlocked(plan, now) for plan in sequence.members if plan.open]
    verdicts = review.judge_all(contexts) if contexts else []
    return {each.plan.id: verdict for each, verdict in zip(contexts, verdicts, strict=True)}


@contextmanager
def _deciding(
    name: str, sequence_key: str, person: User, digest: str
) -> Iterator[tuple[LockedSequence, Standing, Verdicts]]:
    """Lock a sequence to decide it. If the decision is refused, what the review found is kept."""
    refusal: CounterfoilError | None = None
    with transitions.lock_sequence(name, find(sequence_key, person)) as locked:
        verdicts = advance.run(locked)
        try:
            with transaction.atomic():
                if digest != locked.sequence.digest:
                    raise Refused(
                        "digest_mismatch",
                        "The digest in the form is not this sequence's. Read it again.",
                    )
                yield locked, Standing.of(locked.sequence.members), verdicts
        except CounterfoilError as error:
            refusal = error
    if refusal:
        raise refusal


def _to_ask_about(sequence: Sequence) -> list[Plan]:
    """Whoever may read one private plan of a sequence may read them all."""
    return [max(sequence.members, key=lambda plan: plan.private)]


def _open(locked: LockedSequence) -> list[LockedPlan]:
    return [each for each in locked.plans if each.plan.open]


def _choices(
    standing: Standing, verdicts: Verdicts, fits: Callable[[Verdict], bool]
) -> list[Choice]:
    judged = ((plan, verdicts.get(plan.id)) for plan in standing.plans if plan.open)
    return [Choice(p, v.chain, v.rule) for p, v in judged if v and v.chain and v.rule and fits(v)]


def _allowed(
    choices: list[Choice],
    person: User,
    find_seat: Callable[[User, Plan, Chain], object],
    standing: Standing,
) -> list[Choice]:
    """Keep the plans for which the person has a seat. With none, raise the most telling refusal."""
    allowed, refusals = [], []
    for each in choices:
        try:
            find_seat(person, each.plan, each.chain)
            allowed.append(each)
        except Refused as refusal:
            refusals.append(refusal)
    if allowed:
        return allowed
    if refusals:
        raise max(refusals, key=lambda refusal: refusal.code == "already_approved")
    status = standing.status.value
    raise Refused(status, f"This sequence is no longer waiting: it is {status.replace('_', ' ')}.")
