"""What all of reconciliation's writes share: one lock for each action, and short commits."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from approvals.models import Correction, Finding, Period, Run, Sighting, SignOff
from effects import seam, triggers

# Few enough that a commit of them holds SQLite's write lock only for a moment.
ROWS_PER_COMMIT = 400


def protect() -> None:
    for model in (Period, Correction, SignOff):
        triggers.protect(model)
    for changing in (Run, Finding, Sighting):
        triggers.protect(changing, state=changing.STATE)


@contextmanager
def commit(name: str, action_name: str) -> Iterator[datetime]:
    """Open a commit that may change the action's runs and findings, and add to their streams."""
    with seam.commit(name):
        seam.lock([f"reconciliation:{action_name}"])
        yield seam.now()
