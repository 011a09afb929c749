from django.db import models


class PolicyRevision(models.Model):
    """One activation of a policy. The highest number is the active one."""

    number = models.PositiveIntegerField(primary_key=True)
    text = models.TextField()
    digest = models.CharField(max_length=64)
    author = models.TextField()
    created_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Policy revision {self.number}"
