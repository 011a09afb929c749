import pytest

from tests.approvals.audit import scenes


@pytest.fixture
def history(gateway, fake_clock):
    """A little of everything that can happen, under two checkpoints."""
    return scenes.History(gateway, fake_clock)
