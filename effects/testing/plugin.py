"""Fixtures for the tests of anyone who installs Counterfoil."""

from collections.abc import Iterator

import pytest

from effects import seam
from effects.testing.clock import FakeClock


@pytest.fixture
def fake_clock() -> Iterator[FakeClock]:
    """Stop the ledger's time. `fake_clock.advance(seconds)` moves it."""
    clock = FakeClock()
    with seam.replaced(clock):
        yield clock
