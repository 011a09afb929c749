"""Carry out a run that this process has claimed, step by step."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress

from django.db import Error

from approvals import actions
from approvals.actions import Action
from approvals.authority import business_keys
from approvals.models import Run, RunRecord
from approvals.models.reconciliation import Source
from approvals.reconciliation import (
    comparing,
    findings,
    leases,
    listing,
    matching,
    storing,
    suggestions,
)
from approvals.reconciliation.evidence import LateEvidence
from approvals.reconciliation.tables import ROWS_PER_COMMIT
from approvals.records import ListingFailed, Record
from effects import interface, redaction, sql
from effects.errors import InvalidInput, Refused

# A slow listing's records are stored this often, which shows progress and renews the lease.
STORE_SECONDS = 2

OnProgress = Callable[[Run], object]


def carry_out(run: Run, on_progress: OnProgress = lambda run: None) -> None:
    with ending_on_error(run):
        for _ in _steps(run, actions.named(run.period.action)):
            on_progress(run)


@contextmanager
def ending_on_error(run: Run) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        why = redaction.describe(error) if isinstance(error, Exception) else "It was interrupted."
        with suppress(Error, Refused):  # Then it is ended when its lease runs out, or has been.
            run.refresh_from_db()
            leases.end(run, f"The run did not finish. {why}")
        raise


def store(run: Run, records: Sequence[Record]) -> None:
    rows = storing.rows_for(run, records)
    with leases.commit(run, "store_records"):
        sql.insert(RunRecord, rows)
        run.done = run.record_count = run.record_count + len(rows)


def _steps(run: Run, action: Action) -> Iterator[None]:
    problem = (yield from _list(run, action)) if run.source == Source.LISTING else ""
    run.digest = storing.digest_of(run)
    business_keys.remember(action)
    yield from matching.match(run, action)
    comparison = comparing.Comparison(run, action, has_every_record=not problem)
    yield from comparison.judge_records()
    if not problem:
        yield from comparison.find_missing()
        yield from findings.close_gone(run)
        yield from suggestions.suggest(run)
    leases.end(run, problem)


def _list(run: Run, action: Action) -> Generator[None, None, str]:
    """Store what the destination lists in and around the period. Return why that is not all."""
    period, margin, evidence = run.period, comparing.margin(), LateEvidence(run, action)
    records = listing.listed(action, period.starts_at - margin, period.ends_at + margin)
    while True:
        with interface.connection_released():
            batch, problem = _next_batch(records)
        try:
            store(run, batch)
        except InvalidInput as error:
            return f"A record cannot be stored: {error}"
        evidence.weigh(batch)
        yield
        if problem or not batch:
            return problem


def _next_batch(records: Iterator[Record]) -> tuple[list[Record], str]:
    batch, deadline = [], time.monotonic() + STORE_SECONDS
    try:
        for record in records:
            batch.append(record)
            if len(batch) == ROWS_PER_COMMIT or time.monotonic() > deadline:
                break
    except ListingFailed as error:
        return batch, str(error) or "The listing failed."
    return batch, ""
