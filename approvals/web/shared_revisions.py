"""Finds plans of a batch that expect one revision, so that applying one may make the rest stale.

No action declares whether its write raises a revision: a transfer raises its account's, and an
order leaves its supplier's alone. So the plans that were applied before are the evidence.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from approvals.errors import PlanAltered
from approvals.models import Plan
from approvals.statuses import Status
from effects import canonical

# How many of a payee's applied plans are read.
SAMPLE_SIZE = 20

Revision = tuple[str, str]  # What is expected: its name, and its value as JSON.


@dataclass(frozen=True)
class Shared:
    names: list[str]  # Untrusted text.
    plans: Sequence[Plan]


def among(plans: Sequence[Plan]) -> list[Shared]:
    expecting: dict[Revision, list[Plan]] = defaultdict(list)
    for plan in plans:
        for revision in _revisions(plan):
            expecting[revision].append(plan)
    applied = cache(_applied_revisions)
    names: dict[tuple[Plan, ...], list[str]] = defaultdict(list)
    for revision, group in expecting.items():
        if len(group) > 1 and not all(
            _leaves_alone(revision, applied(plan.action, plan.payee)) for plan in group
        ):
            names[tuple(group)].append(revision[0])
    return [Shared(found, group) for group, found in names.items()]


def _leaves_alone(revision: Revision, applied: Counter[Revision]) -> bool:
    """Tell whether a plan was applied at this very revision, or two at an earlier one."""
    twice = (name for (name, _), count in applied.items() if count > 1)
    return revision in applied or revision[0] in twice


def _applied_revisions(action: str, payee: str | None) -> Counter[Revision]:
    plans = Plan.objects.filter(payee=payee, status=Status.APPLIED, action=action)
    found: Counter[Revision] = Counter()
    for plan in plans.order_by("-created_at")[:SAMPLE_SIZE]:
        with suppress(PlanAltered):
            found.update(_revisions(plan))
    return found


def _revisions(plan: Plan) -> list[Revision]:
    return [(name, canonical.encode(value)) for name, value in plan.document.expected.items()]
