"""`/mcp` on a real server, with the official clients and the official conformance suite."""

import asyncio
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager
from fnmatch import fnmatchcase
from pathlib import Path

import httpx
import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from approvals.agents import Answer, Client
from effects.testing import FaultProxy, loopback
from effects.testing.proxy import NOT_FORWARDED
from tests.examples import EXAMPLES, PASSWORD, submit
from tests.real.mcp_hosts.upstream import RESULTS, TOOLS
from tests.requirements import require
from tests.servers import DEADLINE_SECONDS, PRODUCTION

pytestmark = pytest.mark.real

HOSTS = Path(__file__).with_name("mcp_hosts")
MANUAL = EXAMPLES.parent / "mcp.md"
ACTIONS = """
[actions.refund]
schema = {{ type = "object", properties.order.type = "string" }}
send.url = "{provider}/refunds"

[actions.slow_compute]
schema = {{ type = "object", properties.label.type = "string", properties.seconds.type = "number" }}
send.url = "{provider}/jobs"

[upstreams.test]
command = {command}
reads = {reads}
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    found = shutil.which("node") and shutil.which("npm")
    version = subprocess.check_output(["node", "--version"], text=True) if found else "v0."
    require(int(version[1:].partition(".")[0]) >= 22, "Needs Node 22 or newer, and npm, on PATH.")
    folder = shutil.copytree(HOSTS, tmp_path_factory.mktemp("node"), dirs_exist_ok=True)
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    subprocess.run(["npm", "ci", *options], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def site(installed):
    """A gateway that asks about every write. Its provider has no keys, so a repeat would show."""
    received = []

    def provide(request):
        received.append(request.json)
        return loopback.Reply.of(200, {"id": "re_1"})

    with ExitStack() as stack:
        provider = stack.enter_context(loopback.serving(provide, lambda: None))
        front = stack.enter_context(loopback.serving(lambda r: stand_in(site, r), lambda: None))
        site = stack.enter_context(installed(PRODUCTION, COUNTERFOIL_URL=front))
        shutil.copytree(HOSTS, site.folder / "suite")
        site.environment["COUNTERFOIL_APPS"] = "suite"
        site.front, site.received = front, received
        command = json.dumps([sys.executable, str(HOSTS / "upstream.py")])
        actions = ACTIONS.format(provider=provider, command=command, reads=json.dumps([*RESULTS]))
        (site.home / "actions.toml").write_text(actions)
        (site.folder / "policy.toml").write_text('[[rule]]\nname = "All"\nthen = "ask"')
        site.call("person", "add", "buyer", "--password-stdin", input=PASSWORD)
        site.call(
            "person", "add", "approver", "--role=approver", "--password-stdin", input=PASSWORD
        )
        site.call("policy", "activate", "policy.toml")
        site.token = site.call("agent", "add", "bot", "--for", "buyer").stdout.strip()
        site.agent = stack.enter_context(Client(site.start().url, site.token))
        options = {"follow_redirects": True, "timeout": DEADLINE_SECONDS, "trust_env": False}
        site.http = stack.enter_context(httpx.Client(**options))
        site.browser = stack.enter_context(httpx.Client(**options))
        submit(site.browser, site.browser.get(site.url), username="approver", password=PASSWORD)
        yield site


def approve(site, answer):
    assert answer.status == "awaiting_approval"
    page = site.browser.get(site.url + httpx.URL(answer.url).path)
    submit(site.browser, page, digest=answer.digest, decision="approve")


def stand_in(site, request):
    """Do what the suite cannot: send the token, name each write, and approve the short jobs."""
    headers = httpx.Headers([(name, value.strip()) for name, value in request.headers.items()])
    headers["Authorization"] = f"Bearer {site.token}"
    headers.pop("Content-Length", None)
    body, job = request.body, None
    match request.json:
        case {"params": {"name": "slow_compute", "arguments": job}} as call:
            job["operation_id"] = secrets.token_hex(8)
            body = json.dumps(call)
    url = site.url + request.target
    reply = site.http.request(request.method, url, headers=headers, content=body)
    if job and job["seconds"] < 60:
        approve(site, site.agent.get(job["operation_id"]))
    kept = [pair for pair in reply.headers.multi_items() if pair[0] not in NOT_FORWARDED]
    return loopback.Reply(reply.status_code, reply.content, tuple(kept))


@pytest.fixture
def lossy_url(site):
    """The address of `/mcp` behind a proxy that loses the reply to the first proposal."""
    with FaultProxy(site.url) as proxy:
        proxy.inject("after-commit-before-ack", when=lambda request: b'"refund"' in request.body)
        yield f"{proxy.url}/mcp"


@asynccontextmanager
async def python_host(url, token, mode="auto"):
    block = json.loads((EXAMPLES / "mcp-host/remote.json").read_text())["mcpServers"]["counterfoil"]
    assert httpx.URL(block["url"]).path == httpx.URL(url).path
    headers = {name: value.replace("TOKEN", token) for name, value in block["headers"].items()}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=DEADLINE_SECONDS, trust_env=False) as http,
        mcp.Client(streamable_http_client(url, http_client=http), mode=mode) as host,
    ):
        yield host


@pytest.mark.parametrize(("mode", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_python_client_proposes_waits_and_resends_with_one_effect(
    site, lossy_url, mode, revision
):
    def call(tool, **arguments):
        async def connect():
            async with python_host(lossy_url, site.token, mode) as host:
                assert host.protocol_version == revision
                return await host.call_tool(tool, {"operation_id": mode, **arguments})

        return Answer(**asyncio.run(connect()).structured_content)

    with pytest.raises(ExceptionGroup):
        call("refund", order=mode)
    approve(site, call("counterfoil_status", wait_seconds=0))
    assert call("refund", order=mode).replayed
    assert call("counterfoil_status", wait_seconds=25).status == "applied"
    assert call("refund", order=mode).result == {"id": "re_1"}
    assert site.received.count({"order": mode}) == 1


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_python_client_reads_a_question_and_replies(site, mode):
    name = f"asked-{mode}"

    async def converse():
        async with python_host(f"{site.url}/mcp", site.token, mode) as host:

            async def call(tool, **arguments):
                result = await host.call_tool(tool, {"operation_id": name, **arguments})
                return Answer(**result.structured_content)

            submit(site.browser, site.browser.get(f"{address}questions/"), question="Why?")
            (question,) = (await call("counterfoil_status", wait_seconds=25)).open_questions
            assert question.text == "Why?"
            return await call("counterfoil_reply", text="It came broken.", question=question.id)

    address = site.url + httpx.URL(site.agent.propose(name, "refund", {"order": name}).url).path
    assert asyncio.run(converse()).open_questions == []
    assert "It came broken." in site.browser.get(address).text


@pytest.mark.parametrize("kind", ["sdk", "task", "client"])
def test_the_typescript_clients_propose_wait_and_resend_with_one_effect(
    site, lossy_url, packages, kind
):
    with subprocess.Popen(
        ["node", packages / "host.mjs", kind, lossy_url, kind],
        env=os.environ | {"COUNTERFOIL_TOKEN": site.token},
        stdout=subprocess.PIPE,
    ) as host:
        try:
            approve(site, Answer.model_validate_json(host.stdout.readline()))
            done, resent = map(Answer.model_validate_json, host.stdout)
        finally:
            host.kill()

    assert done.status == "applied"
    assert (resent.replayed, resent.result) == (True, {"id": "re_1"})
    assert site.received.count({"order": kind}) == 1


def test_a_real_upstreams_result_reaches_the_python_client_on_both_transports(site):
    variables = {"COUNTERFOIL_URL": site.url, "COUNTERFOIL_TOKEN": site.token}
    command = mcp.StdioServerParameters(command=str(PRODUCTION), args=["mcp"], env=variables)

    approve(site, site.agent.propose("write", "test_write", {}))
    site.agent.wait("write", timeout_seconds=DEADLINE_SECONDS)

    async def compare():
        for connection in (python_host(f"{site.url}/mcp", site.token), mcp.Client(command)):
            async with connection as host:
                for name, given in RESULTS.items():
                    result = await host.call_tool(f"test_{name}", {})
                    result.meta.pop("io.modelcontextprotocol/serverInfo")
                    got = result.model_dump(
                        by_alias=True, exclude_none=True, exclude={"result_type"}
                    )
                    assert got == {"isError": False, "_meta": {}} | given

                written = await host.call_tool("test_write", {"operation_id": "write"})
                assert [each.type for each in written.content[1:]] == ["text", "image", "resource"]
                assert written.structured_content["result"] == TOOLS["write"]

    asyncio.run(compare())


def test_the_conformance_suite_passes_but_for_what_the_manual_lists(site, packages, tmp_path):
    suite = [packages / "node_modules/.bin/conformance", "server", f"--url={site.front}/mcp"]
    for selection in (
        ["--suite=all", "--spec-version=2025-06-18"],
        ["--requirements=2025-11-25"],
        ["--requirements=2026-07-28"],
    ):
        subprocess.run([*suite, *selection, f"--output-dir={tmp_path}"], check=False)
    checks = [
        (re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", file.parent.name)[1], check)
        for file in tmp_path.glob("*/checks.json")
        for check in json.loads(file.read_text())
    ]
    passing, _, table = MANUAL.read_text().partition("These scenarios pass")[2].partition("|---|")
    excused = re.findall("`(.+?)`", "".join(re.findall(r"^\|.+?\|", table, re.MULTILINE)))

    def is_excused(name):
        return any(fnmatchcase(name, pattern) for pattern in excused)

    applying = [(scenario, check) for scenario, check in checks if not is_excused(scenario)]
    faults = {
        f"{scenario}:{check['id']}": check.get("errorMessage")
        for scenario, check in applying
        if check["status"] in ("FAILURE", "WARNING")
    }
    assert {name: error for name, error in faults.items() if not is_excused(name)} == {}
    assert {scenario for scenario, _ in applying} == set(re.findall(r"`([\w-]+)`", passing))
