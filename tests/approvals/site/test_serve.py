import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from approvals.site.supervisor import next_delay
from tests.servers import DEADLINE_SECONDS, DEMO, PRODUCTION, free_port, wait_until


def get(url, headers=None):
    return httpx.get(url, headers=headers, timeout=DEADLINE_SECONDS, trust_env=False)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.extended
def test_the_demo_serves_once_it_says_so_and_ctrl_c_stops_every_process(demo_server):
    assert f"Counterfoil is running at {demo_server.url} " in demo_server.output
    assert get(f"{demo_server.url}/accounts/login/").status_code == 200
    assert get(f"{demo_server.url}/static/admin/css/base.css").status_code == 200
    assert (demo_server.home / "erp.url").read_text().endswith(f":{demo_server.port + 1}")
    assert demo_server.child("worker")

    os.killpg(demo_server.process.pid, signal.SIGINT)

    assert demo_server.process.wait(DEADLINE_SECONDS) == 0
    assert demo_server.processes() == {}
    assert "Traceback" not in demo_server.output


@pytest.mark.extended
def test_children_that_die_come_back_and_none_outlives_a_killed_supervisor(demo_server):
    victims = {name: demo_server.child(name) for name in ["gunicorn", "worker", "erp"]}

    for pid in victims.values():
        os.kill(pid, signal.SIGKILL)

    wait_until(
        lambda: all(demo_server.child(name) not in {None, victims[name]} for name in victims)
    )
    wait_until(lambda: is_listening(demo_server.port + 1))
    assert get(f"{demo_server.url}/healthz").status_code == 200
    assert "The mock ERP was killed by signal 9. It starts again in" in demo_server.output

    demo_server.process.kill()

    wait_until(lambda: not demo_server.processes())


@pytest.mark.extended
def test_production_says_what_to_do_first_and_keeps_its_data_across_a_restart(install):
    site = install(PRODUCTION).start("--no-worker")
    assert "counterfoil person add APPROVER" in site.output
    assert [site.child("worker"), site.child("erp")] == [None, None]
    key = (site.home / "secret-key").read_text()

    code = "User.objects.create(username='approver'); print(settings.COUNTERFOIL_URL)"
    beside = site.call("shell", "-v0", "-c", f"from django.conf import settings; {code}")
    site.process.terminate()

    assert beside.stdout == f"{site.url}\n"
    assert site.process.wait(DEADLINE_SECONDS) == 0
    assert site.processes() == {}

    site.kill()
    site.start("--no-worker")

    assert "person add" not in site.output
    assert (site.home / "secret-key").read_text() == key


@pytest.mark.extended
def test_the_start_says_how_much_work_a_missing_action_strands(install):
    site = install(PRODUCTION)
    propose_under_a_passing_action = """
import approvals
from approvals.administration import agents
from approvals.lifecycle import propose, revisions

class Passing(approvals.Action):
    name, Arguments, send = "passing", approvals.Arguments, lambda self, plan, idempotency_key: 1

approvals.register(Passing)
agents.add("bot", User.objects.create(username="buyer"), actor="test")
revisions.activate('rule = [{ name = "All", then = "ask" }]', author="test")
propose.propose(Agent.objects.get(), "one", "passing", {})
"""
    site.call("shell", "-c", propose_under_a_passing_action)
    assert "passing has been removed, so 1 open plan cannot" in site.start("--no-worker").output


@pytest.mark.extended
@pytest.mark.parametrize(("offset", "purpose"), [(0, ""), (1, ", which the mock ERP needs,")])
def test_a_port_in_use_is_one_line(install, offset, purpose):
    site = install(DEMO)

    with socket.create_server(("127.0.0.1", site.port + offset)):
        result = site.call("serve", "--port", site.port, check=False)

    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.splitlines() == [
        f"CommandError: Port {site.port + offset}{purpose} is in use. Choose another with --port."
    ]
    assert not (site.home / "server.url").exists()


@pytest.mark.slow
def test_a_second_demo_on_another_port_leaves_the_first_its_erp(demo_server):
    result = demo_server.run("serve", "--port", free_port(), check=False)

    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"is already running, at {demo_server.url}." in line
    assert (demo_server.home / "erp.url").read_text().endswith(f":{demo_server.port + 1}")


@pytest.mark.postgresql
def test_many_threads_share_a_few_connections(install):
    import psycopg

    site = install(PRODUCTION, COUNTERFOIL_WEB_CONNECTIONS="2").start("--no-worker")

    with httpx.Client(trust_env=False, timeout=60) as client, ThreadPoolExecutor(40) as pool:
        responses = list(pool.map(client.get, [f"{site.url}/healthz"] * 200))

    assert {response.status_code for response in responses} == {200}
    with psycopg.connect(site.environment["DATABASE_URL"]) as database:
        (others,) = database.execute(
            "SELECT count(*) - 1 FROM pg_stat_activity"
            " WHERE datname = current_database() AND backend_type = 'client backend'"
        ).fetchone()
    assert 1 <= others <= 2


def test_restarts_slow_down_while_a_child_keeps_dying_and_speed_up_once_it_has_lived():
    delays = [0]
    for _ in range(8):
        delays.append(next_delay(delays[-1], ran_seconds=1))

    assert delays[1:] == [0.5, 1, 2, 4, 8, 16, 30, 30]
    assert next_delay(30, ran_seconds=3600) == 0.5


@pytest.mark.extended
def test_at_an_https_address_only_the_health_check_is_served_without_the_proxy(install):
    site = install(PRODUCTION, COUNTERFOIL_URL="https://gate.example.com").start("--no-worker")
    proxied = {"Host": "gate.example.com", "X-Forwarded-Proto": "https"}

    page = get(f"{site.url}/accounts/login/", headers=proxied)

    assert "Counterfoil is running at https://gate.example.com " in site.output
    assert page.status_code == 200
    assert "Secure" in page.headers["Set-Cookie"]
    assert page.headers["Strict-Transport-Security"].startswith("max-age=31536000")
    assert get(f"{site.url}/accounts/login/").status_code == 301
    assert get(f"{site.url}/healthz").status_code == 200
