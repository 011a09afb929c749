"""Reconciles the demo's captures, for a scenario and for the playground."""

from datetime import timedelta

from django.utils import timezone

from approvals.models import Run
from approvals.models.reconciliation import day_of
from approvals.reconciliation import runs


def reconcile_captures(*, actor: str) -> Run:
    """Compare yesterday and today, so that a capture of a moment ago counts even at midnight."""
    today = day_of(timezone.now())
    return runs.run_now("payment_capture", today - timedelta(days=1), today, actor=actor)
