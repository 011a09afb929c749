"""An upstream written with the official SDK, which speaks the newest protocol."""

import socket
import subprocess
import sys

import pytest

from approvals import actions
from approvals.connectors import catalogue

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]

SERVER = """
import socket, sys, uvicorn
from mcp.server import MCPServer

server = MCPServer("counter")

@server.tool()
def add(step: int = 2, label: str | None = None) -> int:
    with open("steps", "a") as steps:
        steps.write(f"{step}\\n")
    return step

if sys.argv[1:]:
    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
"""


@pytest.fixture(params=["command", "url"])
def address(request, tmp_path):
    (tmp_path / "counter.py").write_text(SERVER)
    if request.param == "command":
        yield f'command = ["{sys.executable}", "counter.py"]'
        return
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "counter.py", str(listener.fileno())]
        with subprocess.Popen(command, cwd=tmp_path, pass_fds=[listener.fileno()]) as server:
            yield f'url = "http://127.0.0.1:{listener.getsockname()[1]}/mcp"'
            server.kill()


def test_its_tool_is_an_action_with_its_own_schema_and_defaults(define, run, tmp_path, address):
    define(f"[upstreams.counter]\ntimeout_seconds = 120\n{address}")
    assert catalogue.prepare() == []
    assert set(actions.named("counter_add").schema()["properties"]) == {"step", "label"}
    plan = run("counter_add")
    assert (plan.status, plan.document.arguments) == ("applied", {})
    assert (tmp_path / "steps").read_text() == "2\n"
