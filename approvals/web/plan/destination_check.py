"""Whether the destination still says what a plan recorded. Nobody waits long for the answer."""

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
from approvals.web.plan.warnings import Concern
from effects.errors import InvalidInput

# Long enough for a healthy destination, and short enough that a page does not feel held up.
GLANCE_SECONDS = 0.5
# For when the page is already showing, or a batch is at stake.
PATIENCE_SECONDS = 10.0
# A destination that hangs ties up this many threads of a process, and no other action's.
READERS_PER_ACTION = 4

_UNCHECKED = "The facts could not be checked"
SLOW = Concern("unchecked", _UNCHECKED, "The destination has not answered in time.")
FAILED = Concern("unchecked", _UNCHECKED, "The destination could not be read just now.")


def reads(action: Action | None) -> bool:
    """Whether the action takes anything from its destination that could go stale."""
    return action is not None and type(action).read is not Action.read


def check(plans: Sequence[Plan], seconds: float) -> dict[str, Concern | None]:
    """By ID, the warning of each plan whose facts have changed or could not be read in time."""
    found: dict[str, Concern | None] = dict.fromkeys(plan.id for plan in plans)
    pending: dict[str, Future[Concern | None]] = {}
    for plan in plans:
        action = actions.find(plan.action, plan.version)
        if action and action.local:  # Its destination is the database that serves this page.
            found[plan.id] = _compare(action, plan.document)
        elif action and reads(action):
            pending[plan.id] = _readers(action.name).submit(_in_thread, action, plan.document)
    answered, _ = wait(pending.values(), seconds)
    for plan_id, future in pending.items():
        future.cancel()
        found[plan_id] = future.result() if future in answered else SLOW
    return found


@cache
def _readers(action_name: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(READERS_PER_ACTION, f"read-{action_name}")


def _in_thread(action: Action, document: PlanDocument) -> Concern | None:
    try:
        return _compare(action, document)
    finally:
        connections.close_all()


def _compare(action: Action, document: PlanDocument) -> Concern | None:
    try:
        reading = propose.read(action, deepcopy(document.arguments))
    except InvalidInput as error:
        return Concern("stale", "It would be refused if proposed now", str(error), "bad")
    except DestinationUnavailable:
        return FAILED
    revisions = fields.changes(document.expected, reading.expected)
    changes = [*fields.changes(document.facts, reading.facts), *revisions]
    if not changes:
        return None
    detail = " ".join(change.sentence for change in changes)
    if revisions:
        detail += " Expect the destination to refuse the plan."
    return Concern("stale", "A fact has changed since this was proposed", detail, "bad")
