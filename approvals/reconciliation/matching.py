"""Decide which operation each of a run's records belongs to. Nothing is matched by likeness."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any

from approvals import traits
from approvals.actions import Action
from approvals.models import Finding, Plan, Run, RunRecord, Sighting
from approvals.models.reconciliation import day_of
from approvals.reconciliation import leases, ledger, storing, values
from approvals.statuses import ADMITTED, Status
from effects import sql

_OWN_KEY = re.compile(r"cf-[0-9a-f]{40}")
_IDENTIFIERS = ("contract_name", "contract_version", "provider_key", "provider_operation_id")


class By(StrEnum):
    """What matched a record, the surest first."""

    KEY = "key"
    REFERENCE = "reference"
    PERSON = "person"
    BUSINESS_KEY = "business_key"
    OTHER_ACTION = "other_action"  # It is left to that action's runs.


def match(run: Run, action: Action) -> Iterator[None]:
    """Match the run's records, and yield after each commit.

    A key may be listed in a form that leads back to no operation, and a record may be dated far
    from its own. So every operation of the action is looked for among the records.
    """
    own = ledger.operations().filter(contract_name=action.name)
    run.step, run.done, run.total = Run.Step.MATCHING, 0, own.count() + run.record_count
    for batch in ledger.walk(own, *_IDENTIFIERS):
        _save(run, _by_identifiers(run, batch), len(batch))
        yield
    left_over = 0
    for rows in storing.batches(run):
        matched = _by_acceptance(run, action, [row for row in rows if not row.plan_id])
        matched += _by_business_key(run, action, [row for row in rows if not row.plan_id])
        left_over += sum(not row.plan_id for row in rows)
        _save(run, matched, len(rows))
        yield
    if left_over:
        others = ledger.operations().exclude(contract_name=action.name)
        run.total += others.count()
        for batch in ledger.walk(others, *_IDENTIFIERS):
            _save(run, _of_other_actions(run, action, batch), len(batch))
            yield


def has_a_key_like_ours(row: RunRecord) -> bool:
    return bool(_OWN_KEY.fullmatch(row.key or ""))


def name_in_sightings(row: RunRecord) -> str:
    return f"{row.name} {row.repeat}"


def _identified(run: Run, operations: Sequence[Any]) -> Iterator[tuple[RunRecord, str, By]]:
    """Yield the records with these operations' references, and then those with their keys."""
    by_key: dict[str, str] = {}
    by_name: dict[str, str] = {}
    for operation_id, name, version, provider_key, reference in operations:
        by_key |= dict.fromkeys(ledger.keys_as_listed(name, version, provider_key), operation_id)
        if reference:
            by_name[storing.name_of(reference)] = operation_id
    for row in storing.having("name", by_name, [run.pk]):
        yield row, by_name[row.name], By.REFERENCE
    for row in storing.having("key", by_key, [run.pk]):
        yield row, by_key[row.key or ""], By.KEY


def _by_identifiers(run: Run, operations: Sequence[Any]) -> Iterable[RunRecord]:
    return {
        row.pk: _matched(row, operation_id, by)
        for row, operation_id, by in _identified(run, operations)
        if by is By.KEY or not row.plan_id
    }.values()


def _of_other_actions(run: Run, action: Action, operations: Sequence[Any]) -> Iterable[RunRecord]:
    """Set aside what other actions wrote, since two may share a list."""
    found = [each for each in _identified(run, operations) if not each[0].matched_by]
    plans = {plan.id: plan for plan in sql.load(Plan, "id", [each[1] for each in found])}
    return {
        row.pk: _matched(row, None, By.OTHER_ACTION)
        for row, operation_id, by in found
        if by is By.KEY or _is_the_same_write(action, row, plans[operation_id])
    }.values()


def _is_the_same_write(action: Action, row: RunRecord, plan: Plan) -> bool:
    """A reference such as 17 may be that of anything, so the host and the money must agree too."""
    destination = traits.of(action).destination
    if not destination or destination != traits.of(plan.definition).destination:
        return False
    money = (plan.amount_minor, plan.currency)
    return plan.amount_minor is not None and money == (row.amount_minor, row.currency)


def _by_acceptance(run: Run, action: Action, rows: Sequence[RunRecord]) -> list[RunRecord]:
    named = {name_in_sightings(row): row for row in rows}
    accepted = Sighting.objects.filter(
        record_name__in=named,
        source=run.source,
        finding__action=action.name,
        finding__status=Finding.Status.MATCHED,
    )
    pairs = accepted.values_list("record_name", "finding__at", "finding__counterpart__plan")
    # A bank may use a reference again in a later statement.
    return [
        _matched(named[name], plan, By.PERSON)
        for name, at, plan in pairs
        if name and at and named[name].day == day_of(at)
    ]


def _by_business_key(run: Run, action: Action, rows: Sequence[RunRecord]) -> list[RunRecord]:
    keyed = [(row, key) for row in rows if (key := values.business_key(action, row))]
    found = sql.query_in(
        "SELECT kept.digest, plan.status, plan.created_at, plan.id "
        "FROM approvals_keyvalue AS kept CROSS JOIN approvals_plan AS plan "
        "WHERE plan.id = kept.plan_id AND kept.digest IN ({keys})",
        list({key for _, key in keyed}),
    )
    # Of the operations that have had a key, the one that holds it counts, or else the latest.
    ranked = sorted(found, key=lambda each: (each[1] != Status.NOT_APPLIED, each[2], each[3]))
    holders = {key: (status, plan_id) for key, status, _, plan_id in ranked if status in ADMITTED}
    matched = []
    for row, key in keyed:
        status, plan_id = holders.get(key, (None, None))
        if plan_id and (not has_a_key_like_ours(row) or _has_its_record(run, plan_id, status)):
            matched.append(_matched(row, plan_id, By.BUSINESS_KEY))
    return matched


def _has_its_record(run: Run, plan_id: str, status: str | None) -> bool:
    """A record with another operation's key may repeat this one's, but never stands in for it."""
    rows = storing.having("plan_id", [plan_id], [run.pk])
    return status != Status.NOT_APPLIED and any(row.matched_by != By.BUSINESS_KEY for row in rows)


def _matched(row: RunRecord, plan_id: str | None, by: By) -> RunRecord:
    row.plan_id, row.matched_by = plan_id, by.value
    return row


def _save(run: Run, rows: Iterable[RunRecord], looked_at: int) -> None:
    run.done += looked_at
    with leases.commit(run, "match_records"):
        sql.update(RunRecord, ("plan_id", "matched_by"), ("id",), [(r, [r.pk]) for r in rows])
