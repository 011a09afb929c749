"""Count a plan's approvals against its rule. Pure.

The review and the guard both use it. The auditor's checks count on their own, so that a mistake
here cannot vouch for itself.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from approvals.models import Approval, Plan
from approvals.policy.rules import Rule
from effects.errors import Refused


@dataclass(frozen=True)
class Tally:
    counted: Sequence[Approval]
    ready_at: datetime | None  # When the last hold ends. None while approvals are missing.
    latest_defect: Refused | None  # Why the latest approval does not count.


def tally(
    plan: Plan,
    rule: Rule,
    approvals: Sequence[Approval],
    now: datetime,
    objections: Mapping[int, Refused | None],
) -> Tally:
    """`objections` holds, by approval ID, what the caller found by reading the database."""
    defects = [defect(each, plan, now) or objections.get(each.id) for each in approvals]
    by_seat = {a.seat_id: a for a, found in zip(approvals, defects, strict=True) if not found}
    counted = list({each.person_id: each for each in by_seat.values()}.values())
    # A hold that was promised to an approver survives a policy that shortens it.
    hold = timedelta(seconds=rule.hold_seconds)
    hold_ends = [max(each.hold_until, each.created_at + hold) for each in counted]
    ready_at = max(hold_ends) if len(counted) >= rule.quorum else None
    return Tally(counted, ready_at, defects[-1] if defects else None)


def defect(approval: Approval, plan: Plan, now: datetime) -> Refused | None:
    """Say why the approval's own row shows that it does not count for this plan, if it does."""
    who = approval.person.get_username()
    if approval.plan_id != plan.id or approval.digest != plan.digest:
        return Refused("approval_mismatch", f"{who} approved another plan or operation.")
    if approval.revoked_at:
        return Refused("approval_revoked", f"{who} took their approval back.")
    if approval.consumed_at and plan.open:
        return Refused("approval_consumed", f"The approval by {who} has been used.")
    if now >= approval.expires_at:
        return Refused("approval_expired", f"The approval by {who} has expired.")
    return None
