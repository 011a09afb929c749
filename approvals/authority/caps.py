"""Reserve a plan's amount, and total the reservations under each cap.

A cap counts all that may have been spent. A plan is judged against earlier reservations only.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import BigIntegerField, F, QuerySet, Sum, Value

from approvals.models import Plan, Reservation
from approvals.policy.rules import Cap, Per, Policy, plain_spelling
from effects import sql
from effects.money import format_money

# SQLite cannot sum past 64 bits, so the halves of each amount are summed apart.
_HALF = 2**32


@dataclass(frozen=True)
class Use:
    cap: Cap
    used_minor: int  # By earlier plans.
    amount_minor: int
    counts_hidden: bool = False  # Whether the total would reveal a private plan to its reader.

    @property
    def total_minor(self) -> int:
        return self.used_minor + self.amount_minor

    @property
    def exceeded(self) -> bool:
        return self.total_minor > self.cap.total_minor

    @property
    def excess(self) -> str:
        """The sentence that explains an exceeded cap."""
        total = format_money(self.cap.total_minor, self.cap.currency)
        return f'It would exceed the cap "{self.cap.name}" of {total}.'


def lock_names(policy: Policy, plan: Plan) -> list[str]:
    return [f"cap:{cap.name}:{_scope(cap, plan)}" for cap in _covering(policy, plan)]


def exceeded(policy: Policy, plans: Sequence[Plan], now: datetime) -> dict[str, list[Use]]:
    """Find the caps that each plan would exceed, by the plan's ID.

    One sum for each cap clears the plans that are well within it. The rest are worked out exactly.
    """
    covered = [(cap, [plan for plan in plans if _covers(cap, plan)]) for cap in policy.caps]
    stored = {plan.id for _, among in covered for plan in among if not plan._state.adding}
    reserved = {each.plan_id: each.at for each in sql.load(Reservation, "plan_id", list(stored))}
    close = {}
    for cap, among in covered:
        if among:
            totals = _totals(cap, among, min(reserved.get(plan.id, now) for plan in among))
            for plan in among:
                own = 0 if plan.id in reserved else plan.amount_minor or 0
                if totals.get(_scope_value(cap, plan), 0) + own > cap.total_minor:
                    close[plan.id] = plan
    return {key: [use for use in uses(policy, p, now) if use.exceeded] for key, p in close.items()}


def uses(
    policy: Policy, plan: Plan, now: datetime, hidden: QuerySet[Plan] | None = None
) -> list[Use]:
    """Work out how much of each cap would be used with this plan."""
    if not (covering := _covering(policy, plan)):
        return []
    own = sql.find(Reservation, "plan_id", plan.id)
    found = []
    for cap in covering:
        earlier = within(cap, own.at if own else now).filter(**_scope(cap, plan))
        if own:
            earlier = earlier.filter(id__lt=own.id)
        counts_hidden = hidden is not None and earlier.filter(plan__in=hidden).exists()
        found.append(Use(cap, total(earlier), plan.amount_minor or 0, counts_hidden))
    return found


def within(cap: Cap, end: datetime) -> QuerySet[Reservation]:
    """List the reservations in the cap's window, for all agents, subjects and payees."""
    start = end - timedelta(seconds=cap.window_seconds)
    reservations = Reservation.objects.filter(currency=cap.currency, at__gt=start)
    return reservations.filter(action__in=cap.actions) if cap.actions else reservations


def total(priced: QuerySet[Reservation] | QuerySet[Plan]) -> int:
    """Sum `amount_minor` exactly, however large the total."""
    half = Value(_HALF, output_field=BigIntegerField())
    amount = F("amount_minor")
    sums = priced.aggregate(high=Sum(amount / half), low=Sum(amount.bitand(_HALF - 1)))
    return int(sums["high"] or 0) * _HALF + int(sums["low"] or 0)


def reserve(plan: Plan, now: datetime) -> None:
    """Reserve the plan's amount even if no cap covers it, so that a later cap counts it."""
    if plan.amount_minor and plan.currency:
        reservation = Reservation(
            plan_id=plan.id,
            action=plan.action,
            agent_name=plan.agent_id,
            subject_key=str(plan.subject_id),
            payee=_payee(plan),
            currency=plan.currency,
            amount_minor=plan.amount_minor,
            at=now,
        )
        sql.insert(Reservation, [reservation])


def release(plan: Plan) -> None:
    Reservation.objects.filter(plan_id=plan.id).delete()


def _covering(policy: Policy, plan: Plan) -> list[Cap]:
    return [cap for cap in policy.caps if _covers(cap, plan)]


def _covers(cap: Cap, plan: Plan) -> bool:
    return cap.covers(plan.action, plan.currency)


def _totals(cap: Cap, plans: Sequence[Plan], end: datetime) -> dict[str | None, int]:
    """Total the reservations in each of the plans' scopes, from a window before `end` onwards."""
    column = next(iter(_scope(cap, plans[0])), "currency")
    values = {_scope_value(cap, plan) for plan in plans}
    actions = f" AND action IN ({', '.join(['%s'] * len(cap.actions))})" if cap.actions else ""
    start = sql.moment(end - timedelta(seconds=cap.window_seconds))
    rows = sql.query_in(
        f"SELECT {column}, SUM(amount_minor / {_HALF}), SUM(amount_minor & {_HALF - 1}) "
        f"FROM approvals_reservation WHERE currency = %s AND at > %s{actions} "
        f"AND ({column} IN ({{keys}}){f' OR {column} IS NULL' if None in values else ''}) "
        f"GROUP BY {column}",
        list(values),
        [cap.currency, start, *cap.actions],
    )
    return {value: int(high) * _HALF + int(low) for value, high, low in rows}


def _scope_value(cap: Cap, plan: Plan) -> str | None:
    return next(iter(_scope(cap, plan).values()), cap.currency)


def _scope(cap: Cap, plan: Plan) -> dict[str, str | None]:
    scopes: dict[Per, dict[str, str | None]] = {
        Per.AGENT: {"agent_name": plan.agent_id},
        Per.SUBJECT: {"subject_key": str(plan.subject_id)},
        Per.PAYEE: {"payee": _payee(plan)},
        Per.ALL: {},
    }
    return scopes[cap.per]


def _payee(plan: Plan) -> str | None:
    """A provider may take `sup-42` for `SUP-42`, so a cap must not count them apart."""
    return plan.payee and plain_spelling(plan.payee)
