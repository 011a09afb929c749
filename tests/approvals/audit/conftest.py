import pytest

from tests.approvals.audit import scenes


@pytest.fixture
def history(gateway, fake_clock, made_once):
    """A little of everything that can happen, under two checkpoints."""

    def make():
        return scenes.make_history(gateway, fake_clock), fake_clock.time, vars(gateway.transfer)

    kept, fake_clock.time, provider = made_once("history", make)
    vars(gateway.transfer).update(provider)
    return scenes.History(gateway, kept)
