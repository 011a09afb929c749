from functools import partial

import pytest

import approvals
from approvals.administration import agents
from approvals.agents import Client
from approvals.agents.mcp_server.server import Server
from approvals.api import mcp
from effects.testing import FaultProxy
from tests.approvals.agents.hosts import HttpHost, StdioHost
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


@pytest.fixture
def indexes(url):
    """The order of `keys` each time that the write `add_index` or the read `explain` checks it."""
    seen = []

    class AddIndex(approvals.Action):
        name = "add_index"

        class Arguments(approvals.Arguments):
            keys: dict[str, int]

        def validate(self, arguments):
            seen.append(list(arguments["keys"]))
            return super().validate(arguments)

        def send(self, plan, idempotency_key):
            return {}

    class Explain(AddIndex):
        name = "explain"
        read_only = True

        def query(self, arguments):
            return {}

    approvals.register(AddIndex)
    approvals.register(Explain)
    agents.delegate("bot", agents.Grant(["add_index", "explain"]), actor="test")
    return seen


@pytest.fixture
def http_host(url, gateway, monkeypatch):
    monkeypatch.setattr(mcp, "Server", partial(Server, wait_seconds=0))
    return HttpHost(gateway.token)


@pytest.fixture
def stdio_host(proxy, gateway):
    with Client(proxy.url, gateway.token, retry_seconds=0) as client:
        yield StdioHost(client)


@pytest.fixture(params=["http_host", "stdio_host"])
def host(request, url):
    return request.getfixturevalue(request.param)
