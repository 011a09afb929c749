import pytest

import approvals
from approvals.administration import agents
from approvals.agents import Client
from effects.testing import FaultProxy
from tests.approvals.api.test_routes import Balance


@pytest.fixture
def url(live_server, transactional_db, gateway):
    """The address of the `gateway` fixture, which here also has a read-only action."""
    approvals.register(Balance)
    agents.delegate("bot", agents.Grant(["balance", "transfer"]), actor="test")
    return live_server.url


@pytest.fixture
def proxy(url):
    with FaultProxy(url) as proxy:
        yield proxy


@pytest.fixture
def agent(proxy, gateway):
    with Client(proxy.url, gateway.token) as client:
        yield client
