"""Statements that wait to be reconciled, and how to read them. Neither is history."""

from django.db import models


class StatementUpload(models.Model):
    """A file's sheets, kept while a person maps their columns."""

    action = models.CharField(max_length=64)
    first_day = models.DateField()
    last_day = models.DateField()
    name = models.TextField()
    uploaded_at = models.DateTimeField()
    sheets = models.JSONField()  # Pairs of a name and its packed rows, in Base64.

    def __str__(self) -> str:
        return f"Statement {self.pk} for {self.action}"


class StatementMapping(models.Model):
    """How an action's statements are read when they have one set of columns."""

    action = models.CharField(max_length=64)
    layout = models.CharField(max_length=64)  # The digest of the columns' names.
    mapping = models.JSONField()
    actor = models.TextField()
    at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_mapping_per_layout", fields=["action", "layout"])
        ]

    def __str__(self) -> str:
        return f"Mapping {self.pk} for {self.action}"
