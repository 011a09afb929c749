"""A plan holds its arguments as they were given: in order, without defaults, in their own units."""

import json
from decimal import Decimal
from unittest.mock import Mock

import pytest

import approvals
from approvals import actions, plans, signing_key
from approvals.audit import verification
from approvals.errors import Duplicate, PlanAltered
from approvals.lifecycle import propose
from approvals.traits import Traits
from effects import canonical
from effects.errors import OperationConflictError, TryLater
from tests.approvals.audit.scenes import export, verify_bundle
from tests.approvals.web.plan.test_amend import amended, submit
from tests.approvals.web.reading import words

pytestmark = pytest.mark.django_db(transaction=True)

POLICY = """
[[rule]]
name = "Drafts"
action = "bill"
arguments = { draft = true }
then = "allow"

[[rule]]
name = "The rest"
then = "ask"
"""
LINES = {"tenant": 1, "created": -1}


class Bill(approvals.Action, Traits):
    """Takes euros with decimals, cares for the order of `lines`, and has defaults of its own."""

    name = "bill"
    money = ("total", "EUR")
    money_is_minor = False
    business_key = ("series", "number")
    defaults = {"draft": True, "series": "A"}

    def __init__(self):
        self.received = []

    def schema(self):
        types = {"total": "number", "number": "integer", "series": "string", "draft": "boolean"}
        return {"properties": {"lines": {}} | {name: {"type": t} for name, t in types.items()}}

    def validate(self, arguments):
        return json.loads(canonical.encode(arguments))

    def with_defaults(self, arguments):
        return {**self.defaults, **arguments}

    def order_of(self, arguments):
        keys = list(arguments.get("lines", ()))
        return {} if keys == sorted(keys) else {"/lines": keys}

    def amount_of(self, arguments):
        return int(Decimal(str(arguments["total"])) * 100), actions.currency_of(self, arguments)

    def send(self, plan, idempotency_key):
        self.received.append(json.dumps(plan.arguments))


@pytest.fixture
def bill(gateway):
    action = approvals.register(Bill())
    gateway.activate(POLICY)
    return action


def ask(gateway, operation_id="one", **arguments):
    arguments = {"number": 1, "total": 1250, **arguments}
    return propose.propose(gateway.agent, operation_id, "bill", arguments)[0]


def test_a_map_arrives_in_its_order_and_another_order_is_a_replay(gateway, bill):
    plan = ask(gateway, lines=LINES)
    assert '"order":{"/lines":["tenant","created"]},"schema":2' in plan.canonical
    assert ask(gateway, lines=dict(sorted(LINES.items()))).digest == plan.digest
    gateway.work()
    assert bill.received == [json.dumps({"lines": LINES, "number": 1, "total": 1250})]


def test_a_sorted_map_needs_no_new_schema(gateway, bill):
    stored = json.loads(ask(gateway, lines={"a": 1, "b": 2}).canonical)
    assert (stored["schema"], "order" in stored) == (1, False)


def test_an_order_reaches_into_lists_and_keys_with_slashes():
    ordered = plans.in_order({"a/b~": [{"x": 1, "y": 2}]}, {"/a~1b~0/0": ["y", "x"]})
    assert list(ordered["a/b~"][0]) == ["y", "x"]


@pytest.mark.parametrize("schema", [0, 3, True, 1.0, "1"])
def test_a_plan_of_an_unknown_schema_is_refused(gateway, schema):
    text = canonical.encode(json.loads(gateway.propose().canonical) | {"schema": schema})
    with pytest.raises(PlanAltered, match="which this release cannot read"):
        plans.thaw(text, canonical.digest(text))


def test_a_plan_of_an_unknown_schema_is_neither_sent_nor_resent(fake_clock, gateway, monkeypatch):
    gateway.transfer.faults = [TimeoutError()]
    in_doubt = gateway.propose("in-doubt", 1)
    gateway.work()
    allowed = gateway.propose("allowed", 2)
    monkeypatch.setattr(plans, "SCHEMAS", ())
    fake_clock.advance(60)
    gateway.work()
    assert (gateway.status(in_doubt), gateway.status(allowed)) == ("unknown", "denied")
    assert gateway.transfer.sends == 1


def test_policy_money_and_the_audit_read_what_the_plan_leaves_out(gateway, bill):
    plan = ask(gateway, total=1250.5)
    assert (plan.rule, plan.amount_minor, plan.currency) == ("Drafts", 125_050, "EUR")
    gateway.work()
    assert bill.received == ['{"number": 1, "total": 1250.5}']
    assert not verification.of_database().problems


def test_a_business_key_reads_a_default(gateway, bill):
    ask(gateway)
    with pytest.raises(Duplicate):
        ask(gateway, "two", series="A")


@pytest.mark.parametrize(("first", "second"), [({}, {"draft": True}), ({"draft": True}, {})])
def test_a_default_spelled_out_or_left_out_is_a_replay(gateway, bill, first, second):
    assert ask(gateway, **first).digest == ask(gateway, **second).digest
    with pytest.raises(OperationConflictError, match=r"arguments\.draft"):
        ask(gateway, draft=False)


def test_no_argument_overrides_a_fixed_currency(gateway, bill):
    assert ask(gateway, EUR="JPY").currency == "EUR"


def test_the_page_shows_the_order_the_defaults_and_the_true_amount(gateway, bill, approver):
    text = words(approver.get(ask(gateway, draft=False, lines=LINES).get_absolute_url()))
    assert "lines tenant 1 created -1" in text
    assert "total EUR 1,250.00 written 1250" in text
    assert "series A not sent: the provider's default" in text
    assert "EUR 12.50" not in text


def test_no_name_makes_the_page_read_major_units_as_minor(gateway, bill, approver):
    plan = ask(gateway, draft=False, lines={"amount_minor": 700, "currency": "EUR"})
    assert "EUR 7.00" not in words(approver.get(plan.get_absolute_url()))


def test_amending_keeps_the_order_and_the_units_and_adds_no_default(gateway, bill, approver):
    submit(approver, ask(gateway, draft=False, lines=LINES), total="1300")
    expected = {"draft": False, "lines": LINES, "number": 1, "total": 1300}
    assert json.dumps(amended()) == json.dumps(expected)


def test_an_amendment_may_change_only_the_order(gateway, bill, approver):
    plan = ask(gateway, draft=False, lines=LINES)
    submit(approver, plan, lines='{"created": -1, "tenant": 1}')
    assert list(amended()["lines"]) == ["created", "tenant"]


@pytest.mark.parametrize("successor", [False, True])
def test_a_stranded_plan_is_judged_with_the_defaults_that_it_had(
    gateway, bill, approver, successor
):
    policy = (
        '[[rule]]\nname = "Drafts"\naction = "bill"\narguments = { draft = true }\nthen = "ask"\n'
    )
    gateway.activate(policy)
    plan = ask(gateway)
    gateway.activate(f"{policy}# Changed, so a worker will judge the plan again.\n")
    versions = actions.registered.pop("bill")
    if successor:
        approvals.register(type("Next", (Bill,), {"version": "2", "defaults": {"draft": False}}))
    assert "No rule" not in words(approver.get(plan.get_absolute_url()))
    gateway.work()
    assert gateway.status(plan) == "awaiting_approval"
    actions.registered["bill"] = versions
    gateway.approve(plan)
    gateway.work()
    assert len(bill.received) == 1


def test_a_later_default_is_not_read_into_an_earlier_plan(gateway, bill):
    ask(gateway)
    del actions.registered["bill"]
    later = {
        "version": "2",
        "defaults": {"draft": True, "series": "B"},
        "business_key": ("series",),
    }
    approvals.register(type("Next", (Bill,), later))
    assert ask(gateway, series="A").version == "1"
    with pytest.raises(OperationConflictError, match=r"arguments\.series"):
        ask(gateway, series="B")
    with pytest.raises(Duplicate):
        ask(gateway, "two", number=2, series="A")


def test_a_bundle_of_plans_that_use_all_of_this_is_verified(fake_clock, gateway, bill, monkeypatch):
    allowed = ask(gateway, total=12.5, lines=LINES)
    approved = ask(gateway, "two", number=2, total=1e3, lines=LINES, draft=False)
    gateway.approve(approved)
    with monkeypatch.context() as patch:
        patch.setattr(bill, "send", Mock(side_effect=TryLater("The provider is busy.")))
        gateway.work()
    fake_clock.advance(60)
    gateway.work()
    assert [gateway.status(plan) for plan in (allowed, approved)] == ["applied", "applied"]
    content = export()
    report = verify_bundle(content, trusted=[signing_key.public_key()])
    assert b"try_later" in content
    assert (report.problems, bool(report.proved)) == ([], True)


def test_an_amendment_is_refused_for_a_number_that_would_change(gateway, bill, approver):
    page = submit(approver, ask(gateway, draft=False), total="1300.000000000000000001")
    assert "more digits than can be kept" in words(page)
