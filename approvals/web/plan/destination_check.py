"""Checks, within a time limit, that a plan's facts still hold at its destination."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from copy import deepcopy
from functools import cache

from django.db import connections

from approvals import actions
from approvals.actions import Action
from approvals.errors import DestinationUnavailable
from approvals.lifecycle import propose
from approvals.models import Plan
from approvals.plans import PlanDocument
from approvals.web.plan import fields
from approvals.web.plan.warnings import PlanWarning
from effects.errors import InvalidInput

# Long enough for a healthy destination, and short enough that a page does not feel held up.
SHORT_WAIT_SECONDS = 0.5
# For when the page is already showing, or a batch is being approved.
LONG_WAIT_SECONDS = 10.0
# A destination that hangs ties up this many threads of a process, and no other action's.
THREADS_PER_ACTION = 4

_UNCHECKED = "The facts could not be checked"
SLOW = PlanWarning("unchecked", _UNCHECKED, "The destination has not answered in time.")
FAILED = PlanWarning("unchecked", _UNCHECKED, "The destination could not be read just now.")


def applies_to(plan: Plan) -> bool:
    """Tell whether `check` reads the plan's destination. If not, it finds nothing."""
    return plan.definition is not None and actions.reads_destination(plan.definition)


def check(plans: Sequence[Plan], seconds: float) -> dict[str, PlanWarning | None]:
    """Map each plan's ID to a warning if its facts have changed or could not be read in time."""
    found: dict[str, PlanWarning | None] = dict.fromkeys(plan.id for plan in plans)
    pending: dict[str, Future[PlanWarning | None]] = {}
    for plan in plans:
        action = plan.definition
        if action and action.local:  # Its destination is the database that serves this page.
            found[plan.id] = _compare(action, plan.document)
        elif action and actions.reads_destination(action):
            pending[plan.id] = _pool(action.name).submit(_compare_in_thread, action, plan.document)
    answered, _ = wait(pending.values(), seconds)
    for plan_id, future in pending.items():
        future.cancel()
        found[plan_id] = future.result() if future in answered else SLOW
    return found


@cache
def _pool(action_name: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS_PER_ACTION, f"read-{action_name}")


def _compare_in_thread(action: Action, document: PlanDocument) -> PlanWarning | None:
    try:
        return _compare(action, document)
    finally:
        connections.close_all()


def _compare(action: Action, document: PlanDocument) -> PlanWarning | None:
    try:
        reading = propose.read(action, deepcopy(document.arguments))
    except InvalidInput as error:
        return PlanWarning("stale", "It would be refused if proposed now", str(error), "bad")
    except DestinationUnavailable:
        return FAILED
    revisions = fields.changes(document.expected, reading.expected)
    changes = [*fields.changes(document.facts, reading.facts), *revisions]
    if not changes:
        return None
    detail = " ".join(change.sentence for change in changes)
    if revisions:
        detail += " Expect the destination to refuse the plan."
    elif any(change.name in actions.rechecked_facts(action) for change in changes):
        detail += " Unless it changes back, the plan is not sent even if it is approved."
    return PlanWarning("stale", "A fact has changed since this was proposed", detail, "bad")
