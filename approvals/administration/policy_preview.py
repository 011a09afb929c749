"""The preview of a policy before it is activated: its warnings, its diff and its impact."""

import difflib
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db.models import Q

from approvals import actions
from approvals.administration import policy_impact, staffing
from approvals.authority import policies, readers
from approvals.models import Plan, PolicyRevision
from approvals.plans import ADMINISTRATION
from approvals.policy import lint, parsing
from approvals.policy.rules import Policy
from approvals.statuses import UNSETTLED
from effects import seam


@dataclass(frozen=True)
class Preview:
    policy: Policy
    warnings: list[str]
    diff: list[tuple[str, str]]
    open_plans: policy_impact.Impact
    recent_plans: policy_impact.Impact
    unsettled: int  # Plans in flight, which would not be resent under a new revision.
    may_hide: bool  # Whether private plans may be missing from these figures.
    recent_days: int = policy_impact.RECENT_DAYS


def build(text: str, active: PolicyRevision | None, viewer: User | None = None) -> Preview:
    """Preview a normalised policy text. Raises `PolicyError` if it could not be activated.

    The impact leaves out the private plans that the viewer may not read: without one, all of them.
    """
    policy, now = parsing.parse(text, actions.current()), seam.now()
    try:
        old = policies.policy_of(active)
    except parsing.PolicyError:
        old = Policy()  # A policy that cannot be read denies everything.
    shown = readers.not_hidden_from(viewer, now) if viewer else Q(private=False)
    plans = Plan.objects.exclude(action=ADMINISTRATION)  # No rule decides these.
    readable = plans.filter(shown)
    return Preview(
        policy,
        warnings(policy),
        diff(active.text if active else "", text),
        policy_impact.on_open_plans(readable, old, policy, now),
        policy_impact.on_recent_plans(readable, old, policy, now),
        readable.filter(status__in=UNSETTLED).count(),
        # Not whether any is hidden now, which would tell when a private plan is waiting.
        may_hide=bool(shown)
        and (any(rule.private for rule in old.rules) or plans.filter(private=True).exists()),
    )


def warnings(policy: Policy) -> list[str]:
    return lint.warnings(policy, actions.current()) + staffing.warnings(policy)


def diff(old: str, new: str) -> list[tuple[str, str]]:
    """List changed lines and their context, each marked "+", "-", " ", or "@" for a gap."""
    # Not splitlines(), which would also break at characters that the reader must be shown.
    before, after = old.split("\n")[:-1], new.split("\n")[:-1]
    # Enough context to include the name of the rule that changed.
    lines = list(difflib.unified_diff(before, after, n=8, lineterm=""))[3:]
    return [(line[0], "" if line[0] == "@" else line[1:]) for line in lines]
