"""Warn of a plan that may repeat another, and leave a regular bill alone."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import pairwise

from django.utils.text import get_text_list

from approvals import traits
from approvals.statuses import IN_DOUBT, OPEN, Status
from approvals.web.plan import differences
from approvals.web.plan.warnings import payees, references, schedule
from approvals.web.plan.warnings.records import History, Record
from approvals.web.plan.warnings.references import Match
from approvals.web.plan.warnings.warning import PlanWarning
from effects.money import decimals_of
from effects.text import counted

# The same amount under another number is suspect only this close to the first.
REISSUED_WITHIN = timedelta(days=5)
# The first two of a regular bill may be entered this close together, as arrears.
ENTERED_TOGETHER = timedelta(hours=1)
# A round amount comes up again by chance, so without numbers it is suspect only this long.
ROUND_WITHIN = timedelta(days=45)
# Some payees start their numbers again each year.
NUMBERS_LAST = timedelta(days=330)
# Two amounts of one invoice differ by at most the highest rate of VAT, 27%, and some rounding.
RELATED_FACTOR = 1.28

# A look-alike is another plan with the same `likeness`. By kind, worst first: statuses and title.
_KINDS = {
    "unknown": (IN_DOUBT, "A look-alike is still unknown"),
    "declined": ((Status.DECLINED,), "A look-alike was declined"),
    "sending": ((Status.IN_PROGRESS,), "A look-alike is being sent"),
    "waiting": (OPEN, "A look-alike is waiting"),
    "applied": ((Status.APPLIED,), "A look-alike was applied"),
}
_ONE_INVOICE = (Match.SAME, Match.EXTENDED)


def check(plan: Record, history: History) -> Iterator[PlanWarning]:
    repeats = _Repeats(plan, history)
    suspects = [each for each in history.alike if repeats.suspects(each)]
    if history.key_declined:
        suspects.insert(0, history.key_declined)
    for kind, (statuses, title) in _KINDS.items():
        if found := [each for each in suspects if each.status in statuses]:
            detail = found[0].detail if kind == "declined" else repeats.explain(found[0])
            tone = "bad" if kind == "unknown" else "warn"
            yield PlanWarning(f"look_alike_{kind}", title, detail, tone, found[0], found)
    if history.has_hidden_alike:
        detail = "You may not read it. Ask an operator or an auditor whether this plan repeats it."
        yield PlanWarning("private_look_alike", "Another plan looks like this one", detail)
    if repeats.numbered:
        yield from _under_another_amount(plan, history.of_payee)
        yield from _under_another_payee(plan, history)


@dataclass(frozen=True)
class _Repeats:
    """Judges the look-alikes of one plan: which are the same bill again, and which the next one."""

    plan: Record
    history: History

    @cached_property
    def series(self) -> list[Record]:
        return [each for each in self.history.alike if each.live]

    @cached_property
    def numbered(self) -> bool:
        """Whether the reference names one invoice, and not a contract that every payment quotes."""
        if not (self.plan.amount_minor and references.parse(self.plan.reference).identifies):
            return False
        paid = [each for each in self.history.of_payee if each.authorised][:6]
        quoting = [each for each in paid if each.reference == self.plan.reference]
        spread = len(quoting) > 1 and _apart(quoting[0], quoting[-1]) > REISSUED_WITHIN
        return not (spread or len({each.amount_minor for each in quoting}) > 2)

    @cached_property
    def timing(self) -> schedule.Schedule | None:
        return schedule.of([each.created_at for each in self.series])

    @cached_property
    def only_amount(self) -> bool:
        """Whether the payee has had no other amount than this."""
        paid = (each for each in self.history.of_payee if each.authorised)
        return all(each.likeness == self.plan.likeness for each in paid)

    def suspects(self, other: Record) -> bool:
        if other.status in IN_DOUBT or other.is_twin_of(self.plan):
            return True
        if self.numbered and references.parse(other.reference).identifies:
            return self._by_number(other)
        return self._by_time(other)

    def _by_number(self, other: Record) -> bool:
        plan, gap = self.plan, _apart(self.plan, other)
        match = references.compare(plan.reference, other.reference)
        if match in _ONE_INVOICE:
            return gap < NUMBERS_LAST or references.parse(plan.reference).distinctive
        earlier = [each.reference for each in self.series if each.created_at <= plan.created_at]
        recurring = len({each.reference for each in self.series}) > 1
        if match is Match.TRANSPOSED and other.live:
            in_turn = references.continues(plan.reference, earlier[:4])
            if other.created_at > plan.created_at:  # The later of the two is the one out of turn.
                return not recurring
            if not in_turn:
                return True
        if recurring and self.timing:
            # Among other amounts, two that are a month apart may be so by chance.
            established = len(self.series) > 2 or self.only_amount
            return established and self.timing.regular and self._too_soon_after(other)
        if recurring:
            return self._for_the_same_month(other)
        if self._second_bill(other):
            return False
        if match is Match.TRANSPOSED:
            return True
        if other.live and self.only_amount and gap < ENTERED_TOGETHER:
            return False
        return match is Match.MISTYPED or gap <= REISSUED_WITHIN

    def _for_the_same_month(self, other: Record) -> bool:
        """Tell whether each note of a series names its month, and this one's is the last's."""
        months = [references.months_in(each.note) for each in self.series[:3]]
        in_turn = all(months) and all(one != two for one, two in pairwise(months))
        own = references.months_in(self.plan.note)
        return other is self.series[0] and in_turn and months[0] <= own

    def _second_bill(self, other: Record) -> bool:
        """Tell whether this may be the second of a regular bill, which has no schedule yet."""
        in_step = schedule.is_calendar_period(_apart(self.plan, other))
        return other.live and self.only_amount and in_step

    def _by_time(self, other: Record) -> bool:
        if not other.live:
            return not self._declined_as_a_repeat(other)
        if self.timing:
            return self._too_soon_after(other)
        if len(self.series) > 1:
            labels = [_label(each) for each in (self.plan, *self.series)]
            return not all(labels) or _label(other) == labels[0]
        if self._second_bill(other):
            return False
        return _apart(self.plan, other) <= ROUND_WITHIN or not _is_round(self.plan)

    def _too_soon_after(self, other: Record) -> bool:
        nearest = min(self.series, key=lambda each: _apart(self.plan, each))
        return bool(
            other is nearest and self.timing and self.timing.is_too_soon(self.plan.created_at)
        )

    def _declined_as_a_repeat(self, declined: Record) -> bool:
        """Tell whether a decline is no news: it stopped a double, or a later bill was passed."""
        if any(each.authorised and each.created_at > declined.created_at for each in self.series):
            return True
        timing = self.timing
        return bool(
            timing
            and timing.is_too_soon(declined.created_at)
            and not timing.is_too_soon(self.plan.created_at)
        )

    def explain(self, other: Record) -> str:
        doubt = "It may have been applied. " if other.status in IN_DOUBT else ""
        ours, theirs = self.plan.reference, other.reference
        match = references.compare(ours, theirs) if self.numbered and theirs else None
        if match in (*_ONE_INVOICE, Match.TRANSPOSED):
            return f"{doubt}It has the same payee and amount, and {_numbers(self.plan, other)}."
        if self.timing and self.timing.regular and not doubt:
            period = counted(round(self.timing.period / schedule.DAY), "day")
            return f"This comes about every {period}, and there is one for this period already."
        if names := _telling_apart(self.plan, other):
            return (
                f"{doubt}It has the same payee and amount, but differs in {names}. "
                "Approve this one only if it is a separate request."
            )
        if doubt:
            return f"{doubt}If so, approving this one does it twice."
        if other.status == Status.APPLIED:
            return "Approve this one only if a second is meant."
        return "If both are applied, it is done twice."


def _under_another_amount(plan: Record, of_payee: Sequence[Record]) -> Iterator[PlanWarning]:
    def repeats(other: Record) -> bool:
        match = references.compare(plan.reference, other.reference)
        if match not in _ONE_INVOICE:
            return False
        low, high = sorted((plan.amount_minor or 0, other.amount_minor or 0))
        if plan.currency == other.currency and high <= low * RELATED_FACTOR:
            return _apart(plan, other) < NUMBERS_LAST or match is Match.SAME
        return match is Match.SAME and _apart(plan, other) < NUMBERS_LAST

    others = (each for each in of_payee if each.live and each.likeness != plan.likeness)
    if found := [each for each in others if each.reference and not each.undone and repeats(each)]:
        detail = (
            f"Another plan for this payee has {_numbers(plan, found[0])}, for {found[0].money}."
        )
        title = "The same invoice, another amount"
        yield PlanWarning("same_reference", title, detail, other=found[0], basis=found)


def _under_another_payee(plan: Record, history: History) -> Iterator[PlanWarning]:
    is_a_tariff = _is_round(plan) or bool(history.alike)
    unlikely_by_chance = references.parse(plan.reference).distinctive and not is_a_tariff
    found = [
        each
        for each in history.same_amount
        if each.live and each.reference and each.likeness != plan.likeness
        if (match := references.compare(plan.reference, each.reference)) in _ONE_INVOICE
        if payees.may_be_one(plan, each) or (unlikely_by_chance and match is Match.SAME)
    ]
    if found:
        name = found[0].payee_name
        detail = f"A plan for {name} has the same amount, and {_numbers(plan, found[0])}."
        title = "The same invoice, another payee"
        yield PlanWarning("same_reference_elsewhere", title, detail, other=found[0], basis=found)


def _numbers(plan: Record, other: Record) -> str:
    if plan.reference == other.reference:
        return f'the same number, "{plan.reference}"'
    return f'the number "{other.reference}" where this has "{plan.reference}"'


def _telling_apart(plan: Record, other: Record) -> str:
    """Name the arguments in which a look-alike differs, other than by spelling payee or amount."""
    if other.document is None:
        return ""
    differing = differences.between(_particulars(other), _particulars(plan))
    return get_text_list([each.name for each in differing], "and")


def _particulars(plan: Record) -> dict[str, object]:
    if (action := plan.definition) is None:
        return dict(plan.arguments)
    alike = (action.payee, *(action.money or ()))
    arguments = traits.of(action).with_defaults(plan.arguments)
    return {name: value for name, value in arguments.items() if name not in alike}


def _label(plan: Record) -> tuple[str, ...]:
    """Pick out what tells one bill of a series from the next: numbers and months."""
    if not plan.amount_minor:
        return ()
    text = f"{list(_particulars(plan).values())}"
    months = references.months_in(text.title()) | references.months_in(plan.note)
    return (*re.findall(r"\d+", text), *sorted(months))


def _is_round(plan: Record) -> bool:
    if not (plan.amount_minor and plan.currency):
        return False
    ten: int = 10 * 10 ** decimals_of(plan.currency)
    return plan.amount_minor % ten == 0


def _apart(plan: Record, other: Record) -> timedelta:
    return abs(plan.created_at - other.created_at)
