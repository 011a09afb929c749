"""What authorises a plan: approvals, turns, its permit, and its share of the caps."""

from django.conf import settings
from django.db import models
from django.db.models import Q

from approvals.models.directory import Delegation
from approvals.models.plans import Plan
from approvals.models.policy import PolicyRevision

# ruff: noqa: DJ001 - NULL means "none" here.


class Permit(models.Model):
    """The authority that admitted a plan. It must still be current at every send and resend."""

    plan = models.OneToOneField(
        Plan, primary_key=True, on_delete=models.PROTECT, related_name="permit"
    )
    digest = models.CharField(max_length=64)
    subject = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+", db_index=False
    )
    delegation = models.ForeignKey(
        Delegation, on_delete=models.PROTECT, related_name="+", db_index=False
    )
    revision = models.ForeignKey(
        PolicyRevision, on_delete=models.PROTECT, related_name="+", db_index=False
    )
    rule = models.TextField()
    approval_ids = models.JSONField(default=list)
    # The values from earlier steps' results, by their place in the arguments, as canonical text.
    passed = models.TextField(null=True)
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Permit for {self.plan_id}"


class Approval(models.Model):
    """One person's approval of one plan digest, under one operation ID."""

    plan = models.ForeignKey(Plan, on_delete=models.PROTECT, related_name="approvals")
    digest = models.CharField(max_length=64)
    person = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+", db_index=False
    )
    # Whose authority is used: the person's own, or that of someone they stand in for.
    seat = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+")
    reason = models.TextField(blank=True)
    created_at = models.DateTimeField()
    hold_until = models.DateTimeField()
    expires_at = models.DateTimeField()
    stage = models.TextField(blank=True, default="", db_default="")
    groups = models.JSONField(null=True)  # Those of the seat, then. Earlier releases kept none.
    revoked_at = models.DateTimeField(null=True)  # When it was taken back, or became void.
    why_void = models.TextField(null=True)
    consumed_at = models.DateTimeField(null=True)
    signature = models.JSONField(null=True)  # As `passkeys.signatures` describes it.

    class Meta:
        # With an index on `person` alone, SQLite reads all their approvals to find one plan's.
        indexes = [models.Index(name="approval_of_person", fields=["person", "plan"])]
        constraints = [
            models.UniqueConstraint(
                name="approval_one_live_per_person",
                fields=["plan", "person"],
                condition=Q(revoked_at=None),
            ),
            models.UniqueConstraint(
                name="approval_one_live_per_seat",
                fields=["plan", "seat"],
                condition=Q(revoked_at=None),
            ),
            models.CheckConstraint(
                name="approval_revoked_or_consumed",
                condition=Q(revoked_at=None) | Q(consumed_at=None),
            ),
        ]

    def __str__(self) -> str:
        return f"Approval {self.pk} of {self.plan_id}"


class Turn(models.Model):
    """A group that may decide a plan, as the latest review found. Lists of plans filter by these.

    Where anyone in a role may decide, the group is the role's. For the subject it is `SUBJECT`.
    """

    SUBJECT = ""

    plan = models.ForeignKey(Plan, on_delete=models.CASCADE, related_name="turns")
    group = models.TextField(blank=True)
    # From when the open stage takes this group's approval. NULL while it does not need one.
    starts_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Turn of {self.group} at {self.plan_id}"


class Reservation(models.Model):
    """A plan's amount, counted against the caps for as long as it may have been spent.

    IDs rise in the order in which reservations were made under a cap's lock.
    """

    plan = models.OneToOneField(Plan, on_delete=models.PROTECT, related_name="reservation")
    action = models.CharField(max_length=64)
    agent_name = models.CharField(max_length=64)
    subject_key = models.TextField()
    payee = models.TextField(null=True)
    currency = models.CharField(max_length=3)
    amount_minor = models.BigIntegerField()
    at = models.DateTimeField()

    class Meta:
        indexes = [
            models.Index(name="reservation_window", fields=["currency", "at"]),
            models.Index(name="reservation_of_agent", fields=["agent_name", "currency", "at"]),
            models.Index(name="reservation_of_subject", fields=["subject_key", "currency", "at"]),
            models.Index(name="reservation_of_payee", fields=["payee", "currency", "at"]),
        ]

    def __str__(self) -> str:
        return f"Reservation for {self.plan_id}"
