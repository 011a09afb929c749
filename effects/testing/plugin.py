"""Fixtures for the tests of anyone who installs Counterfoil. None acts unless it is asked for."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

import pytest

from effects import seam
from effects.testing import FakeClock, FakeProvider, FaultProxy, ledgers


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


@pytest.fixture
def temporary_ledger(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory, _ledger_template: Path
) -> Iterator[Path]:
    """An empty ledger for this test alone, with or without Django settings. Yields its path."""
    with (
        _database_access(request),
        ledgers.copy_of(_ledger_template, tmp_path_factory.mktemp("ledger")) as path,
    ):
        yield path


@pytest.fixture(scope="session")
def _ledger_template(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Path:
    folder = tmp_path_factory.mktemp("ledger-template")
    with _database_access(request):
        ledgers.create_template(folder)
    return folder


def _database_access(request: pytest.FixtureRequest) -> AbstractContextManager[object]:
    """pytest-django, where it is in use, blocks every connection that it did not set up."""
    try:
        blocker = request.getfixturevalue("django_db_blocker")
    except pytest.FixtureLookupError:
        blocker = None
    return blocker.unblock() if blocker else nullcontext()
