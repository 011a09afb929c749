"""The examples under docs/, each as its own process, against the demo's real server."""

import asyncio
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import httpx
import mcp
import pytest

from approvals.agents.schemas import MAX_FILE_BYTES
from approvals.api.bodies import MAX_BODY_BYTES
from tests.requirements import require
from tests.servers import DEADLINE_SECONDS, DEMO, SCRIPTS

DOCS = Path(__file__).parents[3] / "docs"
EXAMPLES = DOCS / "examples"
ORDER = {"supplier_id": "SUP-42", "amount_minor": 1_250_000, "currency": "EUR"}
PASSWORD = "only for this test"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(installed):
    with installed(DEMO) as site:
        site.start()
        site.run("person", "add", "checker", "--role=approver", "--password-stdin", input=PASSWORD)
        site.token = site.run("agent", "add", "example", "--for", "buyer").stdout.strip()
        site.variables = {"COUNTERFOIL_URL": site.url, "COUNTERFOIL_TOKEN": site.token}
        yield site


@pytest.fixture
def new_orders(site):
    def count():
        return len(json.loads(site.run("erp", "orders", "--json").stdout))

    before = count()
    return lambda: count() - before


def approve(site, url):
    with httpx.Client(base_url=site.url, timeout=DEADLINE_SECONDS) as browser:

        def submit(address, **fields):
            page = browser.get(address).text
            hidden = dict(re.findall(r'name="(csrfmiddlewaretoken|digest)" value="(\w+)"', page))
            assert browser.post(address, data=hidden | fields).status_code in (302, 303)

        submit("/accounts/login/", username="checker", password=PASSWORD)
        submit(url, decision="approve")


@contextmanager
def running(site, folder, example, *arguments):
    command = [sys.executable, EXAMPLES / example, *arguments]
    with subprocess.Popen(
        command, cwd=folder, env=site.variables, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def link(process):
    return process.stdout.readline().split()[-1]


def last_line(process):
    output, _ = process.communicate(timeout=DEADLINE_SECONDS)
    assert process.returncode == 0
    return output.splitlines()[-1]


def test_the_client_example_orders_once_however_often_it_runs(site, tmp_path, new_orders):
    example = (site, tmp_path, "client/order.py", "1001", "1250000")

    with running(*example) as first:
        approve(site, link(first))
        outcome = last_line(first)
    with running(*example) as second:
        assert last_line(second) == outcome

    assert outcome.startswith("applied") and new_orders() == 1


@pytest.mark.real
@pytest.mark.parametrize(
    ("example", "needs"),
    [
        ("langgraph/graph.py", "langgraph.checkpoint.sqlite"),
        ("pydantic-ai/agent.py", "pydantic_ai"),
    ],
)
def test_an_agent_killed_while_it_waits_resumes_in_a_new_process_with_one_effect(
    site, tmp_path, new_orders, example, needs
):
    require(find_spec(needs), f"{needs} is in the dependency group `real`.")
    with running(site, tmp_path, example, "steel") as first:
        url = link(first)
    assert first.returncode == -9 and new_orders() == 0

    site.run("erp", "fault", "after-commit-before-ack")
    with running(site, tmp_path, example, "steel") as second:
        assert link(second) == url
        approve(site, url)
        told = json.loads(last_line(second))
    with running(site, tmp_path, example, "steel") as third:
        assert json.loads(last_line(third)) == told

    assert (told["status"], told["url"], new_orders()) == ("applied", url, 1)


def test_the_mcp_configuration_connects_the_official_client(site, tmp_path, new_orders):
    block = json.loads((EXAMPLES / "mcp-host/mcp.json").read_text())["mcpServers"]["counterfoil"]
    server = mcp.StdioServerParameters(
        command=str(SCRIPTS / block["command"]),
        args=block["args"],
        env={name: site.variables[name] for name in block["env"]},
        cwd=tmp_path,
    )

    async def order():
        async with mcp.Client(server) as host:
            call = ("purchase_order", ORDER | {"operation_id": "over-mcp"})
            answer = (await host.call_tool(*call)).structured_content
            approve(site, answer["url"])
            while not answer["final"]:
                answer = (await host.call_tool(*call)).structured_content
            return answer

    assert asyncio.run(order())["status"] == "applied"
    assert new_orders() == 1


def test_the_curl_lines_of_the_reference_work(site):
    script = re.search(r"```sh\n(.*?)```", (DOCS / "api.md").read_text(), re.DOTALL)[1]
    commands = [shlex.split(line) for line in script.replace("\\\n", "").splitlines()]
    assert [command[0] for command in commands] == ["curl"] * 3

    output = subprocess.check_output(
        ["sh", "-ec", script], env=site.environment | site.variables, stderr=subprocess.DEVNULL
    )

    statuses = re.findall(rb'"status": "(\w+)"', output)
    assert statuses == [b"awaiting_approval", b"awaiting_approval", b"withdrawn"]


@pytest.mark.parametrize("chunked", [False, True])
def test_the_real_server_reads_a_body_up_to_the_limit_and_no_further(site, chunked):
    def put(size):
        body = json.dumps({"action": "purchase_order", "arguments": ORDER}).encode().rjust(size)
        return httpx.put(
            f"{site.url}/api/v1/operations/size-{size}-{chunked}",
            content=iter([body[:9], body[9:]]) if chunked else body,
            headers={"Authorization": f"Bearer {site.token}"},
            timeout=DEADLINE_SECONDS,
        )

    assert put(MAX_BODY_BYTES).status_code == 201
    assert put(MAX_BODY_BYTES + 1).json()["code"] == "too_large"
    assert put(MAX_BODY_BYTES * 20).json()["code"] == "too_large"


@pytest.mark.parametrize("chunked", [False, True])
def test_the_real_server_stores_a_file_up_to_the_limit_and_no_further(site, chunked):
    def post(size):
        body = b"%d" % chunked * size
        return httpx.post(
            f"{site.url}/api/v1/files",
            content=iter([body[:9], body[9:]]) if chunked else body,
            headers={"Authorization": f"Bearer {site.token}"},
            timeout=DEADLINE_SECONDS,
        ).json()

    assert post(MAX_FILE_BYTES)["size"] == MAX_FILE_BYTES
    assert post(MAX_FILE_BYTES + 1)["code"] == post(MAX_FILE_BYTES * 3)["code"] == "too_large"


@pytest.mark.parametrize(
    "rest", [b"Content-Length: 8\r\n\r\nhalf", b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"]
)
def test_the_real_server_stores_no_file_that_was_cut_short(site, rest):
    start = f"POST /api/v1/files HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {site.token}"
    with socket.create_connection(("127.0.0.1", site.port), DEADLINE_SECONDS) as line:
        line.sendall(start.encode() + b"\r\n" + rest)
        line.shutdown(socket.SHUT_WR)
        with line.makefile("rb") as answer:
            assert b'"code": "incomplete"' in answer.read()


@pytest.mark.real
def test_schemathesis_finds_no_fault_and_no_answer_outside_the_document(site, tmp_path):
    require(shutil.which("uv"), "uv is not installed.")
    # It needs an older jsonschema-rs than the gateway, so the two cannot share an environment.
    uv = ["uv", "run", "--no-project", "--python", sys.executable, "--with=schemathesis==4.32.5"]
    configuration = EXAMPLES / "schemathesis/schemathesis.toml"
    document = f"{site.url}/api/v1/openapi.json"
    token = site.run("agent", "add", "fuzzer", "--for", "buyer").stdout.strip()

    result = subprocess.run(
        [*uv, "schemathesis", "--config-file", configuration, "run", document],
        cwd=tmp_path,
        env={
            **os.environ,
            "COUNTERFOIL_URL": site.url,
            "COUNTERFOIL_TOKEN": token,
            "SCHEMATHESIS_HOOKS": str(configuration.with_name("hooks.py")),
        },
        capture_output=True,
        text=True,
    )

    assert result.returncode == 0, result.stdout + result.stderr
    assert "Tested: 10" in result.stdout
    assert "Traceback" not in site.output
    plans = site.run("shell", "-v0", "-c", "print(Plan.objects.filter(agent='fuzzer').count())")
    assert int(plans.stdout) > 0, "No generated call got as far as a plan."


def test_the_guide_to_sequences_orders_and_pays(site, new_orders, tmp_path):
    [code] = re.findall(r"```python\n(.*?)```", (DOCS / "sequences.md").read_text(), re.DOTALL)
    (script := tmp_path / "buy.py").write_text(code)
    with running(site, tmp_path, script) as process:
        approve(site, process.stdout.readline().strip())
        assert process.communicate(timeout=DEADLINE_SECONDS)[0].startswith("applied ")
    latest = json.loads(site.run("erp", "orders", "--json").stdout)[-1]
    assert (new_orders(), latest["state"]) == (1, "paid")
