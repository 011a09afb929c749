"""The ledger's tables. Only `effects.ledger` and `effects.events` write the lasting ones."""

import json
from datetime import datetime
from typing import Any

from django.db import models
from django.db.models import Q

from effects.contracts import (
    FINAL,
    MAX_NAME_CHARACTERS,
    AttemptOutcome,
    Cause,
    EffectStatus,
    Knowledge,
)

# ruff: noqa: DJ001 - NULL means "none" here, where an empty text would be a value.


class Operation(models.Model):
    """One logical effect. JSON is kept as canonical text, which no database rewrites."""

    id = models.CharField(primary_key=True, max_length=MAX_NAME_CHARACTERS)
    contract_name = models.CharField(max_length=MAX_NAME_CHARACTERS)
    contract_version = models.CharField(max_length=MAX_NAME_CHARACTERS)
    provider_key = models.TextField(null=True)
    # An imported operation has only a fingerprint until a caller supplies its arguments.
    arguments = models.TextField(null=True)
    fingerprint = models.CharField(max_length=64)
    guard = models.CharField(max_length=MAX_NAME_CHARACTERS, null=True)
    created_at = models.DateTimeField()

    status = models.CharField(max_length=16, choices=[(s.value, s.value) for s in EffectStatus])
    reason = models.TextField(null=True)
    error = models.TextField(null=True)
    output = models.TextField(null=True)
    provider_operation_id = models.TextField(null=True)
    evidence = models.TextField(null=True)
    updated_at = models.DateTimeField()

    attempt_count = models.PositiveIntegerField(default=0)
    # Attempts that do not count against the contract's limit: those before an operator's retry.
    attempts_forgiven = models.PositiveIntegerField(default=0)
    flawed = models.BooleanField(default=False)  # A result or the arguments failed a check.
    waits = models.PositiveIntegerField(default=0)  # Back-offs so far; each is longer.

    lease_token = models.CharField(max_length=32, null=True)
    lease_holder = models.TextField(null=True)
    lease_until = models.DateTimeField(null=True)

    due_at = models.DateTimeField(null=True)
    not_before = models.DateTimeField(null=True)  # The provider's Retry-After.
    settle_by = models.DateTimeField(null=True)
    uncertain_since = models.DateTimeField(null=True)
    # When recovery gave up at the settle deadline. It has no more use for the fence after that.
    given_up_at = models.DateTimeField(null=True)

    class Meta:
        # Both indexes hold only unfinished work, so they stay small however long the history grows.
        indexes = [
            models.Index(
                name="operation_due",
                fields=["contract_name", "contract_version", "due_at"],
                condition=Q(due_at__isnull=False),
            ),
            models.Index(
                name="operation_uncertain",
                fields=["uncertain_since"],
                condition=Q(uncertain_since__isnull=False),
            ),
        ]
        constraints = [
            models.CheckConstraint(
                name="operation_final_is_at_rest",
                condition=~Q(status__in=["confirmed", "rejected"])
                | Q(due_at=None, lease_token=None, uncertain_since=None),
            ),
            models.CheckConstraint(
                name="operation_in_hand_has_a_lease",
                condition=~Q(status__in=["dispatched", "reconciling"])
                | Q(lease_token__isnull=False, lease_until__isnull=False, due_at__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return self.id

    @property
    def final(self) -> bool:
        return self.status in FINAL

    @property
    def knowledge(self) -> Knowledge:
        return EffectStatus(self.status).knowledge

    @property
    def output_value(self) -> Any:
        return None if self.output is None else json.loads(self.output)

    @property
    def evidence_value(self) -> dict[str, Any]:
        return {} if self.evidence is None else dict(json.loads(self.evidence))

    @property
    def reports_failure(self) -> bool:
        """Whether it is held because a reply looked like a success and reported a failure."""
        return self.reason == Cause.REPORTS_FAILURE

    def why_unknown(self) -> str:
        """Return the error that leaves it in doubt. `error` may be a later, harmless attempt's."""
        attempts = list(self.attempts.order_by("-number"))
        in_doubt = [attempt for attempt in attempts if not attempt.absent]
        if self.flawed or not 0 < len(in_doubt) < len(attempts):
            return self.error or ""
        return next((attempt.error for attempt in in_doubt if attempt.error), "")

    def leased_at(self, now: datetime) -> bool:
        return self.lease_until is not None and now < self.lease_until


class Attempt(models.Model):
    """One claim to send. It is written before the handler runs."""

    id = models.BigAutoField(primary_key=True)
    operation = models.ForeignKey(
        Operation, on_delete=models.PROTECT, related_name="attempts", db_index=False
    )
    number = models.PositiveIntegerField()
    sender = models.TextField()
    token = models.CharField(max_length=32, null=True)  # Of the lease under which it was claimed.
    started_at = models.DateTimeField()
    # Set once the sender can send no more: it returned, died, or an operator said so.
    stopped_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=16, choices=[(o.value, o.value) for o in AttemptOutcome])
    cause = models.CharField(max_length=32, null=True)  # A `Cause`, which narrows the outcome.
    absent = models.BooleanField(default=False)  # Known not to have committed.
    error = models.TextField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(name="attempt_once", fields=["operation", "number"])]

    def __str__(self) -> str:
        return f"{self.operation_id} attempt {self.number}"


class Event(models.Model):
    """A link in a stream's hash chain. `body` is the record; the other columns index it."""

    id = models.BigAutoField(primary_key=True)
    stream = models.TextField()
    sequence = models.PositiveIntegerField()
    type = models.CharField(max_length=64)
    at = models.DateTimeField()
    body = models.TextField()
    digest = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(name="event_once", fields=["stream", "sequence"])]

    def __str__(self) -> str:
        return f"{self.stream} #{self.sequence} {self.type}"

    @property
    def actor(self) -> str | None:
        actor: str | None = json.loads(self.body)["actor"]
        return actor

    @property
    def data(self) -> dict[str, Any]:
        return dict(json.loads(self.body)["data"])


class Incident(models.Model):
    """Something that should be impossible. It stays on the desk until it is acknowledged."""

    id = models.BigAutoField(primary_key=True)
    # Not a foreign key: a plan can be tampered with before its operation exists.
    operation_id = models.CharField(max_length=MAX_NAME_CHARACTERS, db_index=True)
    kind = models.CharField(max_length=64)
    detail = models.TextField()
    raised_at = models.DateTimeField()
    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_by = models.TextField(null=True)
    note = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="incident_once", fields=["operation_id", "kind"]),
        ]

    def __str__(self) -> str:
        return f"{self.operation_id}: {self.kind}"


class Pause(models.Model):
    """While this row exists, nothing is sent under the named contract."""

    EVERYTHING = ""

    contract_name = models.CharField(primary_key=True, max_length=MAX_NAME_CHARACTERS, blank=True)
    actor = models.TextField()
    reason = models.TextField(blank=True)
    since = models.DateTimeField()

    def __str__(self) -> str:
        return self.contract_name or "every action"


class Rest(models.Model):
    """A destination whose latest calls have failed. It rests once `since` is set. Not history."""

    destination = models.TextField(primary_key=True)
    failed = models.JSONField(default=list)  # The first few operations that failed in a row.
    harmless = models.BooleanField(default=False)  # The last send that failed did nothing.
    error = models.TextField(blank=True)

    since = models.DateTimeField(null=True)
    waits = models.PositiveIntegerField(default=0)  # Back-offs so far; each is longer.
    not_before = models.DateTimeField(null=True)  # The provider's Retry-After.
    # When a call may next try it: one that can put nothing new in doubt, and one that can.
    safe_at = models.DateTimeField()
    risky_at = models.DateTimeField()

    # The operation whose call is trying it now.
    trial = models.TextField(null=True)
    trial_is_safe = models.BooleanField(default=False)
    trial_until = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.destination

    @property
    def until(self) -> datetime:
        """When a waiting send may next try it. While one does, this is in the past."""
        return self.safe_at if self.harmless else max(self.safe_at, self.risky_at)

    def is_being_tried(self, now: datetime) -> bool:
        return self.trial_until is not None and now < self.trial_until

    def holds_at(self, now: datetime) -> bool:
        return self.since is not None and (now < self.until or self.is_being_tried(now))


class Turn(models.Model):
    """A place in the queue of a destination that takes only so many calls. It is not history."""

    id = models.BigAutoField(primary_key=True)
    destination = models.CharField(max_length=MAX_NAME_CHARACTERS)
    holder = models.TextField()
    until = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.destination} #{self.id}"


class Heartbeat(models.Model):
    """When a running worker last looked for work. It is overwritten, and is not history."""

    worker = models.TextField(primary_key=True)
    at = models.DateTimeField()

    def __str__(self) -> str:
        return self.worker
