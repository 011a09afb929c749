"""A real `serve`, with destinations that hang and bodies that it refuses."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import pytest

from effects.testing import loopback
from tests.servers import DEADLINE_SECONDS, PRODUCTION, wait_until

ACTION = """
[actions.{name}]
timeout_seconds = 600
schema = {{ type = "object", properties = {{}} }}
send.url = "{url}/writes"
facts = {{ url = "{url}/facts", values.status = "status" }}
"""


class Destination:
    """Takes connections, and never answers."""

    def __init__(self, stack):
        self.listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=500))
        self.listener.setblocking(False)
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.connections = []

    def count(self):
        with suppress(BlockingIOError):
            while True:
                self.connections.append(self.listener.accept()[0])
        return len(self.connections)

    def close(self):
        for each in [self.listener, *self.connections]:
            each.close()


class Site:
    def __init__(self, installation, actions, serve="--no-worker", **variables):
        installation.environment |= variables
        installation.home.mkdir(mode=0o700, exist_ok=True)
        (installation.home / "actions.toml").write_text(actions)
        installation.call("person", "add", "buyer")
        token = installation.call("agent", "add", "bot", "--for=buyer").stdout.strip()
        self.headers = {"Authorization": f"Bearer {token}"}
        self.port = installation.start(serve).port

    def connect(self):
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE_SECONDS))

    def status(self, method, path, body=None):
        with self.connect() as connection:
            connection.request(method, path, body, self.headers)
            with connection.getresponse() as response:
                return response.status

    def propose(self, action):
        body = json.dumps({"action": action, "arguments": {}})
        return self.status("PUT", f"/api/v1/operations/{action}", body)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("hanging_actions", "proposals", "limit", "reading", "refused"),
    [(1, 40, "", 32, 8), (1, 16, "at_once = 1", 1, 0), (50, 300, "", 64, 186)],
    ids=["one action", "waiting for a turn", "many actions"],
)
def test_reads_that_hang_hold_up_only_their_own_actions(
    install, hanging_actions, proposals, limit, reading, refused
):
    with ExitStack() as stack:
        hanging = Destination(stack)
        url = stack.enter_context(loopback.serving(lambda _: loopback.Reply.of(200, {}), list))
        names = [f"hanging_{number}" for number in range(hanging_actions)]
        actions = [ACTION.format(name=name, url=hanging.url) + limit for name in names]
        site = Site(
            install(PRODUCTION),
            "\n".join([*actions, ACTION.format(name="healthy", url=url)]),
            COUNTERFOIL_MAX_WAITERS="0",
            COUNTERFOIL_WEB_CONNECTIONS="2",
        )
        pool = stack.enter_context(ThreadPoolExecutor(proposals))
        stack.callback(hanging.close)
        answers = [pool.submit(site.propose, names[n % len(names)]) for n in range(proposals)]
        wait_until(lambda: hanging.count() >= reading)
        wait_until(lambda: sum(each.done() for each in answers) >= refused)

        assert site.propose("healthy") == 201
        assert [site.status("GET", path) for path in ("/healthz", "/accounts/login/")] == [200, 200]
        assert sum(not each.done() for each in answers) >= max(reading, 16)

        hanging.close()
        assert {each.result() for each in answers} == {503}


@pytest.mark.extended
def test_a_refused_body_never_breaks_the_next_request(install):
    site = Site(install(PRODUCTION), "")
    large, token = bytes(8_000_000), site.headers
    cases = [
        (large, token, 413, "close"),
        (iter([large]), token, 413, "close"),
        (large[:100_000], {}, 401, "close"),
        (large[:60_000], {}, 401, "keep-alive"),
    ]
    with site.connect() as connection:
        for body, headers, *expected in cases:
            connection.request("PUT", "/api/v1/operations/one", body, headers)
            response = connection.getresponse()
            assert [json.load(response)["status"], response.headers["Connection"]] == expected

            connection.request("GET", "/api/v1/actions", headers=token)
            assert json.load(connection.getresponse()) == {"actions": []}
