"""Read the history of many plans in two queries, each part a bounded walk along an index.

The SQL is written by hand, because the ORM cannot take the latest rows of each of several keys
without reading all of them.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import fields
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db import connection

from approvals.authority import readers
from approvals.models import Plan
from approvals.statuses import LIVE, OPEN, SPENDING, Status
from approvals.web.plan.warnings import references
from approvals.web.plan.warnings.records import PLANS_OF_PAYEE, History, Record, hints_of
from effects import sql

# Each of these counts plans of one status.
DECLINED_OF_PAYEE = 3
LOOK_ALIKES = 24
SEARCHED_OF_PAYEE, SEARCHED_OF_AMOUNT = 120, 60  # For the number of an invoice.
MIN_DIGITS = 3  # A shorter number is somewhere in the bytes of nearly every plan.
MAX_PAYEES = 10_000
# A longer plan is compared by its columns alone, unless it is the last that a person approved.
MAX_CHARACTERS = 16_384

_NAMES = [each.name for each in fields(Record) if each.name != "declared"]
_SHORT_BYTES = f"CASE WHEN length(p.canonical) <= {MAX_CHARACTERS} THEN p.canonical END"
_COMPARED = (*LIVE, Status.DECLINED)


class _Query(NamedTuple):
    text: str
    parameters: Sequence[object] = ()


def records_of(plans: Iterable[Plan]) -> list[Record]:
    return _records([getattr(plan, name) for name in _NAMES] for plan in plans)


def histories(plans: Sequence[Record], reader: User, now: datetime) -> dict[str, History]:
    """Read each plan's history, by its ID, without the plans that are hidden from the reader."""
    paying = [plan for plan in plans if plan.payee is not None]
    payees = {(plan.payee, plan.action) for plan in paying}
    keys = {(plan.business_key,) for plan in plans if plan.business_key}
    numbered = [
        (plan, core)
        for plan in paying
        if plan.amount_minor and (core := references.parse(plan.reference).core)
    ]
    by_payee = {
        (plan.payee, plan.action, f"%{core}%") for plan, core in numbered if len(core) >= MIN_DIGITS
    }
    by_amount = {(plan.amount_minor, plan.action, f"%{core}%") for plan, core in numbered}
    read = _read(
        now,
        _latest(("payee", "action"), payees, LIVE, PLANS_OF_PAYEE),
        _latest(("payee", "action"), payees, [Status.DECLINED], DECLINED_OF_PAYEE),
        _latest(("payee", "action"), by_payee, [Status.APPLIED], SEARCHED_OF_PAYEE, like=True),
        _latest(("amount_minor", "action"), by_amount, LIVE, SEARCHED_OF_AMOUNT, like=True),
        _latest(("likeness",), {(plan.likeness,) for plan in plans}, _COMPARED, LOOK_ALIKES),
        _latest(("business_key",), keys, [Status.DECLINED], 1),
        _latest(("payee", "action"), payees, SPENDING, 1, by_people=True),
    )
    found = _readable(read, reader, now)
    hidden = _grouped({*read} - {*found}, lambda each: each.likeness)
    of_payee = _grouped(found, lambda each: (each.payee, each.action))
    alike = _grouped(found, lambda each: each.likeness)
    of_amount = _grouped(found, lambda each: (each.amount_minor, each.currency, each.action))
    declined = _grouped((each for each in found if not each.live), lambda each: each.business_key)
    directory = _readable(_read(now, _one_plan_of_each_payee(paying)), reader, now)

    def history(plan: Record) -> History:
        own = of_payee[plan.payee, plan.action] if plan.payee is not None else []

        def standing(others: list[Record]) -> list[Record]:
            return [each for each in others if each.bears_on(plan) and not each.undone]

        same_amount = standing(of_amount[plan.amount_minor, plan.currency, plan.action])
        twins = [each for each in alike[plan.likeness] if each.is_twin_of(plan)]
        return History(
            [each for each in own if each.bears_on(plan)],
            [*twins, *standing(alike[plan.likeness])],
            [each for each in same_amount if each.payee != plan.payee and each.amount_minor],
            next(iter(declined[plan.business_key]), None) if plan.business_key else None,
            directory,
            any(each.live for each in standing(hidden[plan.likeness])),
        )

    return {plan.id: history(plan) for plan in plans}


def recent(plan: Record, count: int, reader: User, now: datetime) -> list[Record]:
    """Read the latest other plans of this plan's payee and action, the latest first."""
    latest = _latest(("payee", "action"), [(plan.payee, plan.action)], _COMPARED, count + 1)
    found = _readable(_read(now, latest), reader, now)
    return [each for each in found if each.bears_on(plan)][:count]


def _latest(
    columns: Sequence[str],
    keys: Collection[Sequence[object]],
    statuses: Iterable[Status],
    limit: int,
    *,
    by_people: bool = False,
    like: bool = False,
) -> _Query | None:
    """Select the latest plans for each key and each status. A key has a value for each column.

    With `like`, a key ends in a pattern, and of those plans only the ones that match it are kept.
    """
    if not keys:
        return None
    marks = ", ".join("CAST(%s AS bigint)" if name == "amount_minor" else "%s" for name in columns)
    marks += ", %s" if like else ""
    wanted = (
        f"(VALUES {', '.join([f'({marks})'] * len(keys))}) AS wanted "
        f"CROSS JOIN (VALUES {', '.join(f'({_quoted(each)})' for each in statuses)}) AS state"
    )
    matches = [f"{name} = wanted.column{place}" for place, name in enumerate(columns, 1)]
    # The unary plus keeps SQLite from walking every declined plan in search of one business key.
    plus = "+" if connection.vendor == "sqlite" and "business_key" in columns else ""
    terms = [*matches, f"{plus}status = state.column1", *(["quorum > 0"] if by_people else [])]
    rows = f"FROM approvals_plan WHERE {' AND '.join(terms)} ORDER BY created_at DESC LIMIT {limit}"
    select = _select("p.canonical" if by_people else _SHORT_BYTES)
    kept = f" AND {_SHORT_BYTES} LIKE wanted.column{len(columns) + 1}" if like else ""
    text = f"{select} FROM {wanted} {_joined(rows)}{kept}"
    return _Query(text, [part for key in keys for part in key])


def _one_plan_of_each_payee(plans: Sequence[Record]) -> _Query | None:
    """Select a plan of every payee, or nothing if a person has approved all of these plans' payees.

    It steps from one payee to the next in the index, so it costs the same however many plans
    each has.
    """
    if not plans:
        return None
    payees = {(plan.payee, plan.action) for plan in plans}
    any_is_new = (
        f"EXISTS (SELECT 1 FROM (VALUES {', '.join(['(%s, %s)'] * len(payees))}) AS wanted "
        "WHERE (SELECT id FROM approvals_plan WHERE payee = wanted.column1 AND quorum > 0 AND "
        f"action = wanted.column2 AND status IN ({', '.join(map(_quoted, SPENDING))}) LIMIT 1) "
        "IS NULL)"
    )
    following = "(SELECT payee FROM approvals_plan WHERE payee > {} ORDER BY payee LIMIT 1)"
    latest = ", ".join(
        f"(SELECT id FROM approvals_plan WHERE payee = known.name AND status = {_quoted(status)} "
        "ORDER BY created_at DESC LIMIT 1)"
        for status in (Status.APPLIED, Status.APPROVED, Status.AWAITING_APPROVAL)
    )
    in_facts = any(plan.declared.payee_name or plan.declared.payee_account for plan in plans)
    return _Query(
        f"WITH RECURSIVE known (name, place) AS (SELECT {following.format(_quoted(''))}, 1 "
        f"WHERE {any_is_new} UNION ALL SELECT {following.format('known.name')}, place + 1 "
        f"FROM known WHERE name IS NOT NULL AND place < {MAX_PAYEES}) "
        f"{_select(_SHORT_BYTES if in_facts else 'NULL')} FROM known "
        + _joined(f"FROM approvals_plan WHERE id = COALESCE({latest}) LIMIT 1"),
        [part for key in payees for part in key],
    )


def _joined(rows: str) -> str:
    """Join, as `p`, the plans that a subquery finds for each row on the left. `AND` may follow."""
    if connection.vendor == "sqlite":
        return f"CROSS JOIN approvals_plan AS p WHERE p.rowid IN (SELECT rowid {rows})"
    return f"JOIN LATERAL (SELECT * {rows}) AS p ON true"


def _select(canonical: str) -> str:
    columns = (canonical if name == "canonical" else f'p."{name}"' for name in _NAMES)
    return f"SELECT {', '.join(columns)}"


def _quoted(constant: str) -> str:
    return f"'{constant}'"


def _read(now: datetime, *queries: _Query | None) -> list[Record]:
    """Run the queries as one. Return each plan that has not expired once, the latest first."""
    if not (parts := [each for each in queries if each]):
        return []
    text = " UNION ALL ".join(each.text for each in parts)
    found: dict[str, Record] = {}
    for record in _records(sql.query(text, [value for each in parts for value in each.parameters])):
        if record.id not in found or record.canonical:
            found[record.id] = record
    current = (each for each in found.values() if each.status not in OPEN or each.expires_at > now)
    return sorted(current, key=lambda each: (each.created_at, each.id), reverse=True)


def _readable(records: list[Record], reader: User, now: datetime) -> list[Record]:
    if not readers.may_read(reader, None, now):  # A subject with no role reads only their own.
        own = Plan.objects.filter(subject=reader, id__in=[each.id for each in records])
        hidden = {each.id for each in records} - {*own.values_list("id", flat=True)}
    else:
        hidden = readers.hidden_among([each.id for each in records if each.private], reader, now)
    return [each for each in records if each.id not in hidden]


def _records(rows: Iterable[Sequence[Any]]) -> list[Record]:
    declared, records = cache(hints_of), []
    for row in rows:
        values = dict(zip(_NAMES, row, strict=True))
        for name in ("created_at", "expires_at", "decided_at"):
            values[name] = values[name] and sql.aware(values[name])
        records.append(Record(**values, declared=declared(values["action"], values["version"])))
    return records


def _grouped(
    records: Iterable[Record], key: Callable[[Record], Hashable]
) -> defaultdict[Hashable, list[Record]]:
    groups = defaultdict(list)
    for each in records:
        groups[key(each)].append(each)
    return groups
