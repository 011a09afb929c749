import json

import pytest

from approvals.errors import Duplicate
from approvals.lifecycle import amendments, propose
from approvals.models import Delegation, Plan, Sequence
from approvals.sequences.propose import Step, Write, propose_sequence, withdraw
from effects.errors import InvalidInput, OperationConflictError, Refused
from tests.fixtures.sequences import NUMBER, POLICY, mail, order, pay


def test_each_plan_holds_its_place_and_a_version_that_no_earlier_worker_has(shop):
    sequence = shop.propose()
    plan = json.loads(Plan.objects.get(id="bot/buy@order.undo").canonical)
    assert plan["sequence"] == {"digest": sequence.digest, "position": 0, "role": "undo"}
    assert (plan["schema"], plan["version"]) == (2, "1+sequence")
    assert plan["arguments"] == {"number": NUMBER}


def test_a_repeat_is_a_replay_and_a_change_is_a_conflict(shop, gateway):
    shop.propose()
    assert propose_sequence(gateway.agent, "buy", [order(), pay(currency="EUR"), mail()])[1]
    with pytest.raises(OperationConflictError, match=r"steps\.1\.arguments\.amount_minor"):
        shop.propose(order(), pay(101), mail())
    with pytest.raises(
        OperationConflictError, match="Sequence buy is already recorded and differs"
    ):
        shop.propose(order(), pay())


@pytest.mark.parametrize(
    ("steps", "field", "why"),
    [
        ([pay(), order()], "steps.0.arguments.order", "does not come before it"),
        ([pay()], "steps.0.arguments.order", "is not a step"),
        ([order(), pay(NUMBER)], "steps.1.arguments.amount_minor", "only order may"),
        ([order(), pay(order={"$from": "order"})], "steps.1.arguments.order", "must be written"),
        ([order(), pay(0)], "steps.1.arguments.amount_minor", "greater"),
        ([order(), order("Q-2")], "steps.1.id", "earlier step"),
        ([Step("a", mail().write, Write("x", {}))], "steps.0.arguments.about.1", "not a step"),
        ([Step(f"s{n}", order().write) for n in range(21)], "steps", "1 to 20"),
    ],
)
def test_a_faulty_sequence_is_refused_by_name_and_nothing_is_recorded(shop, steps, field, why):
    with pytest.raises(InvalidInput, match=why) as caught:
        shop.propose(*steps)
    assert caught.value.field == field
    assert not Plan.objects.exists()


def test_a_duplicate_in_a_later_step_records_nothing(shop):
    with pytest.raises(Duplicate, match='step "again"'):
        shop.propose(order(), Step("again", order().write))
    assert not (Plan.objects.exists() or Sequence.objects.exists())


def test_a_step_is_never_decided_amended_or_withdrawn_alone(shop, gateway):
    plan = shop.propose(order(), pay(6_000_00)).members[1]
    for act in (
        lambda: gateway.approve(plan),
        lambda: amendments.amend(plan.id, gateway.approver, plan.digest, {}),
        lambda: propose.withdraw(gateway.agent, plan.operation_id),
    ):
        with pytest.raises(Refused, match="as a whole"):
            act()
    assert set(shop.statuses(withdraw(gateway.agent, "buy"))) == {"withdrawn"}


def test_a_denied_undo_ends_all_before_the_start(shop, gateway):
    gateway.activate(POLICY.replace('"cancel", ', ""))
    assert shop.statuses(shop.propose()) == ["denied", "withdrawn", "denied", *["withdrawn"] * 2]


def test_like_steps_meet_the_rule_of_their_sum(shop):
    split = shop.propose(order(), pay(3_000_00), pay(3_000_00, "rest", payee="sup-42"))
    assert {plan.rule for plan in split.members[1:3]} == {"Larger payments"}
    assert len(shop.approve(split)) == 2
    assert shop.statuses(split)[0] == "approved"
    apart = shop.propose(order("Q-2"), pay(3_000_00), pay(3_000_00, "b", payee="X"), id="two")
    assert shop.statuses(apart)[0] == "approved"


def test_the_sum_must_fit_the_delegation(shop):
    Delegation.objects.update(limit_minor=150, limit_currency="EUR")
    sequence = shop.propose(order(), pay(), pay(step="more"))
    assert shop.standing(sequence).cause.reason == "over_delegation_limit"


@pytest.mark.parametrize(
    "test",
    [
        'arguments = { order = "PO-9" }',
        "when = 'has(arguments.order)'",
        "when = 'arguments.amount_minor > 0 && has(.arguments.order)'",
        "when = 'size(arguments) > 9'",
        r"""when = 'arguments[?"\x6frder"].hasValue()'""",
    ],
)
def test_a_rule_that_touches_a_passed_value_denies(shop, gateway, test):
    gateway.activate(f'[[rule]]\nname = "Not these"\naction = "pay"\n{test}\nthen = "deny"{POLICY}')
    cause = shop.standing(shop.propose()).cause
    assert (cause.reason, cause.rule) == ("rule_failed", "Not these")
    assert "arguments.order is not known" in cause.detail
