"""The preview of a policy before it is activated: its warnings, its diff and its impact."""

import difflib
from dataclasses import dataclass

from approvals import actions
from approvals.administration import policy_impact, staffing
from approvals.authority import policies
from approvals.models import Plan, PolicyRevision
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


def build(text: str, active: PolicyRevision | None) -> Preview:
    """Preview a normalised policy text. Raises `PolicyError` if it could not be activated."""
    policy, now = parsing.parse(text, actions.current()), seam.now()
    try:
        old = policies.policy_of(active)
    except parsing.PolicyError:
        old = Policy()  # A policy that cannot be read denies everything.
    return Preview(
        policy,
        warnings(policy),
        diff(active.text if active else "", text),
        policy_impact.on_open_plans(old, policy, now),
        policy_impact.on_recent_plans(old, policy, now),
        Plan.objects.filter(status__in=UNSETTLED).count(),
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
