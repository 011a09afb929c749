"""Agents, their delegations, and stand-ins for absent approvers."""

from django.conf import settings
from django.db import models
from django.db.models import F, Q

# ruff: noqa: DJ001 - NULL means "none" here.


class Agent(models.Model):
    # Part of every provider key, so it is never changed, deleted or used again.
    name = models.CharField(primary_key=True, max_length=64)
    token_digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class Delegation(models.Model):
    """A subject's grant to an agent. It is never edited: a change revokes it and grants anew."""

    agent = models.ForeignKey(Agent, on_delete=models.PROTECT, related_name="delegations")
    subject = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+"
    )
    actions = models.JSONField(default=list)  # Empty for every action.
    limit_minor = models.BigIntegerField(null=True)
    limit_currency = models.CharField(max_length=3, null=True)
    expires_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="delegation_one_live", fields=["agent"], condition=Q(revoked_at=None)
            ),
            models.CheckConstraint(
                name="delegation_limit_has_currency",
                condition=Q(limit_minor=None, limit_currency=None)
                | Q(limit_minor__isnull=False, limit_currency__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return f"Delegation {self.pk} to {self.agent_id}"

    def covers(self, action: str) -> bool:
        return not self.actions or action in self.actions


class StandIn(models.Model):
    """For a time, `person` may decide what `absent` may."""

    person = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+")
    absent = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField()  # Exclusive.
    cancelled_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.CheckConstraint(name="stand_in_for_another", condition=~Q(person=F("absent"))),
            models.CheckConstraint(
                name="stand_in_ends_after_start", condition=Q(ends_at__gt=F("starts_at"))
            ),
        ]

    def __str__(self) -> str:
        return f"{self.person} for {self.absent}"
