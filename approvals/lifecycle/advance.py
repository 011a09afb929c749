"""Review a sequence as a whole: end what will never be sent, and make the next plan due.

It sends nothing and grants nothing. Each plan is admitted like any other, when its turn has come.
"""

from collections.abc import Iterator
from functools import partial

from approvals.authority import doubts, sequences
from approvals.authority.sequences import Standing
from approvals.event_types import GatewayEvent
from approvals.lifecycle import review, transitions
from approvals.lifecycle.review import Verdict
from approvals.lifecycle.transitions import LockedPlan, LockedSequence
from approvals.models import Sequence
from approvals.notifications import asking, configuration, notices
from approvals.plans import Role
from approvals.statuses import Outcome, Status
from effects import interface, seam
from effects.host import wakeups
from effects.interface import Job, Search

LANE = "(sequences)"


def now(sequence: Sequence) -> Sequence:
    """Bring a sequence up to date with its plans, the time and its authority."""
    with transitions.lock_sequence("advance", sequence) as locked:
        run(locked)
    return locked.sequence


def if_due(sequence: Sequence) -> Sequence:
    """Update a sequence only if one of its plans has expired or changed since the last update."""
    standing, time = Standing.of(sequence.members), seam.now()
    # The plans were read after the sequence, so they may show a change that `due_at` does not.
    changed = sequence.due_at or standing.unwanted or standing.status != sequence.status
    expired = any(plan.open and plan.expires_at <= time for plan in standing.plans)
    return now(sequence) if changed or expired else sequence


def run(locked: LockedSequence) -> dict[str, Verdict]:
    """Review the open plans, and then `conclude`. Return the verdicts by plan ID."""
    _end_unwanted(locked)
    verdicts = {each.plan.id: review.run(each) for each in locked.plans if each.plan.open}
    conclude(locked)
    return verdicts


def conclude(locked: LockedSequence, *, is_new: bool = False) -> None:
    """Make the next plan due or end the sequence, queue notifications, and save its status."""
    sequence, standing = locked.sequence, _standing(locked)
    if not sequence.private and any(plan.private for plan in standing.plans):
        sequence.private = True
        for each in locked.plans:
            if each.plan.open:
                review.run(each)
    for step in standing.steps:
        if step.undone and not step.plan.undone:
            for plan in step.plans:
                _free_business_key(locked[plan])
    _make_next_due(locked)
    if standing.final and not sequence.ended_at:
        sequence.ended_at = locked.now
        if standing.status is Outcome.PARTLY_APPLIED:
            _put_on_the_desk(sequence, standing)
        notices.queue_end_of_sequence(standing, locked.now, is_new=is_new)
    _ask(locked, is_new=is_new)
    sequence.status, sequence.due_at = standing.status.value, None
    sequence.save(update_fields=Sequence.STATE)
    wakeups.notify(sequence.topic)


def due(search: Search) -> Iterator[Job]:
    """Give the worker the sequences in which a plan has changed."""
    changed = Sequence.objects.filter(due_at__isnull=False).order_by("due_at")
    skipped = [key.partition(":")[2] for key in search.skip if key.startswith("sequence:")]
    for sequence in changed.exclude(id__in=skipped)[: search.limit]:
        yield Job(LANE, sequence.topic, partial(now, sequence))


def _standing(locked: LockedSequence) -> Standing:
    return Standing.of(locked.sequence.members)


def _make_next_due(locked: LockedSequence) -> None:
    """Review the plan whose turn has come. If that ends it, the turn passes to an undo."""
    standing, reviewed = _standing(locked), None
    _end_unwanted(locked)
    while (plan := standing.next) and plan is not reviewed:
        review.run(locked[plan])
        _end_unwanted(locked)
        reviewed = plan
    if plan:
        wakeups.notify(interface.topic(plan.action, plan.version))


def _end_unwanted(locked: LockedSequence) -> None:
    standing = _standing(locked)
    cause = standing.failed_undo or standing.cause
    applied = {step.plan.position for step in standing.steps if step.applied}
    for plan in standing.unwanted:
        if cause and (plan.role == Role.STEP or plan.position in applied):
            reason = sequences.STOPPED
            detail = f"{sequences.what_became_of(cause)} So this was never sent."
        else:
            reason, detail = sequences.NOT_NEEDED, "It was not needed, so it was never sent."
        locked[plan].end(Status.WITHDRAWN, None, reason, detail)


def _ask(locked: LockedSequence, *, is_new: bool) -> None:
    waiting = [each for each in locked.plans if each.plan.status == Status.AWAITING_APPROVAL]
    if waiting and configuration.channels():
        verdicts = zip(waiting, review.judge_all(waiting), strict=True)
        chains = {each.plan: verdict.chain for each, verdict in verdicts}
        asking.after_review(locked.plans[0].plan, chains, is_new=is_new)


def _free_business_key(locked: LockedPlan) -> None:
    plan = locked.plan
    plan.undone = True
    locked.note(GatewayEvent.UNDONE)
    plan.save(update_fields=["undone"])


def _put_on_the_desk(sequence: Sequence, standing: Standing) -> None:
    failures = filter(None, (standing.cause, standing.failed_undo))
    sentences = [
        f"The sequence {sequence.sequence_id} is partly applied.",
        *map(sequences.what_became_of, failures),
        doubts.what_stands(standing),
    ]
    interface.raise_incident(standing.stands[0].id, Outcome.PARTLY_APPLIED, " ".join(sentences))
