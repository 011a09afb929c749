import hashlib
import json

import pytest
from django.db import connection

import approvals
from approvals.administration import agents
from approvals.api import advice
from approvals.lifecycle import amendments
from approvals.models import Plan
from approvals.statuses import Status
from effects import EffectRejected, seam
from effects.models import Event
from tests.approvals.api.conftest import ORDER, Api, problem

commits = pytest.mark.django_db(transaction=True)


class Balance(approvals.Action):
    name = "balance"
    read_only = True

    class Arguments(approvals.Arguments):
        account: str

    def query(self, arguments):
        if arguments["account"] == "offline":
            raise ConnectionError("password=not-for-agents")
        return {"amount_minor": 2**63 - 1}


def test_a_proposal_is_answered_with_its_plan_and_a_link(api, settings):
    response = api.propose()

    answer = response.json()
    assert response.status_code == 201
    assert (answer["status"], answer["final"], answer["replayed"]) == (
        "awaiting_approval",
        False,
        False,
    )
    assert answer["digest"] == hashlib.sha256(answer["plan"].encode()).hexdigest()
    assert json.loads(answer["plan"])["arguments"] == ORDER | {"currency": "EUR"}
    assert answer["url"].startswith(settings.COUNTERFOIL_URL)
    assert answer["url"] in answer["next"]
    assert answer["expires_at"].endswith("Z")
    assert "no-store" in response["Cache-Control"]


def test_the_same_call_is_a_replay_and_another_is_a_conflict(api):
    first, again, other = api.propose(), api.propose(), api.propose(amount_minor=1)

    assert again.status_code == 200
    assert again.json() == first.json() | {"replayed": True}
    assert problem(other) == (409, "conflict")
    assert "arguments.amount_minor" in other.json()["detail"]


def test_a_denied_proposal_is_created_and_final(api, gateway):
    gateway.activate('[[rule]]\nname = "No"\naction = "transfer"\nthen = "deny"')

    response = api.propose()

    assert response.status_code == 201
    assert (response.json()["reason"], response.json()["final"]) == ("policy_denied", True)


def test_a_business_key_is_not_got_round_by_a_new_id(api, gateway):
    gateway.transfer.business_key = ("payee",)
    api.propose("one")

    assert problem(api.propose("two")) == (409, "duplicate")


@commits
def test_an_applied_operation_carries_the_destinations_result_exactly(api, gateway):
    gateway.transfer.receipt = lambda key: {"amount_minor": 2**63 - 1}
    api.propose(amount_minor=2**63 - 1)
    gateway.approve(Plan.objects.get())
    gateway.work()

    answer = api.get().json()

    assert (answer["status"], answer["result"]) == ("applied", {"amount_minor": 2**63 - 1})
    assert '"amount_minor":9223372036854775807' in answer["plan"]
    assert problem(api.withdraw()) == (409, "conflict")
    assert len(gateway.transfer.effects) == 1


@commits
def test_a_refusal_by_the_destination_is_not_applied_with_its_reason(api, gateway):
    gateway.transfer.faults = [EffectRejected("The payee changed.", reason="stale")]
    api.propose(amount_minor=1)
    gateway.work()

    answer = api.get().json()

    assert (answer["status"], answer["reason"], answer["result"]) == ("not_applied", "stale", None)


def test_withdrawing_is_repeatable(api):
    api.propose()

    assert [api.withdraw().json()["status"] for _ in range(2)] == ["withdrawn", "withdrawn"]


def test_a_superseded_plan_points_to_a_successor_that_no_agent_could_have_named(api, gateway):
    api.propose()
    plan = Plan.objects.get()
    amendments.amend(plan.id, gateway.approver, plan.digest, ORDER | {"amount_minor": 900_000})

    answer = api.get().json()

    successor = answer["successor"]
    assert answer["status"] == "superseded" and successor in answer["next"]
    assert api.get(successor).json()["status"] == "awaiting_approval"
    assert problem(api.propose(successor)) == (422, "invalid")
    assert api.withdraw(successor).json()["status"] == "withdrawn"


@pytest.mark.parametrize("ask", [Api.get, Api.propose])
@pytest.mark.parametrize("amount_minor", [1, 1_250_000])
def test_a_plan_past_its_expiry_is_expired_though_no_worker_runs(
    api, monkeypatch, ask, amount_minor
):
    monkeypatch.setitem(ORDER, "amount_minor", amount_minor)
    api.propose()
    expires_at = Plan.objects.get().expires_at
    monkeypatch.setattr(seam.world, "now", lambda: expires_at)

    assert ask(api).json()["status"] == Plan.objects.get().status == "expired"


@pytest.mark.parametrize("status", [s for s in Status if s is not Status.SUPERSEDED])
def test_only_an_operation_that_had_no_effect_invites_a_new_one(gateway, status):
    sentence = advice._BY_STATUS[status]

    without_effect = status in (Status.NOT_APPLIED, Status.EXPIRED, Status.WITHDRAWN)
    assert ("under a new operation ID" in sentence) == without_effect
    assert ("do not" in sentence) != without_effect


def test_an_agent_sees_only_its_own_operations(api, gateway):
    other = Api(agents.add("other", gateway.subject, actor="test"))
    api.propose()

    assert problem(other.get()) == problem(other.withdraw()) == (404, "not_found")
    assert problem(other.get("bot/one")) == (404, "not_found")
    assert other.propose(amount_minor=7).status_code == 201


def test_the_listing_holds_what_the_delegation_covers(api, gateway):
    approvals.register(Balance)
    agents.delegate("bot", agents.Grant(["transfer", "balance"]), actor="test")

    balance, transfer = api.send("GET", "actions").json()["actions"]

    assert (balance["read_only"], transfer["read_only"]) == (True, False)
    assert transfer["arguments_schema"] == gateway.transfer.schema()
    agents.revoke_delegation("bot", actor="test")
    assert api.send("GET", "actions").json() == {"actions": []}


def test_a_read_passes_straight_through_and_leaves_no_record(api):
    approvals.register(Balance)
    events = Event.objects.count()

    response = api.send("POST", "reads/balance", {"arguments": {"account": "main"}})

    assert response.json() == {"action": "balance", "result": {"amount_minor": 2**63 - 1}}
    assert Event.objects.count() == events


def test_a_read_is_refused_for_the_same_causes_as_a_proposal(api, gateway):
    approvals.register(Balance)

    def read(action, **arguments):
        return api.send("POST", f"reads/{action}", {"arguments": arguments})

    assert problem(read("balance", account=1)) == (422, "invalid")
    assert problem(read("transfer", **ORDER)) == (422, "invalid")
    offline = read("balance", account="offline")
    assert problem(offline) == (503, "destination_unavailable")
    assert b"not-for-agents" not in offline.content
    agents.delegate("bot", agents.Grant(["transfer"]), actor="test")
    assert problem(read("balance", account="main")) == (403, "not_delegated")
    assert gateway.transfer.sends == 0


@commits
def test_a_host_projects_atomic_requests_do_not_wrap_the_api(api, gateway, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    gateway.transfer.read = lambda arguments: approvals.Reading(
        facts={"in_transaction": connection.in_atomic_block}
    )

    assert json.loads(api.propose().json()["plan"])["facts"] == {"in_transaction": False}


def test_the_limits_have_defaults_for_a_host_project(api, settings):
    del settings.COUNTERFOIL_RATE_PER_MINUTE, settings.COUNTERFOIL_MAX_WAITERS

    assert api.propose().status_code == 201
    assert api.get("one?wait=0.01").status_code == 200


def test_the_openapi_document_is_public_and_names_every_route(client):
    document = client.get("/api/v1/openapi.json").json()

    assert {path: sorted(methods) for path, methods in document["paths"].items()} == {
        "/api/v1/actions": ["get"],
        "/api/v1/operations/{operation_id}": ["get", "put"],
        "/api/v1/operations/{operation_id}/replies": ["post"],
        "/api/v1/operations/{operation_id}/withdraw": ["post"],
        "/api/v1/reads/{action}": ["post"],
        "/api/v1/files": ["post"],
        "/api/v1/sequences/{sequence_id}": ["get", "put"],
        "/api/v1/sequences/{sequence_id}/withdraw": ["post"],
    }
