"""The outbox, and who has been told what.

The outbox holds only what is still to be delivered, and never a receiver's URL.
"""

import uuid

from django.conf import settings
from django.db import models
from django.db.models import Q

from approvals.models.plans import Plan


class Channel(models.TextChoices):
    MAIL = "mail", "Mail"
    SLACK = "slack", "Slack"
    WEBHOOK = "webhook", "Signed webhook"


class Message(models.Model):
    # Random, so that a database restored from a backup never gives one ID to two messages.
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    channel = models.CharField(max_length=16, choices=Channel)
    event_type = models.TextField(blank=True)
    plan = models.ForeignKey(Plan, null=True, on_delete=models.PROTECT, related_name="+")
    # The address is read at delivery, so that a correction applies to mail already queued.
    person = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        null=True,
        on_delete=models.CASCADE,
        related_name="+",
        db_index=False,
    )
    subject = models.TextField(blank=True)
    body = models.TextField()
    created_at = models.DateTimeField()
    due_at = models.DateTimeField()  # While a worker holds it, the end of that worker's lease.
    attempts = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(name="message_due", fields=["channel", "attempts", "due_at"])]
        constraints = [
            models.CheckConstraint(
                name="message_mail_has_person",
                condition=~Q(channel="mail") | Q(person__isnull=False),
            )
        ]

    def __str__(self) -> str:
        return f"msg_{self.id.hex}"


class Outage(models.Model):
    """A channel that is failing. Until a delivery succeeds, it gets one try at a time."""

    channel = models.CharField(primary_key=True, max_length=16, choices=Channel)
    since = models.DateTimeField()
    retry_at = models.DateTimeField()
    error = models.TextField()

    def __str__(self) -> str:
        return f"Outage of {self.channel}"


class Asked(models.Model):
    """What has been queued for the open stage of a waiting plan, so that it is said only once."""

    plan = models.OneToOneField(
        Plan, primary_key=True, on_delete=models.CASCADE, related_name="asked"
    )
    place = models.PositiveIntegerField()  # Of the stage, from 0. A new name is no new turn.
    deciders = models.JSONField(default=list)  # Its role, then the groups that may decide.
    people = models.JSONField(default=list)  # The primary keys, as text, of those whose turn it is.
    remind_at = models.DateTimeField(null=True, db_index=True)
    dead_end = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"People asked about {self.plan_id}"


class DeadEndMail(models.Model):
    """When the latest mail to admins about plans that nobody can finish was due. It has one row."""

    due_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Mail to admins at {self.due_at}"


class Reminder(models.Model):
    """Records that a plan's expiry reminder was queued, so that it is sent only once."""

    plan = models.OneToOneField(
        Plan, primary_key=True, on_delete=models.PROTECT, related_name="reminder"
    )

    def __str__(self) -> str:
        return f"Reminder of {self.plan_id}"
