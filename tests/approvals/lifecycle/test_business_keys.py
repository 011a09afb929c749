"""A business key goes on protecting what was paid, however its definition changes."""

import threading
from importlib import import_module

import pytest
from django.apps import apps
from django.http import HttpResponse

import approvals
from approvals import actions
from approvals.audit import verification
from approvals.authority import business_keys
from approvals.errors import Duplicate
from approvals.lifecycle import amendments, propose
from approvals.models import BusinessKey, KeyValue, Plan
from tests.approvals.lifecycle.test_propose import other_agent
from tests.approvals.web.reading import warnings
from tests.racing import race
from tests.servers import ON_POSTGRESQL
from tests.work import work_of

pytestmark = pytest.mark.django_db(transaction=True)

PAID = {"supplier": "S-1", "invoice": "INV-1", "order": "PO-1"}
BOTH = ("supplier", "invoice")


class Pay(approvals.Action):
    name = "pay"
    Arguments = approvals.Arguments

    def __init__(self):
        self.paid, self.loses_replies = [], False

    def validate(self, arguments):
        return dict(arguments)

    def send(self, plan, idempotency_key):
        self.paid.append(plan.arguments)
        if self.loses_replies:
            raise TimeoutError


@pytest.fixture
def pay(gateway):
    gateway.activate('rule = [{ name = "All", then = "allow" }]')
    return approvals.register(Pay())


@pytest.fixture
def ask(gateway, pay):
    """Propose a payment, and say what became of it. Its memo keeps it from looking like another."""

    def ask(operation_id, base=PAID, **changes):
        arguments = {**base, "memo": operation_id, **changes}
        try:
            plan = propose.propose(gateway.agent, operation_id, "pay", arguments)[0]
        except Duplicate:
            return "refused"
        return {None: "allowed", "earlier_business_key": "asked"}[plan.reason]

    return ask


def upgrade():
    """Leave only what the first release stored, and migrate it."""
    KeyValue.objects.all().delete()
    BusinessKey.objects.all().delete()
    import_module("approvals.migrations.0003_keys_of_earlier_plans").record_keys(apps, None)


@pytest.mark.parametrize("history", ["applied", "quarantined", "of the first release"])
@pytest.mark.parametrize(
    ("before", "after", "changes", "outcome"),
    [
        (BOTH, BOTH, {"invoice": "inv-1"}, "refused"),
        (BOTH, BOTH[::-1], {}, "refused"),
        ((), BOTH, {"invoice": " inv-1"}, "refused"),
        (BOTH, ("invoice",), {"supplier": "S-2"}, "refused"),
        (("invoice",), BOTH, {"supplier": "S-2"}, "asked"),
        (("invoice",), ("order",), {"order": "PO-2"}, "asked"),
        (BOTH, (), {"invoice": "inv-1"}, "asked"),
    ],
    ids=["same", "reordered", "added", "narrowed", "widened", "replaced", "removed"],
)
def test_a_payment_stays_protected(
    fake_clock, gateway, pay, ask, history, before, after, changes, outcome
):
    pay.business_key, pay.loses_replies = before, history == "quarantined"
    ask("first")
    gateway.work()
    fake_clock.advance(pay.settle_within_seconds + 1)
    gateway.work()
    assert Plan.objects.get().status == ("quarantined" if pay.loses_replies else "applied")
    if history == "of the first release":
        upgrade()
    pay.business_key = after
    assert ask("again", **changes) == outcome
    assert ask("another", invoice="INV-2", order="PO-3") == "allowed"
    gateway.work()
    assert [each["memo"] for each in pay.paid] == ["first", "another"]


def test_a_renamed_argument_stays_protected(pay, ask):
    pay.business_key = ("invoice",)
    ask("first")
    pay.business_key = ("supplier", "number")
    assert ask("again", {"supplier": "S-1", "number": "INV-1"}) == "asked"
    assert ask("another", {"supplier": "S-1", "number": "INV-2"}) == "allowed"


def test_the_same_value_under_another_name_is_not_refused(pay, ask):
    pay.business_key = ("invoice",)
    ask("first", invoice=1001)
    pay.business_key = ("order",)
    assert ask("second", order=1001) == "asked"
    assert ask("third", order=1001, invoice=3) == "refused"


def test_a_removed_key_binds_only_what_was_proposed_under_it_until_it_returns(pay, ask):
    pay.business_key = ("invoice",)
    ask("first")
    pay.business_key = ()
    assert [ask(name, invoice="INV-2") for name in ("half", "rest")] == ["allowed"] * 2
    pay.business_key = ("invoice",)
    assert ask("more", invoice="INV-2") == "refused"


def test_a_plan_that_ended_unsent_binds_nothing(gateway, pay, ask):
    pay.business_key = ("invoice",)
    ask("first")
    propose.withdraw(gateway.agent, "first")
    pay.business_key = ("order",)
    assert ask("again") == "allowed"


def test_an_exact_key_tells_capitals_apart_and_still_refuses_the_same_id(pay, ask):
    pay.business_key = ("invoice",)
    assert [ask("a", invoice="aB"), ask("b", invoice="ab")] == ["allowed", "refused"]
    pay.business_key_exact = True
    outcomes = [ask(f"c{n}", invoice=each) for n, each in enumerate(["ab", "AB", "ab", "aB"])]
    assert outcomes == ["allowed", "allowed", "refused", "refused"]
    pay.business_key_exact = False
    assert ask("d", invoice="Ab") == "refused"


@pytest.mark.parametrize("exact", [False, True])
def test_a_number_is_one_key_however_it_is_written(pay, ask, exact):
    pay.business_key, pay.business_key_exact = ("invoice",), exact
    outcomes = [ask(f"n{n}", invoice=each) for n, each in enumerate([5, 5.0, "5", 5.5])]
    assert outcomes == ["allowed", "refused", "refused", "allowed"]


def test_a_person_is_warned_and_may_let_the_repeat_through(gateway, pay, ask, approver):
    pay.business_key = ("invoice",)
    ask("first")
    pay.business_key = ()
    plan = propose.propose(other_agent(gateway), "again", "pay", PAID)[0]
    assert plan.detail.startswith("Another agent's operation is approved, and is the same")
    page = approver.get(plan.get_absolute_url())
    assert (warnings(page), "/plans/bot/first/" in page.text) == (["earlier_business_key"], True)
    gateway.approve(plan)
    gateway.work()
    assert (len(pay.paid), verification.of_database().problems) == (2, [])


def test_an_amendment_cannot_take_the_key_of_an_earlier_payment(gateway, pay, ask):
    ask("first")
    gateway.activate('rule = [{ name = "All", then = "ask" }]')
    pay.business_key = ("invoice",)
    plan = propose.propose(gateway.agent, "second", "pay", {"invoice": "INV-2"})[0]
    with pytest.raises(Duplicate):
        amendments.amend(plan.id, gateway.approver, plan.digest, PAID)


@pytest.mark.parametrize("keys", [[BOTH, BOTH[::-1]], [("invoice",), ("order",), BOTH]])
def test_processes_with_different_keys_let_one_payment_through(pay, ask, monkeypatch, keys):
    process = threading.local()
    monkeypatch.setattr(Pay, "business_key", property(lambda self: process.key))

    def propose_under(key, number):
        process.key = key
        return ask(f"try-{number}")

    calls = [lambda each=each: propose_under(each[1], each[0]) for each in enumerate(keys * 3)]
    assert race(*calls).count("allowed") == 1


def test_indexing_that_was_stopped_carries_on(pay, ask, monkeypatch):
    for number in range(5):
        ask(f"paid-{number}", invoice=number)
    pay.business_key = ("invoice",)
    monkeypatch.setattr(business_keys, "PLANS_PER_COMMIT", 2)
    with monkeypatch.context() as patch:
        patch.setattr(BusinessKey, "refresh_from_db", lambda self: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            business_keys.remember(actions.named("pay"))
    assert KeyValue.objects.count() == 2
    assert {ask(f"again-{number}", invoice=number) for number in range(5)} == {"refused"}


def test_equal_arguments_in_the_first_release_leave_either_protected(pay, ask):
    pay.business_key = ("order",)
    ask("first", invoice="7", order="7")
    upgrade()
    pay.business_key = ()
    assert ask("again", order="7") == "asked"


@pytest.mark.skipif(ON_POSTGRESQL, reason="PostgreSQL rightly scans a table as small as this.")
def test_the_check_takes_no_more_work_with_more_plans(pay, ask):
    def work(operation_id):
        def get():
            assert ask(operation_id, supplier="S-2", invoice=operation_id) == "allowed"
            return HttpResponse()

        return work_of(get)

    pay.business_key = ("supplier",)
    ask("first")
    pay.business_key = ("invoice",)
    few = [work(f"few-{number}") for number in range(3)]
    many = [work(f"many-{number}") for number in range(60)]
    assert many[-1] < few[-1] * 1.05


@pytest.mark.parametrize("before", [(), ("order",)])
def test_a_key_that_comes_with_a_new_argument_compares_the_rest(
    gateway, pay, ask, approver, before
):
    pay.business_key = before
    ask("first", {"invoice": "INV-1", "order": "PO-0"})
    gateway.work()
    pay.business_key = BOTH
    assert ask("again", invoice="inv-1") == "asked"
    assert ask("another", invoice="INV-2") == "allowed"
    gateway.work()
    assert [each["memo"] for each in pay.paid] == ["first", "another"]
    assert "/plans/bot/first/" in approver.get("/plans/bot/again/").text


def test_a_part_that_was_left_out_under_the_present_key_is_a_value_of_its_own(pay, ask):
    pay.business_key = BOTH
    assert [ask("first", {"invoice": "INV-1"}), ask("second")] == ["allowed", "allowed"]


def test_a_plan_with_no_part_of_the_key_holds_nothing_up(pay, ask):
    ask("first", {"order": "PO-1"})
    pay.business_key = BOTH
    assert ask("second") == "allowed"


@pytest.mark.parametrize(("before", "money"), [((), False), ((), True), (("order",), True)])
def test_a_new_key_leaves_the_look_alike_of_a_plan_in_doubt_to_a_person(
    gateway, pay, before, money
):
    def reason(operation_id, **arguments):
        arguments = {"to": "S-1", "total": 5, "currency": "EUR", **arguments}
        return propose.propose(gateway.agent, operation_id, "pay", arguments)[0].reason

    if money:
        pay.payee, pay.money = "to", ("total", "currency")
    pay.business_key, pay.loses_replies = before, True
    reason("first", **dict.fromkeys(before, "PO-1"))
    gateway.work()
    pay.business_key = ("invoice",)
    assert reason("again", invoice="INV-1") == "look_alike_unknown"
    assert reason("another", invoice="INV-2", total=6, order="PO-2") is None
    gateway.work()
    assert reason("its-like", invoice="INV-3", total=6, order="PO-2") is None
    assert [each["total"] for each in pay.paid] == [5, 6]


def test_a_plan_that_a_process_of_the_first_release_wrote_late_is_protected(pay, ask):
    pay.business_key = ("invoice",)
    ask("first")
    KeyValue.objects.all().delete()
    assert ask("again", invoice="inv-1") == "refused"
    pay.business_key = BOTH
    business_keys.remember_all()
    assert [ask("same"), ask("wider", supplier="S-2")] == ["refused", "asked"]
