import os
from dataclasses import dataclass, field

import pytest

from approvals import actions
from approvals.connectors import catalogue
from approvals.lifecycle import propose
from effects import redaction
from effects.testing import FaultProxy, loopback
from tests.approvals.connectors import notebook
from tests.approvals.connectors.samples import KEY, NOTES, REFUND, TOKEN

ALLOW_ALL = '[[rule]]\nname = "All"\nthen = "allow"\n'


@pytest.fixture
def define(settings, tmp_path, monkeypatch, _actions_last_one_test, _registrations_last_one_test):
    """`define(text, **variables)` loads an actions.toml, and returns the actions by name."""
    settings.COUNTERFOIL_HOME = tmp_path
    monkeypatch.setattr(redaction, "_secrets", ())
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def define(text, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        (tmp_path / "actions.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        catalogue.load()
        return actions.current()

    yield define
    catalogue.unload()


@pytest.fixture
def run(gateway):
    """`run(action, **arguments)` proposes, lets the worker do what is due and returns the plan."""
    gateway.activate(ALLOW_ALL)

    def run(action, operation_id="one", **arguments):
        plan, _ = propose.propose(gateway.agent, operation_id, action, arguments)
        gateway.work()
        plan.refresh_from_db()
        return plan

    return run


@dataclass
class Provider:
    url: str = ""
    requests: list = field(default_factory=list)
    replies: list = field(default_factory=list)  # For the next requests. After them, a 200.

    def answer(self, request):
        self.requests.append(request)
        return self.replies.pop(0) if self.replies else loopback.Reply.of(200, {"id": "re_1"})

    @property
    def writes(self):
        return [request for request in self.requests if request.method != "GET"]


@pytest.fixture
def provider():
    provider = Provider()
    with loopback.serving(provider.answer, lambda: None) as provider.url:
        yield provider


@pytest.fixture
def connect(define):
    def connect(text=NOTES, **variables):
        define(text, **{"NOTES_KEY": KEY, **variables})
        assert catalogue.prepare() == []
        return actions.current()

    return connect


@pytest.fixture
def lines(tmp_path):
    """What the server has written: its `notes`, or the process ID of each of its `starts`."""
    return lambda name: (
        (tmp_path / name).read_text().split("\n")[:-1] if (tmp_path / name).exists() else []
    )


@pytest.fixture
def remote(tmp_path):
    """The notebook over HTTP, behind a fault proxy."""

    def answer(request):
        if request.method != "POST":
            return loopback.Reply(405, b"", ())
        if "id" not in request.json:
            return loopback.Reply(202, b"", ())
        if request.json["method"] == "tools/call" and proxy.replies:
            return proxy.replies.pop(0)
        reply = notebook.answer(request.json, tmp_path)
        if request.json.get("params", {}).get("arguments") == {"text": "redirect"}:
            return loopback.Reply(307, b"", (("Location", "/mcp/"),))
        return loopback.Reply.of(200, reply)

    with loopback.serving(answer, lambda: None) as url, FaultProxy(url) as proxy:
        proxy.replies = []  # For the next calls, in place of the notebook's.
        yield proxy


@pytest.fixture
def refund(define, provider):
    """`refund(text, **variables)` loads a file that sends to `provider`, and returns its refund."""

    def refund(text=REFUND, **variables):
        return define(text, **{"PAY_URL": provider.url, "PAY_TOKEN": TOKEN, **variables})["refund"]

    return refund
