"""The search index. It is made from the plans, and is not history: workers make it again."""

from django.db import models


class SearchSegment(models.Model):
    """A run of consecutive positions that were indexed together."""

    number = models.IntegerField(primary_key=True)
    # Every plan proposed up to this event is either indexed, or later than all that are.
    checked_event = models.BigIntegerField()
    recheck_at = models.DateTimeField(null=True)  # Set while one of its plans has not ended.

    def __str__(self) -> str:
        return f"Segment {self.number}"


class SearchPosition(models.Model):
    """Numbers the times at which plans were proposed. Plans of one instant share a position."""

    number = models.IntegerField(primary_key=True)
    at = models.DateTimeField(unique=True)

    def __str__(self) -> str:
        return f"Position {self.number}"


class SearchBitmap(models.Model):
    """The positions in one segment whose plans have a term that hashes to one bucket."""

    bucket = models.IntegerField()
    segment = models.IntegerField()
    bits = models.BinaryField()  # Little-endian, compressed with zlib.

    class Meta:
        constraints = [
            models.UniqueConstraint(name="search_bitmap_once", fields=["bucket", "segment"])
        ]

    def __str__(self) -> str:
        return f"Bucket {self.bucket} of segment {self.segment}"
