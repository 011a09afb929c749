"""Add up the amounts of several plans: by currency, for a rule, and under a cap."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from approvals.authority import caps
from approvals.lifecycle import policy_inputs
from approvals.models import Plan
from approvals.policy.rules import Policy, PolicyInput, Route, RuleFailed
from approvals.statuses import Status
from effects.money import format_money


def by_currency(plans: Iterable[Plan]) -> list[tuple[str, int]]:
    """Sum the amounts of each currency, in minor units. Currencies are never added together."""
    sums: Counter[str] = Counter()
    for plan in plans:
        if plan.currency and plan.amount_minor:
            sums[plan.currency] += plan.amount_minor
    return sorted(sums.items())


def note(plan: Plan, policy: Policy) -> str:
    """Say so if the sum of the like plans in its sequence asks for more than the plan would."""
    summed = (proposal := policy_inputs.of(plan)).summed if plan.sequence else None
    if not (summed and summed.amount_minor and summed.currency):
        return ""
    alone, whole = _route(policy, proposal.parts[0]), _route(policy, proposal)
    if not (alone and whole) or alone == whole:
        return ""
    total = format_money(summed.amount_minor, summed.currency)
    return (
        f"With the like {plan.role}s of this sequence it comes to {total}, and must also meet what "
        f'the policy asks of that sum. Alone, it would fall under "{alone.rule.name}".'
    )


def with_earlier_steps(use: caps.Use, plan: Plan) -> caps.Use:
    """Count the waiting plans of its sequence too, which take their share of the cap before it."""
    if not plan.sequence or plan.status != Status.AWAITING_APPROVAL:
        return use
    members, only_cap = plan.sequence.members, Policy(caps=(use.cap,))
    earlier = sum(
        each.amount_minor or 0
        for each in members[: members.index(plan)]
        if each.status == Status.AWAITING_APPROVAL
        and caps.lock_names(only_cap, each) == caps.lock_names(only_cap, plan)
    )
    return replace(use, used_minor=use.used_minor + earlier)


def _route(policy: Policy, proposal: PolicyInput) -> Route | None:
    try:
        rule = policy.rule_for(proposal)
        return policy.route_for(proposal, rule, escalated=False) if rule else None
    except RuleFailed:
        return None
