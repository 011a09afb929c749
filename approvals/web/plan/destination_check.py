"""Checks, within a time limit, that a plan's facts still hold at its destination."""

from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from copy import deepcopy

from approvals import action_steps, actions, references
from approvals.actions import Action
from approvals.errors import DestinationUnavailable
from approvals.lifecycle import readings
from approvals.models import Plan
from approvals.outbound import reads
from approvals.plans import ADMINISTRATION, PlanDocument
from approvals.web.plan import differences
from approvals.web.plan.warnings import PlanWarning
from effects.errors import InvalidInput

# Long enough for a healthy destination, and short enough that a page does not feel held up.
SHORT_WAIT_SECONDS = 0.5
# For when the page is already showing, or a batch is being approved.
LONG_WAIT_SECONDS = 10.0
# For one action's plans in a batch.
READS_AT_ONCE = 4

_UNCHECKED = "The facts could not be checked"
SLOW = PlanWarning("unchecked", _UNCHECKED, "The destination has not answered in time.")
FAILED = PlanWarning("unchecked", _UNCHECKED, "The destination could not be read just now.")
OUTDATED = PlanWarning(
    "stale",
    "This change is out of date",
    "What it changes has changed since it was asked for. As things stand it will not be made, "
    "even if you agree. Decline it, and ask for it again.",
    "bad",
)


def applies_to(plan: Plan) -> bool:
    """Tell whether `check` reads the plan's destination. If not, it finds nothing."""
    return plan.definition is not None and actions.reads_destination(plan.definition)


def check(plans: Sequence[Plan], seconds: float) -> dict[str, PlanWarning | None]:
    """Map each plan's ID to a warning if its facts have changed or could not be read in time."""
    found: dict[str, PlanWarning | None] = dict.fromkeys(plan.id for plan in plans)
    waiting: defaultdict[str, deque[tuple[Action, Plan]]] = defaultdict(deque)
    for plan in plans:
        action = plan.definition
        if action and action.local:  # Its destination is the database that serves this page.
            found[plan.id] = _compare(action, plan.document)
        elif action and actions.reads_destination(action):
            waiting[action.name].append((action, plan))
    started = [each for name in waiting for each in _start(name, waiting[name], found)]
    if started:
        reads.release_connection()
    answered, _ = wait(started, seconds)
    for queue in waiting.values():
        queue.clear()
    for future in answered:
        future.result()
    return dict(found)


def _start(
    action_name: str, queue: deque[tuple[Action, Plan]], found: dict[str, PlanWarning | None]
) -> list[Future[None]]:
    """Start the reads that work through one action's plans, as far as its bound allows."""

    def compare_each() -> None:
        while True:
            try:
                action, plan = queue.popleft()
            except IndexError:
                return
            found[plan.id] = _compare(action, plan.document)

    found.update((plan.id, SLOW) for _, plan in queue)
    started: list[Future[None]] = []
    with suppress(reads.TooManyReads):
        for _ in range(min(len(queue), READS_AT_ONCE)):
            started.append(reads.start(action_name, compare_each))
    if not started:
        found.update((plan.id, FAILED) for _, plan in queue)
    return started


def _compare(action: Action, document: PlanDocument) -> PlanWarning | None:
    arguments = references.known(deepcopy(document.arguments), document.references)
    try:
        reading = readings.read(action, arguments)
    except InvalidInput as error:
        return PlanWarning("stale", "It would be refused if proposed now", str(error), "bad")
    except DestinationUnavailable:
        return FAILED
    revisions = differences.between(document.expected, reading.expected)
    unchecked = action_steps.unchecked_facts(action, document)
    before, after = (
        {name: value for name, value in facts.items() if name not in unchecked}
        for facts in (document.facts, reading.facts)
    )
    changes = [*differences.between(before, after), *revisions]
    if not changes:
        return None
    if action.name == ADMINISTRATION:
        return OUTDATED
    detail = " ".join(change.sentence for change in changes)
    if revisions:
        detail += " Expect the destination to refuse the plan."
    elif any(change.name in actions.rechecked_facts(action) for change in changes):
        detail += " Unless it changes back, the plan is not sent even if it is approved."
    return PlanWarning("stale", "A fact has changed since this was proposed", detail, "bad")
