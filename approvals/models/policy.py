from django.conf import settings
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


class PolicyDraft(models.Model):
    """The edits that an admin has made in the forms, and has not activated."""

    author = models.OneToOneField(
        settings.AUTH_USER_MODEL, on_delete=models.CASCADE, primary_key=True, related_name="+"
    )
    text = models.TextField()
    based_on = models.PositiveIntegerField()  # The revision that it began as, or 0.

    def __str__(self) -> str:
        return f"Draft on policy revision {self.based_on}"
