import asyncio
from dataclasses import replace

import pytest

import effects
from effects import ActionKind, AgentAction, RunStatus, ToolDefinition
from effects.desk import resolving
from effects.errors import NotFound, Refused
from effects.ledger.resolutions import Statement
from effects.models import Event, Operation
from effects.testing.provider import FakeProvider
from tests.effects import rig
from tests.effects.rig import Crash

pytestmark = pytest.mark.django_db(transaction=True)

SCHEMA = {
    "type": "object",
    "required": ["id"],
    "properties": {"id": {"type": "string"}, "amount": {"type": "integer"}},
    "additionalProperties": False,
}
FINISH = AgentAction(ActionKind.FINISH, reason="All paid.")


def pay(**arguments):
    return AgentAction(ActionKind.TOOL, "pay", {"id": "one", **arguments})


def scripted(*actions):
    return lambda state: [*actions, FINISH][len(state.observations)]


def tool(provider):
    return ToolDefinition("pay", SCHEMA, provider.send, provider.contract())


def runtime(provider, model, **options):
    defaults = {"tools": [tool(provider)], "policy": effects.PermissionPolicy({"pay"})}
    return effects.AgentRuntime(model=model, **defaults | options)


def errors(state):
    return [seen.result.error for seen in state.observations]


def never(state):
    raise AssertionError("The model was asked.")


def test_a_repeated_call_is_replayed_and_a_changed_one_is_a_conflict():
    provider = FakeProvider(keys=False)
    state = runtime(provider, scripted(pay(amount=1), pay(amount=1), pay(amount=2))).run("r", "Pay")
    assert [seen.result.success for seen in state.observations] == [True, True, False]
    assert "arguments.amount" in errors(state)[2]
    assert (state.status, state.reason, provider.count()) == ("completed", "All paid.", 1)
    assert runtime(provider, never).run("r", "Pay") == state


@pytest.mark.parametrize(
    "policy", [effects.PermissionPolicy([]), lambda t, a: "yes", lambda t, a: 1 / 0]
)
def test_only_a_policy_that_says_true_lets_any_handler_run(policy):
    provider, reads = FakeProvider(), []
    tools = [tool(provider), ToolDefinition("read", {}, reads.append)]
    model = scripted(pay(), AgentAction(ActionKind.TOOL, "read"))
    state = runtime(provider, model, tools=tools, policy=policy).run("r", "Pay")
    assert errors(state) == ["The permission policy does not allow this call."] * 2
    assert (provider.requests, reads, Operation.objects.count()) == ([], [], 0)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (pay(amount=1.0), "arguments.amount: 1.0 is not of type 'integer'"),
        (pay(amount=True), "arguments.amount: True is not of type 'integer'"),
        (pay(status="confirmed"), "'status' was unexpected"),
        (pay(id="\x00"), "arguments.id: contains a NUL"),
        (pay(id="one\n"), "invisible character"),
        (pay(id="open sesame/42"), "hold a secret"),
        (AgentAction(ActionKind.TOOL, "pay", ["one"]), "arguments: must be an object"),
        (AgentAction(ActionKind.TOOL, "confirm\ud800"), "tool_name: must be one of: pay"),
    ],
)
def test_a_bad_call_goes_back_to_the_model(action, message, hidden_secret):
    provider = FakeProvider()
    state = runtime(provider, scripted(action)).run("r", "Pay")
    assert message in errors(state)[0]
    assert provider.requests == []
    assert not Event.objects.filter(body__contains=hidden_secret).exists()


def test_a_reading_tool_reports_its_result_or_its_failure():
    tools = [ToolDefinition("divide", {}, lambda arguments: 6 // arguments["by"])]
    model = scripted(*(AgentAction(ActionKind.TOOL, "divide", {"by": by}) for by in (2, 0)))
    state = runtime(FakeProvider(), model, tools=tools, policy=lambda t, a: True).run("r", "Add")
    assert state.observations[0].result.output == 3
    assert "ZeroDivisionError" in errors(state)[1]


def test_a_quarantined_effect_keeps_the_run_waiting_until_an_operator_settles_it():
    provider = FakeProvider(keys=False, lookup="none")
    provider.inject("after-commit-before-ack")
    runtime(provider, scripted(pay())).run("r", "Pay")
    state = runtime(provider, never).run("r")
    assert (state.status, state.waiting_on.result.effect_status) == ("waiting", "quarantined")
    resolving.confirm("fake:one", Statement("operator", "Seen.", "statement 4"), output="paid")
    state = runtime(provider, scripted(pay())).run("r")
    assert (state.status, state.observations[0].result.output) == ("completed", "paid")
    assert provider.count() == 1


@pytest.mark.parametrize(
    "point", [("after", "run", 2), ("after", "claim"), ("before", "outcome"), ("before", "run", 3)]
)
def test_after_a_crash_the_same_call_goes_on_whatever_the_model_would_say_now(mortal_world, point):
    provider = FakeProvider()
    mortal_world.die(*point)
    with pytest.raises(Crash):
        runtime(provider, scripted(pay())).run("r", "Pay")
    state = runtime(provider, scripted(pay(id="reworded"))).run("r", "Pay")
    assert (state.status, [effect.key for effect in provider.effects]) == (
        "completed",
        ["fake:one"],
    )


def test_a_run_survives_a_killed_process(tmp_path, new_ledger):
    code = """
import os, pathlib, sys, effects
from effects import AgentAction, OutcomeProbeResult
effects.setup(sys.argv[1])

def pay(arguments, idempotency_key):
    with open("payments.txt", "a") as payments:
        print(arguments["id"], file=payments)
    os.kill(os.getpid(), 9)

def find(arguments, idempotency_key):
    paid = arguments["id"] in pathlib.Path("payments.txt").read_text().split()
    return OutcomeProbeResult("committed" if paid else "unknown")

def model(state):
    if state.observations:
        return AgentAction("finish")
    return AgentAction("tool", "pay", {"id": f"made-up-by-{os.getpid()}"})

contract = effects.EffectContract("pay", lambda a: a["id"], outcome_probe=find)
tools = [effects.ToolDefinition("pay", {}, pay, contract)]
runtime = effects.AgentRuntime(model=model, tools=tools, policy=lambda t, a: True)
print(runtime.run("r", "Pay").status)
"""
    place = {"cwd": tmp_path, "COUNTERFOIL_HOME": str(tmp_path)}
    rig.python("-c", code, new_ledger, status=-9, **place)
    assert rig.python("-c", code, new_ledger, **place) == "completed\n"
    assert len((tmp_path / "payments.txt").read_text().split()) == 1


def test_permission_withdrawn_while_waiting_stops_resends_but_not_probes(fake_clock):
    provider = FakeProvider(lookup="lagging")
    provider.inject("after-commit-before-ack", times=2)
    runtime(provider, scripted(pay())).run("r", "Pay")
    strict = runtime(provider, scripted(pay()), policy=effects.PermissionPolicy([]))
    assert strict.run("r").status is RunStatus.WAITING
    fake_clock.advance(60)
    assert strict.run("r").observations[0].result.success
    assert rig.calls(provider).count("send") == 2


def test_a_waiting_run_is_not_resumed_under_another_contract():
    provider = FakeProvider(keys=False, lookup="none")
    provider.inject("after-commit-before-ack")
    runtime(provider, scripted(pay())).run("r", "Pay")
    for tools in ([], [replace(tool(provider), effect_contract=provider.contract(version="2"))]):
        with pytest.raises(effects.UsageError, match="waits on operation fake:one"):
            runtime(provider, never, tools=tools).run("r")


def test_of_two_callers_of_one_run_only_one_models_choice_is_taken():
    provider = FakeProvider()

    def overtaken(state):
        runtime(provider, scripted(pay(id="first"))).run("r")
        return pay(id="second")

    assert runtime(provider, overtaken).run("r", "Pay").status == "completed"
    assert [effect.key for effect in provider.effects] == ["fake:first"]


def test_a_model_cannot_rewrite_what_it_was_told():
    provider = FakeProvider()

    def model(state):
        if not state.observations:
            return pay()
        state.observations[0].result.output.clear()
        return FINISH

    result = runtime(provider, model).run("r", "Pay").observations[0].result
    assert result.output == provider.effects[0].output


def test_a_model_that_never_finishes_fails_the_run():
    state = runtime(FakeProvider(), lambda state: pay(), max_steps=3).run("r", "Pay")
    assert (state.status, len(state.observations)) == ("failed", 3)


def test_a_model_that_breaks_leaves_the_run_resumable():
    provider = FakeProvider()
    with pytest.raises(effects.UsageError, match="must return an AgentAction"):
        runtime(provider, lambda state: "pay").run("r", "Pay")
    assert runtime(provider, scripted(pay())).run("r").status == "completed"


def test_a_run_id_names_one_objective():
    agent = runtime(FakeProvider(), scripted())
    with pytest.raises(NotFound):
        agent.run("r")
    agent.run("r", "Pay")
    with pytest.raises(Refused, match="another objective"):
        agent.run("r", "Refund")


def test_an_async_model_runs_on_the_callers_loop():
    provider, loops = FakeProvider(), set()

    async def model(state):
        loops.add(asyncio.get_running_loop())
        return scripted(pay())(state)

    async def main():
        loops.add(asyncio.get_running_loop())
        return await runtime(provider, model).arun("r", "Pay")

    assert (asyncio.run(main()).status, len(loops), provider.count()) == ("completed", 1, 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ToolDefinition("pay", {"type": "money"}, print), "input_schema"),
        (lambda: ToolDefinition("pay", {}, lambda a, idempotency_key: 1), r"take \(arguments\)"),
        (lambda: effects.PermissionPolicy("pay_all"), "collection of names"),
        (lambda: runtime(p := FakeProvider(), never, tools=[tool(p), tool(p)]), "Two tools"),
    ],
)
def test_a_mistaken_definition_is_refused_at_once(make, message):
    with pytest.raises(effects.CounterfoilError, match=message):
        make()
