"""The business keys that each action has had, and the value of each in each plan."""

from django.db import models

from approvals.models.plans import Plan


class BusinessKey(models.Model):
    """A business key that an action has, or once had."""

    action = models.CharField(max_length=64)
    names = models.JSONField()  # Of its arguments, sorted.
    exact = models.BooleanField()
    # The plan ID up to which earlier plans have their values. None once they all have.
    indexed_to = models.CharField(max_length=255, null=True, default="")  # noqa: DJ001

    class Meta:
        constraints = [
            models.UniqueConstraint(name="business_key_once", fields=["action", "names", "exact"])
        ]

    def __str__(self) -> str:
        return f"{self.action}: {', '.join(self.names)}"


class KeyValue(models.Model):
    """What a plan's arguments are under one business key of its action."""

    plan = models.ForeignKey(Plan, on_delete=models.PROTECT, related_name="+", db_index=False)
    digest = models.CharField(max_length=64)
    own = models.BooleanField()  # Whether the plan was proposed under this key.

    class Meta:
        indexes = [models.Index(name="key_value_digest", fields=["digest", "own"])]
        constraints = [models.UniqueConstraint(name="key_value_once", fields=["plan", "digest"])]

    def __str__(self) -> str:
        return f"Key value of {self.plan_id}"
