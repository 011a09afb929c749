"""Checkpoints: signed statements of each stream's last event. `audit.checkpoints` writes them."""

from django.db import models


class Checkpoint(models.Model):
    """Only `statement` is signed. The columns before it are copies, for queries."""

    number = models.PositiveIntegerField(primary_key=True)
    created_at = models.DateTimeField()
    # Every event with an ID up to this one is covered by this checkpoint or an earlier one.
    through = models.BigIntegerField()
    statement = models.TextField()
    signature = models.CharField(max_length=128)

    def __str__(self) -> str:
        return f"Checkpoint {self.number}"

    @property
    def signed(self) -> dict[str, str]:
        """The part that an auditor saves outside the server."""
        return {"statement": self.statement, "signature": self.signature}


class Head(models.Model):
    """The last event of a stream that had grown since the checkpoint before."""

    checkpoint = models.ForeignKey(Checkpoint, on_delete=models.PROTECT, related_name="heads")
    stream = models.TextField()
    sequence = models.PositiveIntegerField()
    digest = models.CharField(max_length=64)

    class Meta:
        indexes = [models.Index(name="head_of_stream", fields=["stream", "sequence"])]

    def __str__(self) -> str:
        return f"{self.stream} #{self.sequence}"
