"""Warn of a total that may have been split to stay under a rule's threshold.

A few plans close under a threshold are suspect only if that is rare for their payee, or if they
are numbered as parts of one invoice.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise, takewhile
from math import exp, factorial

from approvals.expressions import tokens
from approvals.policy.rules import Policy, PolicyInput, Route, Rule, RuleFailed, Then
from approvals.web.plan.warnings import references
from approvals.web.plan.warnings.records import History, Record
from approvals.web.plan.warnings.schedule import DAY
from approvals.web.plan.warnings.warning import PlanWarning
from effects.money import format_money

WINDOW = timedelta(days=10)
# A plan that is no part itself, such as a remainder, is told of parts that came just before it.
FOLLOWS_WITHIN = timedelta(days=2)
MAX_PARTS = 12
# A part's least share of the threshold, and how rarely such parts may come together by chance.
BANDS = ((0.8, 0.05), (0.93, 0.05), (0.5, 0.01), (0.25, 0.0005))
JUST_UNDER = 0.8
# A payee that has this share of its plans in a band often comes close to a burst, so a burst of
# theirs must be this many times rarer.
HABITUAL_SHARE, HABITUAL_FACTOR = 0.15, 25
# In a history too young to have a rate, a longer run of such amounts is the payee's habit.
LONGEST_RUN = 6


def check(
    plan: Record, history: History, policy: Policy, proposal: PolicyInput
) -> Iterator[PlanWarning]:
    if not (plan.amount_minor and plan.currency):
        return
    others = [each for each in history.latest if each.currency == plan.currency and not each.undone]
    for rule, threshold in _thresholds(policy, proposal.parts[0]):
        if parts := _of_one_invoice(plan, others, threshold) or _parts(plan, others, threshold):
            total = format_money(_total(parts), plan.currency)
            detail = (
                f"{len(parts)} plans for this payee in a short time"
                f"{', this one included,' if plan in parts else ''} come to {total}. Each is "
                f'within the {format_money(threshold, plan.currency)} of the rule "{rule.name}".'
            )
            basis = [each for each in parts if each is not plan]
            yield PlanWarning("split", "May be split to stay under a limit", detail, basis=basis)
            return


def _thresholds(policy: Policy, proposal: PolicyInput) -> Iterator[tuple[Rule, int]]:
    """List the amounts above which a plan like this is decided in another way, highest first."""

    def route(amount: int) -> Route | None:
        changed = replace(proposal, amount_minor=amount)
        with suppress(RuleFailed):
            if (rule := policy.rule_for(changed)) and rule.then is not Then.DENY:
                return policy.route_for(changed, rule, escalated=False)
        return None

    def demands(route: Route | None) -> object:
        return route and (route.stages, route.rule.passkey, route.rule.hold_seconds)

    for limit in sorted(set(_limits(policy)) - {0}, reverse=True):
        under, over = route(limit), route(limit + 1)
        if under and demands(under) != demands(over) and (over is None or over.stages):
            yield under.rule, limit


def _limits(policy: Policy) -> Iterator[int]:
    """List the amounts that could be thresholds: any number in a condition on the amount is one."""
    for rule in policy.rules:
        yield rule.up_to_minor or 0
        for when in (rule.when, *(stage.when for stage in rule.stages)):
            if when and when.uses("amount_minor"):
                for number in map(int, filter(str.isdecimal, tokens(when.source))):
                    yield from (number, max(number - 1, 0))


def _of_one_invoice(plan: Record, others: Sequence[Record], threshold: int) -> list[Record]:
    if not (whole := references.whole_of(plan.reference)):
        return []
    same = [each for each in (plan, *others) if references.whole_of(each.reference) == whole]
    # Spread over a longer time they are instalments, or a contract's bills.
    together = all(_within(plan, each, WINDOW) for each in same)
    under = all(_total([each]) <= threshold for each in same)
    habit = len(same) > LONGEST_RUN or (len(same) > len(others) > 2)
    return same if together and under and not habit and _total(same) > threshold else []


def _parts(plan: Record, others: Sequence[Record], threshold: int) -> list[Record]:
    nearest = sorted(others, key=lambda each: abs(each.created_at - plan.created_at))
    older = [each for each in others if each.created_at < plan.created_at - WINDOW]
    near = range(int(JUST_UNDER * threshold), threshold + 1)
    mostly_near = sum(each.amount_minor in near for each in others) > max(5, len(others) / 2)
    for share, chance in BANDS:
        if share > JUST_UNDER and mostly_near:  # Its prices need only rise a little.
            continue
        band = range(int(share * threshold), threshold + 1)
        own = [plan] if plan.amount_minor in band else []
        if not own and share < JUST_UNDER:
            continue
        if older:
            parts = _burst(plan, own, nearest, older, band, chance)
        else:
            parts = _run(own, nearest, band, chance) if share >= 0.5 else []
            if share < JUST_UNDER and len(parts) < 3:
                continue
        if len(parts) > 1 and _total(parts) > threshold and (own or _follows(plan, parts, others)):
            return parts
    if _never_close(older):
        large = range(threshold // 2 + 1, threshold + 1)
        close = (each for each in (plan, *nearest) if _within(plan, each, FOLLOWS_WITHIN))
        parts = [each for each in close if each.amount_minor in large]
        if plan in parts and len(parts) > 1:
            return parts
    return []


def _burst(
    plan: Record,
    own: list[Record],
    nearest: Sequence[Record],
    older: Sequence[Record],
    band: range,
    chance: float,
) -> list[Record]:
    """Find the most plans in the band that came faster than the payee's earlier rate explains."""
    days = (plan.created_at - WINDOW - older[-1].created_at) / DAY
    in_band = sum(each.amount_minor in band for each in older)
    per_day = (in_band + 0.5) / max(days, 7)
    if in_band >= max(3, HABITUAL_SHARE * len(older)):
        chance /= HABITUAL_FACTOR
    close = (each for each in nearest if _within(plan, each, WINDOW))
    parts = [*own, *(each for each in close if each.amount_minor in band)][:MAX_PARTS]
    while len(parts) > 1:
        times = [each.created_at for each in parts]
        expected = per_day * max((max(times) - min(times)) / DAY, 0.5)
        fewer = sum(exp(-expected) * expected**n / factorial(n) for n in range(len(parts) - 1))
        if 1 - fewer < chance:  # Poisson's chance of at least so many more after the first.
            return parts
        parts.pop()
    return []


def _run(own: list[Record], nearest: Sequence[Record], band: range, chance: float) -> list[Record]:
    """Find an unbroken run of plans in the band, if few of the payee's other plans are in it."""
    run = list(takewhile(lambda each: each.amount_minor in band, nearest))
    parts, rest = [*own, *run], nearest[len(run) :]
    if len(parts) > LONGEST_RUN:
        return []
    if not rest:  # There is nothing else to compare with, so only what people passed is habit.
        return [] if any(each.approved_by_person for each in run) else parts
    share = sum(each.amount_minor in band for each in rest) / len(rest)
    return parts if len(parts) > 1 and share ** (len(parts) - 1) < 2 * chance else []


def _follows(plan: Record, parts: Sequence[Record], others: Sequence[Record]) -> bool:
    """Tell whether this is the first plan after the parts, and no person has seen them."""
    last = max(each.created_at for each in parts)
    seen = any(each.approved_by_person for each in parts)
    between = any(last < each.created_at < plan.created_at for each in others)
    return timedelta(0) <= plan.created_at - last <= FOLLOWS_WITHIN and not (seen or between)


def _never_close(plans: Sequence[Record]) -> bool:
    """Tell whether a payee's plans keep apart, as monthly ones do. Chance does not bunch those."""
    return len(plans) > 2 and not any(_within(a, b, WINDOW) for a, b in pairwise(plans))


def _within(one: Record, two: Record, time: timedelta) -> bool:
    return abs(one.created_at - two.created_at) <= time


def _total(plans: Sequence[Record]) -> int:
    return sum(each.amount_minor or 0 for each in plans)
