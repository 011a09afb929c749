"""The files that agents upload. They are not history: a plan's bytes pin each by its digest."""

from django.db import models

from approvals.models.directory import Agent


class File(models.Model):
    agent = models.ForeignKey(Agent, on_delete=models.PROTECT, related_name="+", db_index=False)
    sha256 = models.CharField(max_length=64)
    size = models.IntegerField()
    # How many pages can be shown. Null if the server was too busy to find out.
    pages = models.IntegerField(null=True)
    uploaded_at = models.DateTimeField()
    attached = models.BooleanField(default=False)  # Once a plan names it, it is kept for good.
    content = models.BinaryField()  # Last, or SQLite would read through it to reach the others.

    class Meta:
        indexes = [
            models.Index(name="file_quota", fields=["agent", "uploaded_at", "size"]),
            models.Index(name="file_unused", fields=["attached", "uploaded_at"]),
        ]
        constraints = [
            models.UniqueConstraint(name="file_once_per_agent", fields=["agent", "sha256"])
        ]

    def __str__(self) -> str:
        return f"File {self.sha256} of {self.agent_id}"
