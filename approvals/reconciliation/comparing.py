"""Judge a run's matched records, and look for the operations that have none."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from datetime import date, timedelta
from functools import cached_property

from django.db.models import Max

from approvals import conf
from approvals.actions import Action
from approvals.models import Finding, Run, RunRecord
from approvals.models.reconciliation import Source, Total
from approvals.reconciliation import findings, leases, ledger, matching, storing, values
from approvals.reconciliation.findings import Difference
from approvals.reconciliation.ledger import Entry
from approvals.reconciliation.matching import By
from approvals.statuses import IN_DOUBT, Status

Kind = Finding.Kind
_SUREST_FIRST = list(By)
_APPLIED = "The ledger has it as applied"
_CORRECTED = "It was corrected to applied"
_UNEXPLAINED = "No operation has its key, its reference or its business key."
_FORGOTTEN = (
    "It has a key of the kind that Counterfoil sends, but no operation has that key. A restore may "
    "have lost the operation, or another installation may have sent it."
)
_NO_KEY = "No listed record has a key. If they should, check `key` in the action's `records`."
_IN_DOUBT = (
    "The ledger does not know whether it was applied. This record suggests that it was, but does "
    "not prove it. Settle it at the operator's desk, then run the period again."
)


def margin() -> timedelta:
    """How far from its operation a record may be dated."""
    return timedelta(days=min(conf.settings.RECONCILE_MARGIN_DAYS, 366))


class Comparison:
    """Each of its two steps yields after each commit."""

    def __init__(self, run: Run, action: Action, *, has_every_record: bool) -> None:
        self.run, self.action, self.period = run, action, run.period
        self.has_every_record, self.is_listing = has_every_record, run.source == Source.LISTING
        self.margin = margin()
        others = Run.objects.filter(
            period__action=action.name, source=run.source, status=Run.Status.COMPLETE
        ).exclude(period=self.period)
        latest = others.values("period").annotate(latest=Max("id")).values("latest")
        self.other_runs = list(Run.objects.filter(id__in=latest).select_related("period"))
        self.run_ids = {each.pk for each in (run, *self.other_runs)}
        self.sums: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def judge_records(self) -> Iterator[None]:
        run = self.run
        run.step, run.done, run.total = Run.Step.COMPARING, 0, run.record_count
        for rows in storing.batches(run):
            entries = ledger.entries({row.plan_id for row in rows if row.plan_id})
            records, found = self._records_of(entries), []
            for row in rows:
                entry = entries.get(row.plan_id or "")
                if not self._concerns_period(row, entry):
                    continue
                if self._in_period(row) and row.is_effect:
                    self._add("destination", row.amount_minor, row.currency)
                found.append(self._judge(row, entry, records[row.plan_id]))
            self._save(found, len(rows))
            yield

    def find_missing(self) -> Iterator[None]:
        run, period = self.run, self.period
        candidates = ledger.operations().filter(
            contract_name=self.action.name, updated_at__gte=period.starts_at
        )
        run.step, run.done, run.total = Run.Step.SEARCHING, 0, candidates.count()
        for batch in ledger.walk(candidates):
            entries = ledger.entries(plan_id for (plan_id,) in batch)
            entries = {key: entry for key, entry in entries.items() if entry.day in period}
            records = self._records_of(entries)
            found = [self._look_for(entry, records[key]) for key, entry in entries.items()]
            # Another period's run takes a second write for the first, if it has not seen that.
            found += [
                self._judge(row, entry, records[key])
                for key, entry in entries.items()
                for row in records[key][1:]
                if row.run_id != run.pk
            ]
            self._save(found, len(batch))
            yield
        run.sums = [asdict(Total(code, **sums)) for code, sums in sorted(self.sums.items())]

    def _judge(
        self, row: RunRecord, entry: Entry | None, records: Sequence[RunRecord]
    ) -> Difference | None:
        if entry is None:
            detail = _FORGOTTEN if matching.has_a_key_like_ours(row) else _UNEXPLAINED
            return self._found(Kind.ONLY_AT_DESTINATION, detail, row) if row.is_effect else None
        plan, own = entry.plan, records[0]
        if not row.is_effect:
            claim = self._claim_of_effect(entry, records)
            is_denied = claim and row == own and self.has_every_record
            detail = f"{claim}, and the destination lists it as not applied."
            return self._found(Kind.DIFFERENT, detail, row, entry) if is_denied else None
        if not own.is_effect:
            detail = f"It has the business key of {plan.id}, whose own record is {own.record_id}."
            return self._found(Kind.ONLY_AT_DESTINATION, detail, row)
        if row != own and _takes_back(row):
            amount = values.money(-(row.amount_minor or 0), row.currency)
            detail = f"It takes back {amount} of the record {own.record_id}."
            return self._found(Kind.DIFFERENT, detail, row, entry)
        if row != own:
            detail = f"The operation already has the record {own.record_id}."
            return self._found(Kind.DUPLICATED, detail, row, entry)
        if plan.status == Status.NOT_APPLIED:
            detail = "The ledger has it as not applied, but the destination holds this record."
            return self._found(Kind.APPLIED_AFTER_ALL, detail, row, entry)
        if self._is_out_of_reach(row, entry):
            detail = (
                f"Only its business key is that of the operation, which was sent on {entry.day}. "
                "So it is probably a second write."
            )
            return self._found(Kind.DUPLICATED, detail, row, entry)
        differences = values.differences(self.action, row, plan, by_name=self.is_listing)
        if plan.status in IN_DOUBT:
            differences.append(_IN_DOUBT)
        if entry.is_overruled and not any(map(_takes_back, records)):
            differences.append("It was corrected to not applied, but this record stands.")
        if differences:
            return self._found(Kind.DIFFERENT, " ".join(differences), row, entry)
        self.run.matched += 1
        if plan.status == Status.APPLIED and entry.day not in self.period:
            self._add("timing", row.amount_minor, row.currency)
        return None

    def _look_for(self, entry: Entry, records: Sequence[RunRecord]) -> Difference | None:
        plan, own = entry.plan, records[0] if records else None
        if not (plan.final and (own or entry.was_settled_by(self.run.created_at))):
            self.run.unsettled += 1
            return None
        if own is None and plan.status == Status.NOT_APPLIED and entry.is_overruled:
            return self._missing(_CORRECTED, entry)
        is_cancelled = plan.is_an_undone_step and own and not own.is_effect
        if plan.status != Status.APPLIED or is_cancelled:
            return None
        self._add("ledger", plan.amount_minor, plan.currency)
        if own is None:
            return self._missing(_APPLIED, entry)
        if own.is_effect and not self._in_period(own) and not values.money_differs(own, plan):
            self._add("timing", -(plan.amount_minor or 0), plan.currency)
            self.run.matched += own.run_id != self.run.pk
        return None

    def _missing(self, claim: str, entry: Entry) -> Difference:
        detail = f"{claim}, and the {self.run.source} has no record of it."
        if self._lists_no_key:
            detail = f"{detail} {_NO_KEY}"
        return self._found(Kind.ONLY_IN_LEDGER, detail, None, entry)

    @cached_property
    def _lists_no_key(self) -> bool:
        run = self.run
        return (
            self.is_listing and run.record_count > 0 and not run.records.exclude(key=None).exists()
        )

    def _records_of(self, entries: dict[str, Entry]) -> defaultdict[str | None, list[RunRecord]]:
        """List each operation's records, with the one that is most surely its own first.

        What other periods' runs read counts too, for the days that this run did not read.
        """
        found: defaultdict[str | None, list[RunRecord]] = defaultdict(list)
        rows = storing.having("plan_id", entries, self.run_ids)
        for row in sorted(rows, key=lambda row: (row.run_id != self.run.pk, -row.run_id)):
            if row.run_id == self.run.pk or self._adds_to(found[row.plan_id], row):
                found[row.plan_id].append(row)
        for key, entry in entries.items():
            if len(found[key]) > 1:
                found[key].sort(key=lambda row: _rank(row, entry))
        return found

    def _adds_to(self, known: Collection[RunRecord], row: RunRecord) -> bool:
        if row.day is None or not row.is_effect or self._was_read(row.day):
            return False
        if any(each.pk > row.run_id and row.day in each.period for each in self.other_runs):
            return False
        if self.is_listing and any(each.name == row.name for each in known):
            return False  # Its date has moved.
        return all(each.day != row.day for each in known)

    def _was_read(self, day: date) -> bool:
        return self._is_near(day) if self.is_listing else day in self.period

    def _is_near(self, day: date) -> bool:
        return self.period.first_day - self.margin <= day <= self.period.last_day + self.margin

    def _in_period(self, row: RunRecord) -> bool:
        return row.day is None or row.day in self.period

    def _concerns_period(self, row: RunRecord, entry: Entry | None) -> bool:
        if row.matched_by == By.OTHER_ACTION:
            return False
        if entry and row.day is None and self.is_listing:  # It may be of the days around it.
            return entry.day in self.period or not self._is_near(entry.day)
        return self._in_period(row) or bool(entry and entry.day in self.period)

    def _claim_of_effect(self, entry: Entry, records: Sequence[RunRecord]) -> str | None:
        """Say why it should have been standing when the records were asked for, if it should."""
        if entry.plan.is_an_undone_step or not entry.was_settled_by(self.run.created_at):
            return None
        if entry.plan.status == Status.APPLIED:
            return _APPLIED
        is_unfounded = entry.is_overruled and not any(each.is_effect for each in records)
        return _CORRECTED if is_unfounded else None

    def _is_out_of_reach(self, row: RunRecord, entry: Entry) -> bool:
        """Whether the operation's own record would be among others than those compared here."""
        if row.day is None:
            may_be_its_own = self.is_listing or entry.day in self.period
        else:
            may_be_its_own = self._is_near(entry.day)
        if may_be_its_own or row.matched_by != By.BUSINESS_KEY:
            return False
        return not entry.plan.findings.filter(kind=Kind.ONLY_IN_LEDGER).exists()

    def _found(
        self, kind: Finding.Kind, detail: str, row: RunRecord | None, entry: Entry | None = None
    ) -> Difference:
        days = [row.day] if row and row.day else []
        # However late it is dated, the operation's period has no other record to show for it.
        is_its_own = row and row.day and kind is Kind.DIFFERENT and not _takes_back(row)
        is_close = entry and days and abs(entry.day - days[0]) <= self.margin
        if entry and (entry.day in self.period or is_close or is_its_own):
            days.append(entry.day)
        days = days or [self.period.first_day, self.period.last_day]
        finding = Finding(
            action=self.action.name,
            kind=kind.value,
            detail=detail,
            first_day=min(days),
            last_day=max(days),
            plan=entry.plan if entry else None,
        )
        if entry:
            plan = entry.plan
            finding.at, finding.payee = entry.sent_at, plan.payee
            finding.amount_minor, finding.currency = plan.amount_minor, plan.currency
            finding.business_key = values.business_key_of_plan(self.action, plan)
        if row:
            finding.at, finding.payee = row.at, values.payee(self.action, row)
            finding.amount_minor, finding.currency = row.amount_minor, row.currency
            # An applied plan holds its own business key, but its record may have another.
            is_held = self.is_listing and entry and entry.plan.status == Status.APPLIED
            if is_held or not finding.business_key:
                finding.business_key = values.business_key(self.action, row) or finding.business_key
            finding.record_id, finding.record_key = row.record_id, row.key
            finding.record_arguments = json.loads(row.arguments)
        return Difference(finding, matching.name_in_sightings(row) if row else None, self.run)

    def _add(self, side: str, amount_minor: int | None, currency: str | None) -> None:
        if amount_minor is not None and currency:
            self.sums[currency][side] += amount_minor

    def _save(self, found: Sequence[Difference | None], looked_at: int) -> None:
        self.run.done += looked_at
        with leases.commit(self.run, "record_findings") as now:
            findings.record(self.run, list(filter(None, found)), now)


def _takes_back(row: RunRecord) -> bool:
    return row.is_effect and (row.amount_minor or 0) < 0


def _rank(row: RunRecord, entry: Entry) -> tuple[object, ...]:
    return (
        row.matched_by == By.BUSINESS_KEY,
        not row.is_effect,
        _SUREST_FIRST.index(By(row.matched_by or "")),
        values.money_differs(row, entry.plan),
        abs((row.at or entry.sent_at) - entry.sent_at),
        row.record_id,
        row.repeat,
    )
