"""Plans, and the sequences that they belong to."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse

from approvals import actions, conf, plans, traits
from approvals.errors import PlanAltered
from approvals.event_types import GatewayEvent
from approvals.models.directory import Agent, Delegation
from approvals.models.policy import PolicyRevision
from approvals.statuses import ADMITTED, FINAL, LIVE, OPEN, Status
from effects import events, sql

# ruff: noqa: DJ001 - NULL means "none" here.


class Sequence(models.Model):
    """Plans that are approved together and sent in order. Its history is that of its plans."""

    STATE = ("status", "private", "due_at", "ended_at")

    id = models.CharField(primary_key=True, max_length=255)  # AGENT/ID
    agent = models.ForeignKey(Agent, on_delete=models.PROTECT, related_name="+", db_index=False)
    digest = models.CharField(max_length=64)
    created_at = models.DateTimeField()

    # As its latest review found. Lists use it; answers and admission work it out again.
    status = models.CharField(max_length=20)
    private = models.BooleanField(default=False)  # If one of its plans is, all are.
    due_at = models.DateTimeField(null=True)  # Set when a plan has changed since that review.
    ended_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(name="sequence_due", fields=["due_at"], condition=Q(due_at__isnull=False)),
            models.Index(name="sequence_open", fields=["created_at"], condition=Q(ended_at=None)),
        ]

    def __str__(self) -> str:
        return self.id

    def get_absolute_url(self) -> str:
        return reverse("approvals:sequence", args=[self.agent_id, self.sequence_id])

    @property
    def url(self) -> str:
        return f"{conf.settings.URL}{self.get_absolute_url()}"

    @property
    def sequence_id(self) -> str:
        """The ID as its agent knows it."""
        return self.id.partition("/")[2]

    @property
    def topic(self) -> str:
        """The name of the wake-up that each review of it sends."""
        return f"sequence:{self.id}"

    @cached_property
    def members(self) -> list["Plan"]:
        """Its steps in order, and then their undos. They are read once."""
        members = sql.load(Plan, "sequence_id", [self.id])
        for plan in members:
            plan.sequence = self
        return sorted(members, key=lambda plan: (plan.role, plan.position))


class Plan(models.Model):
    #: The only columns that ever change. `lifecycle.transitions` writes them.
    STATE = (
        "status",
        "reason",
        "detail",
        "revision",
        "rule",
        "group",
        "quorum",
        "passkey",
        "stage",
        "fallback_group",
        "private",
        "dead_end",
        "escalation",
        "escalation_detail",
        "expires_at",
        "due_at",
        "decided_at",
        "declined_by",
        "ended_at",
        "undone",
    )

    # AGENT/ID, which is also the ID of the ledger's operation once the plan is admitted.
    id = models.CharField(primary_key=True, max_length=255)
    agent = models.ForeignKey(Agent, on_delete=models.PROTECT, related_name="plans", db_index=False)
    subject = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+"
    )
    delegation = models.ForeignKey(
        Delegation, on_delete=models.PROTECT, related_name="+", db_index=False
    )
    canonical = models.TextField()
    digest = models.CharField(max_length=64)
    proposal_digest = models.CharField(max_length=64)  # Of the action and arguments as they came.
    note = models.TextField(blank=True)
    predecessor = models.OneToOneField(
        "self", null=True, on_delete=models.PROTECT, related_name="successor"
    )
    amended_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )
    created_at = models.DateTimeField(db_index=True)
    sequence = models.ForeignKey(
        Sequence, null=True, on_delete=models.PROTECT, related_name="plans", db_index=False
    )
    step = models.CharField(max_length=40, null=True)  # The agent's ID for it. Its undo shares it.

    # Copied out of the canonical bytes, so that they can be searched and summed.
    action = models.CharField(max_length=64)
    version = models.CharField(max_length=255)
    amount_minor = models.BigIntegerField(null=True)
    currency = models.CharField(max_length=3, null=True)
    payee = models.TextField(null=True)
    position = models.PositiveSmallIntegerField(null=True)  # In its sequence, from 0.
    role = models.CharField(max_length=4, null=True)  # There: a `plans.Role`.
    business_key = models.CharField(max_length=64, null=True)
    likeness = models.CharField(max_length=64)  # A digest that likely duplicates share.

    status = models.CharField(max_length=20, choices=[(s.value, s.value) for s in Status])
    reason = models.TextField(null=True)
    detail = models.TextField(blank=True)
    # What the latest review found. Admission never relies on it, but reviews again.
    revision = models.ForeignKey(
        PolicyRevision, null=True, on_delete=models.PROTECT, related_name="+", db_index=False
    )
    rule = models.TextField(null=True)
    group = models.TextField(null=True)
    quorum = models.PositiveIntegerField(default=0)  # Of all stages. 0 if policy alone decides.
    passkey = models.BooleanField(default=False)
    stage = models.TextField(null=True)  # The name of the open stage, if it has one.
    fallback_group = models.TextField(null=True)  # That stage's, once it may decide.
    private = models.BooleanField(default=False, db_default=False)  # Once set, it stays.
    dead_end = models.TextField(null=True)  # Why nobody who is left can finish its chain.
    # Why a person must decide whatever the rule says. Once set, it stays.
    escalation = models.CharField(max_length=32, null=True)
    escalation_detail = models.TextField(blank=True)
    expires_at = models.DateTimeField()
    due_at = models.DateTimeField(null=True)  # When a worker next looks at an open plan.
    decided_at = models.DateTimeField(null=True)  # When people approved, declined or amended it.
    declined_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )
    ended_at = models.DateTimeField(null=True)
    # Set on a step and its undo once both are applied. Neither then holds its business key.
    undone = models.BooleanField(default=False, db_default=False)

    class Meta:
        indexes = [
            models.Index(name="plan_due", fields=["status", "due_at"]),
            models.Index(name="plan_expiring", fields=["status", "expires_at"]),
            models.Index(name="plan_of_agent", fields=["agent", "status"]),
            models.Index(name="plan_likeness", fields=["likeness", "status", "created_at"]),
            models.Index(name="plan_payee", fields=["payee", "status", "created_at"]),
            # For warnings: the last plan that people approved, and one invoice under two payees.
            models.Index(
                name="plan_payee_asked",
                fields=["payee", "action", "status", "created_at"],
                condition=Q(quorum__gt=0),
            ),
            models.Index(
                name="plan_amount",
                fields=["amount_minor", "action", "status", "created_at"],
                condition=Q(amount_minor__isnull=False),
            ),
            models.Index(name="plan_business_key", fields=["business_key"]),
            models.Index(name="plan_private", fields=["ended_at"], condition=Q(private=True)),
            models.Index(
                name="plan_of_sequence", fields=["sequence"], condition=Q(sequence__isnull=False)
            ),
            # The overview counts from these two without reading the plans themselves.
            models.Index(name="plan_ended", fields=["ended_at", "status"]),
            models.Index(
                name="plan_decided",
                fields=["created_at", "decided_at"],
                condition=Q(decided_at__isnull=False),
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                name="plan_one_live_business_key",
                fields=["business_key"],
                condition=Q(
                    business_key__isnull=False, status__in=[s.value for s in LIVE], undone=False
                ),
            ),
            models.CheckConstraint(
                name="plan_amount_is_positive",
                condition=Q(amount_minor=None, currency=None)
                | Q(amount_minor__gte=1, currency__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return self.id

    def get_absolute_url(self) -> str:
        return reverse("approvals:plan", args=[self.agent_id, self.operation_id])

    @property
    def url(self) -> str:
        return f"{conf.settings.URL}{self.get_absolute_url()}"

    @property
    def operation_id(self) -> str:
        """The ID as its agent knows it."""
        return self.id.partition("/")[2]

    @property
    def stream(self) -> str:
        return events.stream_of(self.id)

    @cached_property
    def document(self) -> plans.PlanDocument:
        """Raises `PlanAltered` if the stored bytes no longer match the digest."""
        return plans.thaw(self.canonical, self.digest)

    @property
    def definition(self) -> actions.Action | None:
        """The version of the action that would send the plan, if this process has it."""
        return actions.find(self.action, self.version)

    @cached_property
    def arguments_with_defaults(self) -> Mapping[str, Any]:
        """The arguments as the provider reads them. Raises `PlanAltered` as `document` does."""
        if action := self.definition:
            return traits.of(action).with_defaults(self.document.arguments)
        return {**self._recorded_defaults, **self.document.arguments}

    @cached_property
    def _recorded_defaults(self) -> Mapping[str, Any]:
        """The defaults that its action had, which outlast the action in the `proposed` event."""
        proposed = events.history(self.stream).filter(type=GatewayEvent.PROPOSED).first()
        return dict(proposed.data.get("defaults", {})) if proposed else {}

    @property
    def summary(self) -> str:
        """What the plan does, in one line of untrusted text."""
        try:
            return actions.summary(self.document)
        except PlanAltered as error:
            return str(error)

    @property
    def is_administrative(self) -> bool:
        """Whether it changes the policy, a person or an agent. Its subject is then its author."""
        return self.action == plans.ADMINISTRATION

    @property
    def is_an_undone_step(self) -> bool:
        return self.undone and self.role != plans.Role.UNDO

    @property
    def open(self) -> bool:
        return self.status in OPEN

    @property
    def admitted(self) -> bool:
        return self.status in ADMITTED

    @property
    def final(self) -> bool:
        return self.status in FINAL
