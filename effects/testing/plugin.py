"""Fixtures for the tests of anyone who installs Counterfoil. None acts unless it is asked for."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from effects import seam
from effects.testing import FakeClock, FakeProvider, FaultProxy


@pytest.fixture
def fake_clock() -> Iterator[FakeClock]:
    """Stop the ledger's time. `fake_clock.advance(seconds)` moves it."""
    clock = FakeClock()
    with seam.replaced(clock):
        yield clock


@pytest.fixture
def fake_provider() -> FakeProvider:
    """A provider with keys that last for ever and a prompt lookup."""
    return FakeProvider()


@pytest.fixture
def fault_proxy() -> Iterator[Callable[[str], FaultProxy]]:
    """`fault_proxy(upstream)` starts a proxy, which stops when the test ends."""
    with ExitStack() as stack:
        yield lambda upstream: stack.enter_context(FaultProxy(upstream))
