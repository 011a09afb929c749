import os
from dataclasses import dataclass, field

import pytest

from approvals import actions
from approvals.connectors import catalogue
from approvals.lifecycle import propose
from effects import redaction
from effects.testing import loopback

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
