"""A real `serve` with two workers, in real time, and providers that are down or hang."""

import json
from collections import Counter
from contextlib import ExitStack

import pytest

from effects import worker
from effects.testing import loopback
from tests.approvals.site.test_overload import Destination, Site
from tests.servers import PRODUCTION, free_port, wait_until

ACTION = """
[actions.{name}]
timeout_seconds = 600
schema = {{ type = "object", properties = {{ number = {{ type = "integer" }} }} }}
send.url = "{url}/writes"
"""
KEY = 'idempotency = { header = "Idempotency-Key", lifetime_seconds = 86400 }\n'
PLANS = 24


class Gateway(Site):
    def __init__(self, installation, actions):
        super().__init__(installation, actions, serve="--workers=2", COUNTERFOIL_MAX_WAITERS="0")
        (installation.folder / "policy.toml").write_text('[[rule]]\nname = "All"\nthen = "allow"')
        installation.call("policy", "activate", "policy.toml")

    def send(self, action, number):
        body = json.dumps({"action": action, "arguments": {"number": number}})
        assert self.status("PUT", f"/api/v1/operations/{action}-{number}", body) == 201

    def answer(self, action, number):
        with self.connect() as connection:
            connection.request("GET", f"/api/v1/operations/{action}-{number}", None, self.headers)
            return json.load(connection.getresponse())

    def statuses(self, action, count):
        return Counter(self.answer(action, number)["status"] for number in range(count))


class Provider:
    """Honours keys. While it is unwell it answers 503, and applies nothing."""

    def __init__(self):
        self.unwell, self.refusals, self.effects = True, 0, {}

    def answer(self, request):
        if self.unwell:
            self.refusals += 1
            return loopback.Reply.of(503, {})
        key = request.headers.get("idempotency-key") or object()
        self.effects.setdefault(key, json.loads(request.body)["number"])
        return loopback.Reply.of(200, {})


@pytest.mark.extended
def test_refused_connections_and_503s_under_a_key_cost_only_time(install):
    keyed, keyless, closed_port = Provider(), Provider(), free_port()
    with ExitStack() as stack:
        url = stack.enter_context(loopback.serving(keyed.answer, list))
        actions = ACTION.format(name="keyless", url=f"http://127.0.0.1:{closed_port}")
        installation = install(PRODUCTION)
        gateway = Gateway(installation, actions + ACTION.format(name="keyed", url=url) + KEY)
        for number in range(PLANS):
            gateway.send("keyless", number)
            gateway.send("keyed", number)
        wait_until(lambda: installation.output.count("is resting") == 2)
        refusals = keyed.refusals
        wait_until(lambda: keyed.refusals > refusals)  # A trial has failed too.
        assert gateway.statuses("keyed", PLANS)["approved"] > 0

        keyed.unwell = keyless.unwell = False
        stack.enter_context(loopback.serving(keyless.answer, list, port=closed_port))
        for action, provider in (("keyed", keyed), ("keyless", keyless)):
            wait_until(lambda action=action: gateway.statuses(action, PLANS) == {"applied": PLANS})
            assert sorted(provider.effects.values()) == list(range(PLANS))
    assert sum("worker" in command.split() for _, command in installation.processes().values()) == 2
    assert installation.stop() == 0


@pytest.mark.postgresql
@pytest.mark.parametrize("hosts", [1, 50])
def test_with_fifty_actions_hanging_connections_stay_bounded_and_the_rest_works(install, hosts):
    import psycopg

    with ExitStack() as stack:
        hanging = [Destination(stack) for _ in range(hosts)]
        url = stack.enter_context(loopback.serving(lambda _: loopback.Reply.of(200, {}), list))
        actions = [ACTION.format(name=f"slow_{n}", url=hanging[n % hosts].url) for n in range(50)]
        installation = install(PRODUCTION)
        gateway = Gateway(installation, "".join([*actions, ACTION.format(name="quick", url=url)]))
        for each in hanging:
            stack.callback(each.close)
        for number in range(4):
            for action in range(50):
                gateway.send(f"slow_{action}", number)
        wait_until(lambda: sum(each.count() for each in hanging) >= 100)

        for number in range(5):
            gateway.send("quick", number)
        wait_until(lambda: gateway.statuses("quick", 5) == {"applied": 5})
        assert "paused" in installation.call("ledger", "pause").stdout
        with psycopg.connect(installation.environment["DATABASE_URL"]) as database:
            [(connections,)] = database.execute(
                "SELECT count(*) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
    # One client at a time keeps the web process to a few.
    assert connections <= 2 * (worker.CONNECTIONS + 3) + 4
