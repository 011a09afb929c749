import pytest

from approvals import actions
from tests.approvals.reconciliation.books import Books


@pytest.fixture
def books(transactional_db, gateway, fake_clock, monkeypatch):
    # Without the demo's actions, whose listings need its ERP.
    monkeypatch.setattr(actions, "registered", {"transfer": actions.registered["transfer"]})
    return Books(gateway, fake_clock)
