import json
import re
import shlex

import httpx
import pytest
from django.contrib.auth.models import User

from approvals.administration import agents, people
from approvals.authority import policies
from approvals.lifecycle import decide, propose, revisions
from approvals.models import Agent, Approval, Plan, PolicyRevision
from effects.models import Event
from effects.web.roles import Role, roles_of
from erp_mock import faults
from erp_mock.demo import seed, welcome
from erp_mock.demo.scenarios.stage import work
from erp_mock.models import Delivery, Receipt
from tests.erp_mock.client import uses_erp

ALLOW_ALL = '[[rule]]\nname = "All"\naction = "purchase_order"\nthen = "allow"\n'


def assert_they_work(secrets):
    assert agents.authenticate(secrets.token) == seed.agent()
    for name, password in secrets.passwords.items():
        person = people.find(name)
        assert person.check_password(password)
        assert roles_of(person) == {seed.PEOPLE[name]}


@uses_erp
def test_the_first_start_fills_the_inbox_and_leaves_the_erp_empty(demo_erp):
    secrets = seed.seed()
    assert list(secrets.passwords) == list(seed.PEOPLE)
    assert_they_work(secrets)
    work()
    assert [plan.status for plan in Plan.objects.all()] == ["awaiting_approval"] * 7
    assert not Delivery.objects.exists()
    stored = str([*Event.objects.values(), *User.objects.values(), *Agent.objects.values()])
    assert not any(each in stored for each in [secrets.token, *secrets.passwords.values()])

    first, _ = propose.propose(seed.agent(), "first-order", **welcome.FIRST_ORDER)
    assert Plan.objects.filter(payee=first.payee).count() == 1


@uses_erp
def test_the_demos_people_can_finish_the_chain_that_the_first_start_began(demo_erp):
    seed.seed()
    plan = Plan.objects.get(id=f"{seed.AGENT}/server-room")
    for name in ("facilities-owner", "cfo"):
        work()
        assert not Delivery.objects.exists()
        assert f"It is the turn of {name}." in Plan.objects.get(id=plan.id).detail
        decide.approve(plan.id, people.find(name), plan.digest)
    work()
    lines = Receipt.objects.get().request["lines"]
    assert [line["cost_centre"] for line in lines] == ["it", "it", "facilities"]


@uses_erp
def test_the_first_start_approves_nothing_for_a_person_who_was_there_before(demo_erp):
    people.add("it-owner", roles=[Role.APPROVER], groups=["owner-it"], actor="engineer")
    seed.seed()
    assert (Plan.objects.count(), Approval.objects.count()) == (7, 0)


@uses_erp
def test_a_second_start_changes_nothing(demo_erp):
    secrets, events = seed.seed(), Event.objects.count()
    assert seed.seed() is None
    assert Event.objects.count() == events
    assert_they_work(secrets)


@pytest.mark.extended
@uses_erp
@pytest.mark.parametrize(
    ("module", "name"),
    [(agents, "add"), (propose, "propose"), (decide, "approve"), (agents, "rotate")],
)
def test_a_start_that_was_cut_off_is_finished_by_the_next(demo_erp, monkeypatch, module, name):
    real = getattr(module, name)

    def then_cut_off(*args, **kwargs):
        real(*args, **kwargs)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module, name, then_cut_off)
        seed.seed()
    secrets = seed.seed()
    assert list(secrets.passwords) == list(seed.PEOPLE)
    assert_they_work(secrets)
    assert [model.objects.count() for model in (Plan, Agent, PolicyRevision)] == [7, 1, 1]
    assert Approval.objects.count() == 1


@uses_erp
def test_what_was_set_up_before_the_first_start_stays_as_it_is(demo_erp):
    own = revisions.activate(ALLOW_ALL, author="engineer")
    approver = people.add("approver", password="a password of my own", actor="engineer")
    token = agents.add(seed.AGENT, people.add("buyer", actor="engineer"), actor="engineer")
    secrets = seed.seed()
    assert_they_work(secrets)
    assert policies.active() == own
    assert people.find("approver").password == approver.password
    assert agents.authenticate(token).name == seed.AGENT != seed.agent().name
    assert not Plan.objects.exists()
    assert re.search(r" approver +\(yours, unchanged\)", welcome.text("http://localhost", secrets))


@uses_erp
def test_an_outage_costs_a_sample_and_not_the_start(demo_erp):
    faults.arm("outage")
    assert_they_work(seed.seed())
    assert Plan.objects.count() == 6


@pytest.mark.slow
def test_the_printed_call_works_and_a_restart_says_how_to_get_new_secrets(demo_server):
    words = shlex.split(re.search(r"curl .*", demo_server.output)[0])
    headers = dict(words[i + 1].split(": ") for i, word in enumerate(words) if word == "-H")

    def call():
        return httpx.request(words[2], words[3], headers=headers, content=words[-1], **options)

    options = {"timeout": 60, "trust_env": False}
    answer = call()
    assert (answer.status_code, answer.json()["status"]) == (201, "awaiting_approval")
    assert json.loads(answer.json()["plan"])["arguments"]["amount_minor"] == 1_250_000

    demo_server.stop()
    demo_server.start()
    assert "cfa_" not in demo_server.output
    assert call().json()["replayed"] is True
    commands = re.findall(r"^ +counterfoil-demo (.*)", demo_server.output, re.MULTILINE)
    _, token = (demo_server.run(*command.split()).stdout.strip() for command in commands)
    headers["Authorization"] = f"Bearer {token}"
    assert call().status_code == 200
