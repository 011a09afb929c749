import asyncio
import subprocess
import sys
from types import MappingProxyType

import httpx
import pytest

from approvals.agents import AsyncClient, Client, GatewayError, NoAnswer, Status
from approvals.agents.protocol import Calls, Request
from approvals.models import Plan
from effects import InvalidInput, UsageError
from tests.approvals.api.conftest import ORDER


def test_an_order_goes_from_proposal_to_typed_result(agent, gateway):
    answer = agent.propose("one", "transfer", ORDER, note="Stock is low.")
    assert answer.status is Status.AWAITING_APPROVAL
    assert not agent.wait("one", timeout_seconds=0.05).final

    gateway.approve(Plan.objects.get())
    gateway.work()

    assert agent.wait("one").result == {"transfer_number": "T-1"}
    assert agent.get("one").expires_at.tzinfo


def test_the_providers_id_comes_back_as_the_reference(agent, gateway):
    gateway.transfer.receipt = lambda key: {"provider_operation_id": "T-1"}
    assert agent.propose("one", "transfer", ORDER | {"amount_minor": 1}).reference is None

    gateway.work()

    assert agent.get("one").reference == "T-1"


def test_keys_reach_the_action_in_the_order_given(agent, indexes):
    arguments = {"keys": MappingProxyType({"tenant": 1, "created": -1})}

    agent.propose("one", "add_index", arguments)
    agent.read("explain", arguments)

    assert indexes == [["tenant", "created"]] * 2


def test_the_async_client_does_all_that_the_sync_one_does(proxy, gateway):
    proxy.inject("after-commit-before-ack")

    async def walk():
        async with AsyncClient(proxy.url, gateway.token) as client:
            assert [action.name for action in await client.actions()] == ["balance", "transfer"]
            assert await client.read("balance", {"account": "a"}) == {"amount_minor": 2**63 - 1}
            await client.propose("one", "transfer", ORDER)
            assert not (await client.get("one")).final
            waiting = asyncio.create_task(client.wait("one"))
            await client.withdraw("one")
            return await waiting

    assert asyncio.run(walk()).status is Status.WITHDRAWN


@pytest.mark.parametrize("fault", ["before-commit", "after-commit-before-ack", "500-after-commit"])
def test_a_call_that_fails_on_the_way_is_repeated_with_one_effect(agent, proxy, gateway, fault):
    proxy.inject(fault, times=2)

    answer = agent.propose("one", "transfer", ORDER | {"amount_minor": 1})
    gateway.work()

    assert answer.status is Status.APPROVED
    assert (len(proxy.requests), gateway.transfer.sends) == (3, 1)


def test_a_refusal_is_raised_at_once_with_its_code_and_field(agent, proxy):
    with pytest.raises(GatewayError) as caught:
        agent.propose("one", "transfer", ORDER | {"amount_minor": 1.0})

    error = caught.value
    assert (error.status, error.code, error.field) == (422, "invalid", "arguments.amount_minor")
    assert len(proxy.requests) == 1


@pytest.mark.parametrize("operation_id", ["", "..", "a/withdraw", "a?b", "a\n", "\ud800", None])
def test_an_id_cannot_change_the_route(agent, proxy, operation_id):
    with pytest.raises(InvalidInput, match="operation_id"):
        agent.withdraw(operation_id)
    assert not proxy.requests


def refusal(status, code, **headers):
    body = {"type": "about:blank", "title": "", "status": status, "code": code, "detail": "No."}
    return httpx.Response(status, json=body, headers=headers)


def test_retry_after_is_honoured_while_patience_lasts():
    call = Calls(retry_seconds=600).get("one")
    next(call)

    assert call.send(refusal(429, "rate_limited", **{"Retry-After": "7"})) >= 7
    assert isinstance(next(call), Request)
    with pytest.raises(GatewayError, match=r"No\."):
        call.send(refusal(429, "rate_limited", **{"Retry-After": "601"}))


def test_a_refused_repeat_does_not_pass_for_a_refusal_of_a_lost_call():
    call = Calls(retry_seconds=600).propose("one", "transfer", ORDER, "")
    next(call)
    call.send(httpx.ReadTimeout("lost"))
    next(call)

    with pytest.raises(NoAnswer, match="may have been recorded"):
        call.send(refusal(429, "rate_limited", **{"Retry-After": "601"}))


@pytest.mark.parametrize(("status", "error"), [(200, NoAnswer), (301, GatewayError)])
def test_a_page_that_is_not_the_gateways_is_never_taken_for_an_answer(status, error):
    call = Calls(retry_seconds=0).get("one")
    next(call)

    with pytest.raises(error):
        call.send(httpx.Response(status, text="<html>"))


def test_a_proxys_404_does_not_pass_for_a_refusal_of_a_lost_call():
    call = Calls(retry_seconds=60).propose("one", "transfer", ORDER, "")
    request = next(call)
    for outcome in (httpx.ReadError("Lost."), httpx.Response(404, text="No such backend")):
        call.send(outcome)
        assert next(call) == request


def test_a_gateway_with_no_room_for_waiters_is_not_asked_in_a_tight_loop(agent, proxy, settings):
    settings.COUNTERFOIL_MAX_WAITERS = 0
    agent.propose("one", "transfer", ORDER)

    agent.wait("one", timeout_seconds=0.5)

    assert len(proxy.requests) <= 3


@pytest.mark.parametrize(
    ("address", "token"),
    [
        ("", "cfa_secret"),
        ("localhost:8000", "cfa_secret"),
        ("http://localhost:99999", "cfa_secret"),
        ("http://me:cfa_secret@localhost", "cfa_secret"),
        ("http://localhost", ""),
        ("http://localhost", "cfa_secret\nHost: x"),
    ],
)
def test_a_bad_address_or_token_is_refused_without_being_shown(address, token):
    with pytest.raises(UsageError, match="COUNTERFOIL_") as caught:
        Client(address, token)
    assert "cfa_secret" not in str(caught.value)


def test_it_needs_two_variables_and_no_django_settings(url, gateway, tmp_path):
    script = (
        "from approvals.agents import Client\n"
        "with Client() as client: print(client.actions()[-1].name)"
    )
    variables = {"COUNTERFOIL_URL": f"{url}/", "COUNTERFOIL_TOKEN": f"{gateway.token}\r\n"}

    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=variables)

    assert output == b"transfer\n"
