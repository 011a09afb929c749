"""A clock that moves only when told to."""

from datetime import UTC, datetime, timedelta

from effects import seam


class FakeClock(seam.World):
    """A stopped clock. Install it with `seam.replaced(clock)`, or use the `fake_clock` fixture."""

    # A test that moves the time past a lease means that lease to be lost.
    renews_leases = False

    def __init__(self, start: datetime | None = None) -> None:
        self.time = start or datetime.now(UTC)

    def now(self) -> datetime:
        return self.time

    def advance(self, seconds: float) -> None:
        self.time += timedelta(seconds=seconds)


def now() -> datetime:
    """Return the fake time if a fake clock is installed, or else this host's. Needs no database."""
    return seam.world.now() if isinstance(seam.world, FakeClock) else datetime.now(UTC)
