"""Approvals that end before their plan does. No page makes one, but a stored one must expire."""

from contextlib import contextmanager
from datetime import timedelta

from django.db.models.signals import pre_save
from greenlet import getcurrent

from approvals.models import Approval


@contextmanager
def approvals_lasting(seconds):
    """Shorten each approval that the caller inserts."""

    caller = getcurrent()  # In the simulator, several people approve at once.

    def shorten(instance, **kwargs):
        if seconds and getcurrent() is caller:
            end = instance.created_at + timedelta(seconds=seconds)
            instance.expires_at = min(instance.expires_at, end)

    pre_save.connect(shorten, Approval)
    try:
        yield
    finally:
        pre_save.disconnect(shorten, Approval)
