"""Warn of an amount that is far from a payee's usual ones. Distances are ratios."""

from collections.abc import Iterator, Sequence
from math import log
from statistics import median, median_low

from approvals.web.plan.warnings.records import History, Record
from approvals.web.plan.warnings.warning import PlanWarning
from effects.money import format_money

SAMPLE_SIZE = 30
# However steady a payee is, a smaller factor is not unusual. Paying too little risks less.
FACTOR_ABOVE = 3
FACTOR_BELOW = 8
# One or two amounts say little about how much a payee varies.
FACTOR_OF_SHORT_HISTORY = 8
# Beyond every earlier amount by this factor is unusual, however much they vary.
FACTOR_BEYOND_FEW, FACTOR_BEYOND_MANY, MANY = 20, 5, 8
_DEVIATIONS_PER_MEDIAN_DEVIATION = 1.4826  # In a normal distribution.


def check(plan: Record, history: History) -> Iterator[PlanWarning]:
    if not (plan.amount_minor and plan.currency):
        return
    paid = [each for each in history.of_payee if each.authorised and each.amount_minor]
    # What was approved while this plan waited, as in its own batch, does not move the usual.
    before = [each for each in paid if (each.decided_at or each.created_at) <= plan.created_at]
    sample = [each for each in before or paid if each.currency == plan.currency][:SAMPLE_SIZE]
    if paid and all(each.currency != plan.currency for each in paid):
        detail = f"No recent plan for {plan.payee} was in {plan.currency}."
        yield PlanWarning("first_currency", "First time in this currency", detail, basis=paid[:1])
    amounts = [each.amount_minor or 0 for each in sample]
    if amounts and is_unusual(plan.amount_minor, amounts):
        usual = median_low(amounts)
        side = "above" if plan.amount_minor > usual else "below"
        detail = _describe(plan.amount_minor, amounts, plan.currency)
        yield PlanWarning(
            f"far_{side}_usual", f"Far {side} the usual amount", detail, basis=sample[:3]
        )


def is_unusual(amount: int, earlier: Sequence[int]) -> bool:
    usual, count = median_low(earlier), len(earlier)
    above = amount > usual

    def beyond(other: int, factor: int) -> bool:
        return amount >= other * factor if above else amount * factor <= other

    extremes = sorted(earlier, reverse=above)
    least = FACTOR_ABOVE if above else FACTOR_BELOW
    if not beyond(usual, least if count > 2 else FACTOR_OF_SHORT_HISTORY):
        return False
    if beyond(extremes[0], FACTOR_BEYOND_MANY if count >= MANY else FACTOR_BEYOND_FEW):
        return True
    # It takes two amounts about as high to show that the payee has such amounts, or one as low.
    if count > 2 and not beyond(extremes[1 if above else 0], 2):
        return False
    logs = [log(each) for each in earlier]
    centre = median(logs)
    spread = _DEVIATIONS_PER_MEDIAN_DEVIATION * median(abs(each - centre) for each in logs)
    # The spread of a short history is a rough estimate, so it gets a wider margin.
    return abs(log(amount) - centre) > (3 + 3 / count) * spread


def _describe(amount: int, earlier: Sequence[int], currency: str) -> str:
    usual = median_low(earlier)
    factor = max(amount, usual) // min(amount, usual)
    share = f"at least {factor:,} times" if amount > usual else f"at most 1/{factor:,} of"
    text = f"It is {share} the usual {format_money(usual, currency)}."
    low, high = min(earlier), max(earlier)
    if low != high:
        text += (
            f" The last {len(earlier)} were between {format_money(low, currency)} and "
            f"{format_money(high, currency)}."
        )
    if 50 <= factor <= 2000:
        text += " Check the units and the decimal point."
    return text
