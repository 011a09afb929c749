import pytest

from tests.approvals.web.plan.staged import add_cast


@pytest.fixture
def cast(gateway):
    return add_cast(gateway)
