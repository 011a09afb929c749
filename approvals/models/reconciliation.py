"""Comparing the ledger with a destination. Only `approvals.reconciliation` writes these tables."""

from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta

from django.db import models
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from approvals.models.plans import Plan

# ruff: noqa: DJ001 - NULL means "none" here.

STREAM_PREFIX = "reconciliation:"


def start_of(day: date) -> datetime:
    """Return a day's first moment in the project's time zone, whoever is looking."""
    return datetime.combine(day, time.min, timezone.get_default_timezone())


def day_of(moment: datetime) -> date:
    return moment.astimezone(timezone.get_default_timezone()).date()


class Source(models.TextChoices):
    LISTING = "listing"
    STATEMENT = "statement"


class Period(models.Model):
    """Some days of one action. Both ends are included, and periods may overlap."""

    action = models.CharField(max_length=64)
    first_day = models.DateField()
    last_day = models.DateField()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="period_once", fields=["action", "first_day", "last_day"])
        ]

    def __str__(self) -> str:
        return f"{self.action}, {self.first_day} to {self.last_day}"

    def __contains__(self, day: date) -> bool:
        return self.first_day <= day <= self.last_day

    def get_absolute_url(self) -> str:
        return reverse("approvals:period", args=[self.pk])

    @property
    def stream(self) -> str:
        return f"{STREAM_PREFIX}period:{self.pk}"

    @property
    def starts_at(self) -> datetime:
        return start_of(self.first_day)

    @property
    def ends_at(self) -> datetime:
        """The first moment after it."""
        return start_of(self.last_day + timedelta(days=1))

    @property
    def findings(self) -> QuerySet["Finding"]:
        """Those of its days, whichever period's run found them."""
        return Finding.objects.filter(
            action=self.action, first_day__lte=self.last_day, last_day__gte=self.first_day
        )

    @property
    def latest_run(self) -> "Run | None":
        return self.runs.order_by("id").last()

    @property
    def sign_off(self) -> "SignOff | None":
        """The latest sign-off, unless something has been found since, or the totals have moved."""
        if (latest := self.sign_offs.order_by("id").last()) is None:
            return None
        runs = self.runs.filter(source=latest.run.source, status=Run.Status.COMPLETE)
        if not runs.latest("id").has_the_totals_of(latest.run):
            return None
        since = Q(opened_at__gt=latest.at) | Q(status=Finding.Status.OPEN)
        return None if self.findings.filter(since).exists() else latest


@dataclass(frozen=True)
class Total:
    """What each side has in one currency in a period, in minor units."""

    currency: str
    ledger: int = 0
    destination: int = 0
    #: The part of the difference that comes from matches with one side in another period.
    timing: int = 0

    @property
    def difference(self) -> int:
        return self.destination - self.ledger


class Run(models.Model):
    """One comparison of a period with a listing or a statement."""

    class Status(models.TextChoices):
        LOADING = "loading"  # Whoever asked for it is still storing its statement, or waiting.
        QUEUED = "queued"
        RUNNING = "running"
        COMPLETE = "complete"
        INCOMPLETE = "incomplete"

    class Step(models.TextChoices):
        READING = "reading", "Reading the records"
        MATCHING = "matching", "Matching the records"
        COMPARING = "comparing", "Comparing the records"
        SEARCHING = "searching", "Looking for missing records"

    UNFINISHED = (Status.LOADING, Status.QUEUED, Status.RUNNING)
    #: The only columns that ever change.
    STATE = (
        *("status", "problem", "holder", "lease_until", "started_at", "ended_at"),
        *("step", "done", "total", "record_count", "digest", "matched", "unsettled", "sums"),
    )

    period = models.ForeignKey(Period, on_delete=models.PROTECT, related_name="runs")
    source = models.CharField(max_length=16, choices=Source)
    statement_name = models.TextField(blank=True)
    actor = models.TextField(null=True)  # None if the worker started it at its interval.
    created_at = models.DateTimeField()

    status = models.CharField(max_length=16, choices=Status, db_index=True)
    problem = models.TextField(blank=True)  # Why it is incomplete.
    holder = models.TextField(null=True)
    lease_until = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    step = models.CharField(max_length=16, choices=Step, default=Step.READING)
    done = models.PositiveIntegerField(default=0)  # Of this step.
    total = models.PositiveIntegerField(null=True)  # Of this step. A listing does not say.

    record_count = models.PositiveIntegerField(default=0)
    digest = models.CharField(max_length=64, blank=True)  # Of its records.
    matched = models.PositiveIntegerField(default=0)
    unsettled = models.PositiveIntegerField(default=0)  # The period's operations with no outcome.
    sums = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"Run {self.pk}"

    @property
    def finished(self) -> bool:
        return self.status not in self.UNFINISHED

    @property
    def complete(self) -> bool:
        return self.status == self.Status.COMPLETE

    @property
    def totals(self) -> list[Total]:
        """Empty unless it is complete."""
        return [Total(**each) for each in self.sums]

    def has_the_totals_of(self, other: "Run") -> bool:
        """`timing` is left out, as another period's run may change it."""
        own, others = ([replace(each, timing=0) for each in run.totals] for run in (self, other))
        return own == others

    @property
    def began_early(self) -> bool:
        """Whether it began before its period was over, and so says nothing of the rest."""
        return self.created_at < self.period.ends_at


class RunRecord(models.Model):
    """A record that a run read. A later run's replace it, unless a sign-off rests on it."""

    run = models.ForeignKey(Run, on_delete=models.PROTECT, related_name="records", db_index=False)
    position = models.PositiveIntegerField()
    record_id = models.TextField()
    name = models.CharField(max_length=64)  # A digest of the ID, which may be too long to index.
    repeat = models.PositiveIntegerField()  # How many earlier rows of its statement have that ID.
    at = models.DateTimeField(null=True)
    key = models.TextField(null=True)
    amount_minor = models.BigIntegerField(null=True)
    currency = models.TextField(null=True)
    arguments = models.TextField()  # Canonical text.
    applied = models.BooleanField(null=True)

    plan_id = models.CharField(max_length=255, null=True)
    matched_by = models.CharField(max_length=16, null=True)

    class Meta:
        indexes = [
            models.Index(name="run_record_name", fields=["name"]),
            models.Index(name="run_record_key", fields=["key"]),
            models.Index(name="run_record_plan", fields=["plan_id"]),
        ]
        constraints = [models.UniqueConstraint(name="run_record_once", fields=["run", "position"])]

    def __str__(self) -> str:
        return self.record_id

    @property
    def day(self) -> date | None:
        return day_of(self.at) if self.at else None

    @property
    def is_effect(self) -> bool:
        """Whether it counts as a write. It does unless its listing says otherwise."""
        return self.applied is not False


class Finding(models.Model):
    """A difference between the ledger and a destination. It holds a copy of its record."""

    class Kind(models.TextChoices):
        ONLY_AT_DESTINATION = "only_at_destination", "Only at the destination"
        ONLY_IN_LEDGER = "only_in_ledger", "Only in the ledger"
        DIFFERENT = "different", "Different"
        DUPLICATED = "duplicated", "Duplicated"
        APPLIED_AFTER_ALL = "applied_after_all", "Applied after all"

    class Status(models.TextChoices):
        OPEN = "open"
        EXPLAINED = "explained"
        CORRECTED = "corrected"
        MATCHED = "matched"  # A person accepted its counterpart.
        GONE = "gone", "No longer found"

    STATE = ("status", "run", "opened_at", "counterpart", "closed_at", "closed_by", "explanation")

    action = models.CharField(max_length=64)
    kind = models.CharField(max_length=24, choices=Kind)
    detail = models.TextField()
    # It is in every period that has one of these days.
    first_day = models.DateField()
    last_day = models.DateField()
    plan = models.ForeignKey(Plan, null=True, on_delete=models.PROTECT, related_name="findings")
    record_id = models.TextField(null=True)
    record_key = models.TextField(null=True)
    record_arguments = models.JSONField(default=dict)
    # These are the record's or, if there is none, the operation's.
    at = models.DateTimeField(null=True)
    amount_minor = models.BigIntegerField(null=True)
    currency = models.TextField(null=True)
    payee = models.TextField(null=True)
    business_key = models.CharField(max_length=64, null=True)  # As `KeyValue.digest` has it.
    # A digest that the same difference has in a listing and in a statement, whatever its IDs.
    likeness = models.CharField(max_length=64)

    status = models.CharField(max_length=16, choices=Status, default=Status.OPEN)
    # Which run found it, or found it again after it had gone, and when.
    run = models.ForeignKey(Run, on_delete=models.PROTECT, related_name="opened")
    opened_at = models.DateTimeField()
    # The finding on the other side that is suggested as its match, or was accepted as that.
    counterpart = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="+")
    closed_at = models.DateTimeField(null=True)
    closed_by = models.TextField(null=True)
    explanation = models.TextField(blank=True)

    class Meta:
        indexes = [
            models.Index(name="finding_of_period", fields=["action", "last_day"]),
            models.Index(name="finding_open", fields=["action"], condition=Q(status="open")),
            models.Index(name="finding_business_key", fields=["business_key"]),
            models.Index(name="finding_likeness", fields=["likeness"]),
            models.Index(name="finding_amount", fields=["amount_minor", "kind", "at"]),
        ]

    def __str__(self) -> str:
        return f"Finding {self.pk}"

    @property
    def stream(self) -> str:
        return f"{STREAM_PREFIX}finding:{self.pk}"

    @property
    def open(self) -> bool:
        return self.status == self.Status.OPEN


class Sighting(models.Model):
    """That listings, or statements, show a finding. It has gone when neither does any more."""

    STATE = ("run", "gone")

    finding = models.ForeignKey(Finding, on_delete=models.PROTECT, related_name="sightings")
    source = models.CharField(max_length=16, choices=Source)
    identity = models.CharField(max_length=64)  # A digest that is the same in every run.
    record_name = models.CharField(max_length=80, null=True, db_index=True)
    # The latest run that saw it.
    run = models.ForeignKey(Run, on_delete=models.PROTECT, related_name="+", db_index=False)
    gone = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(name="sighting_once", fields=["identity", "source"])]

    def __str__(self) -> str:
        return f"Finding {self.finding_id} in a {self.source}"


class Correction(models.Model):
    """What an operator says really happened. The plan's status stays, and the latest one counts."""

    class Outcome(models.TextChoices):
        APPLIED = "applied"
        NOT_APPLIED = "not_applied"

    plan = models.ForeignKey(Plan, on_delete=models.PROTECT, related_name="corrections")
    finding = models.ForeignKey(
        Finding, null=True, on_delete=models.PROTECT, related_name="corrections"
    )
    outcome = models.CharField(max_length=16, choices=Outcome)
    reason = models.TextField()
    evidence = models.TextField()
    actor = models.TextField()
    at = models.DateTimeField()
    business_key = models.CharField(max_length=64, null=True)  # As `KeyValue.digest` has it.

    class Meta:
        indexes = [models.Index(name="correction_business_key", fields=["business_key"])]

    def __str__(self) -> str:
        return f"Correction of {self.plan_id}"

    @property
    def stream(self) -> str:
        return f"{STREAM_PREFIX}correction:{self.plan_id}"


class SignOff(models.Model):
    """A person's statement that a period is reconciled, as one run found it."""

    period = models.ForeignKey(Period, on_delete=models.PROTECT, related_name="sign_offs")
    run = models.ForeignKey(Run, on_delete=models.PROTECT, related_name="sign_offs")
    digest = models.CharField(max_length=64)  # Of the run's records.
    note = models.TextField(blank=True)
    actor = models.TextField()
    at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Sign-off of {self.period}"
