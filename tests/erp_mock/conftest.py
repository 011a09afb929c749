from datetime import timedelta

import pytest
from django.utils import timezone

from erp_mock.seed import seed
from erp_mock.server import running
from tests.erp_mock.client import ErpClient


@pytest.fixture
def erp_client(settings):
    """A client of a freshly seeded ERP. The test needs the mark `uses_erp`."""
    seed()
    with running() as address, ErpClient(address, settings.ERP_TOKEN) as client:
        yield client


@pytest.fixture
def advance_erp_clock(monkeypatch):
    """Stop the ERP's clock, and return a function that moves it on by some seconds."""
    moments = [timezone.now()]
    monkeypatch.setattr(timezone, "now", lambda: moments[-1])
    return lambda seconds: moments.append(moments[-1] + timedelta(seconds=seconds))
