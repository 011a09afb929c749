"""Pair a record that has no operation with an operation that has no record, for a person to judge.

They have the same amount and currency, are a few days apart at most, and name no different payees.
"""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import QuerySet

from approvals.models import Finding, Run
from approvals.policy.rules import plain_spelling
from approvals.reconciliation import comparing, leases
from effects import sql

# Each takes a query or two, and the commit should stay short.
FINDINGS_PER_COMMIT = 25
# Of many payments with one amount, only so many are compared with a record.
MAX_CANDIDATES = 200


def suggest(run: Run) -> Iterator[None]:
    """Yield after each commit."""
    unpaired = Finding.objects.filter(status=Finding.Status.OPEN, counterpart=None)
    records = unpaired.filter(kind=Finding.Kind.ONLY_AT_DESTINATION, sightings__run=run)
    records = records.exclude(at=None).exclude(amount_minor=None).order_by("id")
    # One that was sent just before the period is another run's finding.
    operations = unpaired.filter(
        action=run.period.action, kind=Finding.Kind.ONLY_IN_LEDGER, sightings__source=run.source
    )
    after, left = 0, operations.count()
    while ids := list(
        records.filter(id__gt=after).values_list("id", flat=True)[:FINDINGS_PER_COMMIT]
    ):
        if not left:
            return
        with leases.commit(run, "suggest_matches"):
            for finding in sql.load(Finding, "id", ids):
                if finding.open and (other := _likeliest(finding, operations)):
                    Finding.objects.filter(id=finding.pk).update(counterpart=other)
                    Finding.objects.filter(id=other).update(counterpart=finding)
                    left -= 1
        yield
        after = ids[-1]


def _likeliest(finding: Finding, operations: QuerySet[Finding]) -> int | None:
    assert finding.at is not None
    at, margin = finding.at, comparing.margin() + timedelta(days=1)  # A statement gives no hour.
    near = operations.filter(
        amount_minor=finding.amount_minor,
        currency=finding.currency,
        at__range=(at - margin, at + margin),
    )
    ranked = [
        (abs(sent_at - at), key)
        for key, sent_at, payee in near.values_list("id", "at", "payee")[:MAX_CANDIDATES]
        if sent_at and _may_be_one_payee(finding.payee, payee)
    ]
    return min(ranked)[1] if ranked else None


def _may_be_one_payee(first: str | None, second: str | None) -> bool:
    """A bank cuts a name short, or adds to it."""
    shorter, longer = sorted((plain_spelling(each or "") for each in (first, second)), key=len)
    return shorter in longer
