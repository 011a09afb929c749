"""Keep findings up to date with a run: open the new ones once, and close those that have gone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from approvals.event_types import GatewayEvent
from approvals.lifecycle import disputes
from approvals.models import Finding, Run, Sighting
from approvals.models.reconciliation import Source, day_of
from approvals.reconciliation import leases, storing
from approvals.reconciliation.tables import ROWS_PER_COMMIT
from effects import canonical, events, sql


@dataclass
class Difference:
    """What a run has seen. `finding` is not saved, and may be one that is known already."""

    finding: Finding
    record_name: str | None
    run: Run

    @cached_property
    def identity(self) -> str:
        """If the record's day, money or business key changes, it is another finding."""
        each = self.finding
        day = day_of(each.at).isoformat() if each.at and self.record_name else None
        if not each.at and self.run.source == Source.STATEMENT:
            day = str(self.run.period)  # The same row in next month's statement is another write.
        how = each.detail if each.kind == Finding.Kind.DIFFERENT else None
        return self._digest(self.record_name, day, how if each.plan_id else each.business_key)

    @cached_property
    def likeness(self) -> str:
        each = self.finding
        return self._digest(each.plan_id or each.business_key or each.record_key or each.record_id)

    def _digest(self, *more: object) -> str:
        each = self.finding
        parts = [each.action, each.kind, each.plan_id, each.amount_minor, each.currency, *more]
        return canonical.digest(canonical.encode_trusted(parts))


def record(run: Run, differences: Sequence[Difference], now: datetime) -> None:
    """Note that the run saw these, in a commit that it holds."""
    stored = sql.load(Sighting, "identity", [each.identity for each in differences])
    known = {each.identity: each for each in stored if each.source == run.source}
    Sighting.objects.filter(id__in=[each.pk for each in known.values()]).update(run=run, gone=False)
    seen = sql.load(Finding, "id", list({each.finding_id for each in known.values()}))

    unknown = [each for each in differences if each.identity not in known]
    twins, new = _from_the_other_source(run, unknown), []
    for each in unknown:
        if twins[each.likeness]:
            each.finding = twins[each.likeness].pop()
            seen.append(each.finding)
        else:
            each.finding.run, each.finding.opened_at = run, now
            each.finding.likeness = each.likeness
            new.append(each.finding)
    Finding.objects.bulk_create(new)
    Sighting.objects.bulk_create(
        Sighting(
            finding_id=each.finding.pk,
            source=run.source,
            identity=each.identity,
            record_name=each.record_name,
            run=run,
        )
        for each in unknown
    )

    back = [each for each in seen if _is_back(each, run)]
    Finding.objects.filter(id__in=[each.pk for each in back]).update(
        status=Finding.Status.OPEN,
        run=run,
        opened_at=now,
        closed_at=None,
        closed_by=None,
        counterpart=None,
    )
    events.append_all([_opened(each, run, now) for each in [*new, *back]])
    disputes.review_plans_with((each.business_key for each in [*new, *back]), now)


def close_gone(run: Run) -> Iterator[None]:
    """Close what a complete run would have seen and did not. Yield after each commit."""
    # With the action in the query, SQLite would sort all its findings for each batch.
    unseen = Sighting.objects.filter(source=run.source, gone=False).exclude(run=run)
    unseen = unseen.select_related("finding", "run").order_by("id")
    batch = list(unseen[:ROWS_PER_COMMIT])
    while batch:
        own = [each for each in batch if each.finding.action == run.period.action]
        missing = {each.finding.plan_id or "" for each in own if not each.record_name}
        # Only a record of the period's own days has been compared with its operation.
        rows = storing.having("plan_id", missing, [run.pk])
        turned_up = {row.plan_id for row in rows if row.day and row.day in run.period}
        gone = [
            each
            for each in own
            if _was_looked_for(each, run)
            or (not each.record_name and each.finding.plan_id in turned_up)
        ]
        with leases.commit(run, "close_findings") as now:
            _close(gone, run, now)
        yield
        batch = list(unseen.filter(id__gt=batch[-1].pk)[:ROWS_PER_COMMIT])


def _is_back(finding: Finding, run: Run) -> bool:
    """Whether a closed finding that the run has seen opens again."""
    if finding.status == Finding.Status.MATCHED and finding.kind == Finding.Kind.ONLY_IN_LEDGER:
        record, accepted_at = finding.counterpart, finding.closed_at
        assert record and record.at and accepted_at and run.started_at
        # The record that a person accepted should have been among the run's, and was not.
        return accepted_at <= run.started_at and day_of(record.at) in run.period
    return finding.status == Finding.Status.GONE


def _was_looked_for(sighting: Sighting, run: Run) -> bool:
    finding, period = sighting.finding, run.period
    if sighting.run_id > run.pk:  # This run's statement is older than the one that showed it.
        return False
    days = [day_of(finding.at)] if finding.at else [finding.first_day, finding.last_day]
    return sighting.run.period_id == period.pk or all(day in period for day in days)


def _close(sightings: Sequence[Sighting], run: Run, now: datetime) -> None:
    Sighting.objects.filter(id__in=[each.pk for each in sightings]).update(gone=True)
    ids = {each.finding_id for each in sightings}
    ids -= {
        each.finding_id for each in sql.load(Sighting, "finding_id", list(ids)) if not each.gone
    }
    gone = [each for each in sql.load(Finding, "id", list(ids)) if each.open]
    ids = {each.pk for each in gone}
    Finding.objects.filter(counterpart__in=ids, status=Finding.Status.OPEN).update(counterpart=None)
    Finding.objects.filter(id__in=ids).update(
        status=Finding.Status.GONE, closed_at=now, counterpart=None
    )
    event = GatewayEvent.FINDING_GONE
    events.append_all(
        [events.Draft(each.stream, event, now, None, {"run": run.pk}) for each in gone]
    )


def _from_the_other_source(
    run: Run, differences: Sequence[Difference]
) -> defaultdict[str, list[Finding]]:
    """Find, by likeness, the period's findings that this kind of source has not shown yet."""
    alike = sql.load(Finding, "likeness", list({each.likeness for each in differences}))
    sightings = sql.load(Sighting, "finding_id", [each.pk for each in alike])
    shown = {each.finding_id for each in sightings if each.source == run.source}
    found, period = defaultdict(list), run.period
    for each in alike:
        overlaps = each.first_day <= period.last_day and period.first_day <= each.last_day
        # A match that was accepted in one source says nothing of the other's records.
        if overlaps and each.pk not in shown and each.status != Finding.Status.MATCHED:
            found[each.likeness].append(each)
    return found


def _opened(finding: Finding, run: Run, now: datetime) -> events.Draft:
    data = {
        "run": run.pk,
        "action": finding.action,
        "kind": finding.kind,
        "detail": finding.detail,
        "first_day": finding.first_day.isoformat(),
        "last_day": finding.last_day.isoformat(),
        "operation": finding.plan_id,
        "record": finding.record_id,
        "amount_minor": finding.amount_minor,
        "currency": finding.currency,
    }
    return events.Draft(finding.stream, GatewayEvent.FINDING_OPENED, now, None, data)
