"""The demo's own tables. They live in the gateway's database, not the ERP's."""

from django.db import models


class Resource(models.Model):
    """A holder of quota. It is in the ledger's database, so the two can share a commit."""

    id = models.CharField("ID", primary_key=True, max_length=64)
    quota = models.PositiveBigIntegerField()
    revision = models.PositiveBigIntegerField(default=1)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.id


class Seeding(models.Model):
    """How far the first start has come, so that the next can finish one that was cut off."""

    people = models.JSONField(help_text="Those whom it added, and so may give a password.")
    agent_name = models.CharField(max_length=64)
    finished = models.BooleanField(default=False)

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="demo_seeded_once")]

    def __str__(self) -> str:
        return "The demo's seeding"
