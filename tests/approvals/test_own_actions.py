"""The first action of docs/actions.md, in the stand-alone server and in a project of one's own."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from approvals.agents import Client
from effects.testing import FakeProvider, FaultProxy
from tests.examples import EXAMPLES, approve, carry_out, set_up
from tests.servers import PRODUCTION, Installation, wait_until

CREDIT = {"customer_id": "C-7", "amount_minor": 2500}
# A checkout keeps its templates outside the apps, where a wheel keeps them inside.
IN_A_CHECKOUT = f"""
TEMPLATES[0]["DIRS"] = [{str(EXAMPLES.parents[1] / "templates")!r}]
STATICFILES_DIRS = [{str(EXAMPLES.parents[1] / "static")!r}]
"""


@pytest.fixture
def provider():
    provider = FakeProvider()
    with provider.serve() as url, FaultProxy(url) as provider.proxy:
        yield provider


def test_the_guide_shows_the_first_action_whole_in_under_thirty_lines():
    source = (EXAMPLES / "first_action" / "helpdesk" / "actions.py").read_text()
    assert source in (EXAMPLES.parent / "actions.md").read_text()
    assert len(source.splitlines()) < 30


@pytest.mark.slow
def test_the_first_action_survives_a_lost_reply_under_serve(install, provider):
    url = f"{provider.proxy.url}/effects"
    site = install(PRODUCTION, COUNTERFOIL_APPS="helpdesk", CREDITS_URL=url)
    token = set_up(site, "first_action")
    provider.proxy.inject("after-commit-before-ack")
    with Client(site.start().url, token) as agent:
        assert carry_out(agent, "one", "credit", **CREDIT).status == "applied"
    assert len(provider.proxy.requests) == 2
    assert [effect.arguments for effect in provider.effects] == [CREDIT | {"currency": "EUR"}]


@pytest.mark.slow
def test_the_first_action_runs_in_a_django_project_of_ones_own(tmp_path, provider):
    shop = Installation(Path(sys.executable).with_name("django-admin"), tmp_path)
    del shop.environment["COUNTERFOIL_HOME"]
    shop.environment |= {
        "DJANGO_SETTINGS_MODULE": "shop_settings",
        "PYTHONPATH": os.fspath(tmp_path),
        "SHOP_SECRET_KEY": "only for this test",
        "SHOP_URL": shop.url,
        "CREDITS_URL": f"{provider.proxy.url}/effects",
    }
    for example in ("own_project", "first_action"):
        shutil.copytree(EXAMPLES / example, tmp_path, dirs_exist_ok=True)
    with (tmp_path / "shop_settings.py").open("a") as settings:
        settings.write(IN_A_CHECKOUT)
    shop.run("check", "--fail-level=WARNING")
    shop.run("migrate")
    token = set_up(shop, "first_action")

    def listens():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", shop.port)) == 0

    command = [shop.script, "runserver", f"127.0.0.1:{shop.port}", "--noreload"]
    with subprocess.Popen(command, env=shop.environment) as server:
        try:
            wait_until(listens)
            with Client(f"{shop.url}/counterfoil", token) as agent:
                approve(agent.propose("one", "credit", CREDIT))
                shop.run("worker", "--once")
                assert (agent.get("one").status, provider.count()) == ("applied", 1)
        finally:
            server.kill()
