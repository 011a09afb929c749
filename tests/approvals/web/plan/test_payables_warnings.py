"""Warnings that rest on a payee's history, as the pages show them."""

import re
from itertools import count
from typing import ClassVar

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

import approvals
from approvals.lifecycle import decide, propose
from approvals.models import Plan
from approvals.web.plan import warnings as plan_warnings
from approvals.web.plan.warnings import records
from effects import triggers
from tests.approvals.web.reading import warnings, words
from tests.fixtures.gateway import POLICY, Transfer

DAY = 86_400


class Bill(Transfer):
    name = "bill"

    class Arguments(Transfer.Arguments):
        invoice: str = ""
        items: list[dict[str, int]] = []
        tax_minor: int = 0

    @approvals.warning
    def blocked(self, plan):
        return [f"The supplier is {each}." for each in plan.facts.get("flags", ())]


class DeclaredBill(Bill):
    payee_name, payee_account, reference = "name", "paid_to", "invoice"
    lines: ClassVar = {"at": "/items", "quantity": "count", "price": "price"}


class Books:
    def __init__(self, gateway, clock, action):
        self.gateway, self.clock, self.ids = gateway, clock, count()
        self.action = approvals.register(action)
        self.action.facts = {"name": "Example Metals GmbH", "paid_to": "DE89 3704 0044"}
        gateway.activate(POLICY.replace('"transfer"', '"bill"'))

    def propose(self, amount=612_345, invoice="", days=0, note="", **arguments):
        self.clock.advance(days * DAY + 1)
        arguments = {"payee": "SUP-42", "amount_minor": amount, "invoice": invoice, **arguments}
        operation_id = f"b{next(self.ids)}"
        return propose.propose(self.gateway.agent, operation_id, "bill", arguments, note)[0]

    def pay(self, *given, **arguments):
        plan = self.propose(*given, **arguments)
        if plan.status == "awaiting_approval":
            self.gateway.approve(plan)
        Plan.objects.filter(id=plan.id).update(status="applied", due_at=None)
        return plan

    def decline(self, *given, **arguments):
        plan = self.propose(*given, **arguments)
        decide.decline(plan.id, self.gateway.approver, plan.digest, reason="No.")

    def warnings(self, plan):
        return plan_warnings.for_plans([plan], self.gateway.approver, self.clock.time)[plan.id]

    def codes(self, *given, **arguments):
        return [each.code for each in self.warnings(self.propose(*given, **arguments))]


@pytest.fixture
def books(gateway, fake_clock):
    return Books(gateway, fake_clock, DeclaredBill())


@pytest.fixture(params=[Bill, DeclaredBill])
def any_books(gateway, fake_clock, request):
    return Books(gateway, fake_clock, request.param())


@pytest.mark.parametrize(
    ("amount", "invoice", "expected"),
    [
        (612_345, "inv 1042", ["look_alike_applied"]),
        (612_345, "INV-1024", ["look_alike_applied"]),
        (612_345, "INV-1043", []),
        (612_345, "INV-1042 March", ["look_alike_applied"]),
        (612_345, "INV-1042 of 15.03.2026", ["look_alike_applied"]),
        pytest.param(612_354, f"{' ' * 300}INV-1042", ["same_reference"], id="padded"),
        (728_691, "1042-COPY", ["same_reference"]),
        (612_354, "INV-1042", ["same_reference"]),
        (612_354, "INV-1043", []),
    ],
)
def test_an_invoice_that_comes_again(any_books, amount, invoice, expected):
    any_books.pay(700_000, "INV-1001")
    any_books.pay(612_345, "INV-1042", days=9)
    assert any_books.codes(amount, invoice, days=20) == expected


def test_the_next_number_does_not_excuse_the_same_amount_a_day_later(books):
    books.pay(700_000, "INV-1001")
    books.pay(612_345, "INV-1042", days=9)
    assert books.codes(612_345, "INV-1043", days=1) == ["look_alike_applied"]


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("Rent for April", []),
        ("Rent for Mar", ["look_alike_applied"]),
        ("March rent, which you may pay in March", ["look_alike_applied"]),
    ],
)
@pytest.mark.parametrize("numbers", ["", "R-{}00"])
def test_rewording_a_note_does_not_make_another_month(books, numbers, note, expected):
    for turn, month in enumerate(("January", "February", "March"), 1):
        books.pay(invoice=numbers.format(turn), note=f"Rent for {month}")
    assert books.codes(invoice=numbers.format(4), note=note) == expected


@pytest.mark.parametrize("invoice", ["1042", "1402"])
def test_transposed_digits_after_a_payees_only_invoice(books, invoice):
    books.pay(invoice="1024" if invoice == "1042" else "1042")
    assert books.codes(invoice=invoice) == ["look_alike_applied"]


def test_a_number_is_found_beyond_the_payees_latest_plans(books):
    first = books.pay(612_345, "INV-1042")
    for number in range(records.PLANS_OF_PAYEE + 1):
        books.pay(600_000 + number, f"INV-{3000 + number}", days=1)
    [warning] = books.warnings(books.propose(612_000, "1042"))
    assert (warning.code, warning.other.id) == ("same_reference", first.id)


@pytest.mark.extended
@pytest.mark.parametrize("period", [7, 30, 91])
@pytest.mark.parametrize("numbers", ["", "CONTRACT-77", "RENT-2026-0{}", "INV-10{}7"])
def test_a_regular_bill_is_no_duplicate_until_it_comes_twice(any_books, period, numbers):
    any_books.pay(invoice=numbers.format(1))
    for turn in range(2, 6):
        if turn > 2 or numbers != "CONTRACT-77":  # Its second use looks like one invoice twice.
            plan = any_books.propose(invoice=numbers.format(turn), days=period)
            assert any_books.warnings(plan) == []
            any_books.gateway.approve(plan)
            Plan.objects.filter(id=plan.id).update(status="applied")
        else:
            any_books.pay(invoice=numbers, days=period)
    assert any_books.codes(invoice=numbers.format(6), days=period / 3) == ["look_alike_applied"]


@pytest.mark.parametrize("numbers", ["", "RENT-{}"])
def test_a_declined_double_does_not_taint_the_next_bill(books, numbers):
    for month in (1, 2, 3):
        books.pay(invoice=numbers.format(month), days=30)
    books.decline(invoice=numbers.format(3), days=2)
    assert books.codes(invoice=numbers.format(4), days=28) == []


def test_bills_that_are_entered_together_are_told_apart_by_their_numbers(any_books):
    for month in range(1, 7):
        any_books.pay(invoice=f"2026-{month:02}")
    assert any_books.codes(invoice="2026-07") == []
    assert any_books.codes(invoice="2026/6") == ["look_alike_applied"]


def test_one_invoice_under_two_records_of_a_supplier(books):
    books.pay(invoice="INV-1042")
    books.pay(700_000, "INV-900", payee="SUP-77")
    assert books.codes(invoice="1042", payee="SUP-77") == ["same_reference_elsewhere"]


def test_parts_under_a_threshold_are_a_split_with_links_to_them(books):
    for month in range(6):
        books.pay(600_000 + month, f"A-{month}", days=30)
    parts = [books.pay(amount, f"B-{amount}", days=1) for amount in (490_000, 485_000)]
    [warning] = books.warnings(books.propose(470_000, "C-9", days=1))
    assert "EUR 14,450.00" in warning.detail
    assert 'EUR 5,000.00 of the rule "Small transfers"' in warning.detail
    assert {each.id for each in warning.evidence} == {each.id for each in parts}


@pytest.mark.parametrize(("days", "expected"), [(0, ["split"]), (30, [])])
def test_parts_of_one_invoice_are_a_split_unless_they_are_instalments(books, days, expected):
    for turn, amount in enumerate((600_000, 300_000, 310_000, 320_000)):
        books.pay(amount, f"A-{turn + 1}00")
    books.pay(330_000, "A-777-1")
    assert books.codes(290_000, "A-777-2", days=days) == expected


@pytest.mark.parametrize(("amount", "expected"), [(340_000, ["split"]), (140_000, [])])
def test_a_monthly_supplier_who_bills_twice_in_a_day(books, amount, expected):
    for turn, earlier in enumerate((600_000, 300_000, 310_000, 320_000, 330_000)):
        books.pay(earlier, f"A-{turn + 1}00", days=30)
    assert books.codes(amount, "A-777", days=1) == expected


@pytest.mark.parametrize("days", [0, 2])
def test_a_supplier_who_is_paid_often_is_no_split(books, days):
    books.pay(600_000, "A")
    for turn in range(15):
        books.pay(410_000 + 5_000 * turn, f"A-{turn}", days=days)
    assert books.codes(488_000, "A-16", days=days) == []


def test_policy_alone_never_makes_a_payee_known(books):
    for turn in range(5):
        books.pay(300_000 + turn, f"A-{turn}", days=20)
    assert books.codes(days=20) == ["never_approved"]
    books.pay(650_000, "A-9", days=20)
    assert books.codes(660_000, "A-10") == []


@pytest.mark.parametrize(
    ("name", "account", "expected"),
    [
        ("Exarnple Metals Ltd", "GB11", ["similar_payee", "first_payee"]),
        ("Other Firm", "de8937040044", ["shared_account", "first_payee"]),
        ("Example Logistics GmbH", "GB11", ["first_payee"]),
    ],
)
def test_a_new_payee_beside_a_known_one(books, name, account, expected):
    books.pay()
    books.action.facts = {"name": name, "paid_to": account}
    assert books.codes(900_000, payee="SUP-43") == expected


def test_a_small_plan_that_policy_allowed_does_not_settle_a_changed_account(books):
    books.pay()
    books.action.facts["paid_to"] = "de89-3704-0044"
    assert books.codes(610_000) == []
    books.action.facts["paid_to"] = "GB11"
    for amount in (200_000, 210_000):
        books.pay(amount)
    assert books.codes(620_000) == ["fact_differs"]


def test_a_fact_that_always_varies_is_no_warning(books):
    for turn in range(4):
        books.action.facts["balance"] = turn
        books.pay(600_000 + turn)
    books.action.facts["balance"] = 9
    assert books.codes() == []


def test_declined_plans_do_not_set_the_usual(books):
    books.pay()
    for turn in range(3):
        books.decline(60_000_000 + turn)
    assert books.codes(61_000_000) == ["far_above_usual"]


def test_approving_nine_small_plans_gives_the_tenth_no_warning(books):
    books.pay(3_000_000)
    *small, ordinary = (books.propose(each) for each in (*range(510_000, 510_009), 2_900_000))
    books.clock.advance(1)
    for plan in (*small, ordinary):
        assert books.warnings(plan) == []
        books.gateway.approve(plan)
        Plan.objects.filter(id=plan.id).update(status="applied")


@pytest.mark.parametrize(
    ("quantity", "tax", "expected"),
    [
        (6, 0, []),
        (5, 100_000, []),
        (5, 0, ["lines_below_amount"]),
        (7, 0, ["lines_exceed_amount"]),
    ],
)
def test_lines_that_do_not_add_up_give_one_warning(books, quantity, tax, expected):
    books.pay()
    items = [{"count": quantity, "price": 100_000}]
    assert books.codes(600_000, items=items, tax_minor=tax) == expected


@pytest.mark.parametrize("price", [2**53 - 1, 1 - 2**53])
def test_absurd_lines_and_texts_break_no_page(books, approver, price):
    books.pay(invoice="⒛" * 300)
    items = [{"count": 2**53 - 1, "price": price}] * 3
    plan = books.propose(invoice="⒛" * 300, note="€⒛ 1% " * 600, items=items, tax_minor=price)
    assert any(
        each.startswith("lines_") for each in warnings(approver.get(plan.get_absolute_url()))
    )
    assert approver.get("/").status_code == 200


def test_an_actions_own_warnings_are_shown_and_leave_no_green_tick(books, approver, patient):
    books.pay()
    assert 'class="fresh' in approver.get(books.propose(600_000).get_absolute_url()).text
    books.action.facts["flags"] = ["blocked", "<b>"]
    books.pay(610_000)
    plan = books.propose(620_000)
    page = approver.get(url := plan.get_absolute_url())
    assert warnings(page) == ["from_action", "from_action"]
    assert "The supplier is blocked. The supplier is <b>." in words(page)
    assert len({each.form_key for each in books.warnings(plan)}) == 2
    assert 'class="fresh' not in page.text + approver.get(f"{url}facts/").text


def test_the_page_shows_the_payees_history_as_a_chart_and_a_list(books, approver):
    earlier = [books.pay(amount, f"<i>{amount}") for amount in (600_000, 300_000)]
    page = approver.get(books.propose(1_200_000).get_absolute_url())
    section = page.text.partition('id="payee-history"')[2].partition("</section>")[0]
    bars = re.findall(r'<rect class="(\w+)".*?height="(\d+)"', section)
    assert bars == [("authorised", "31"), ("authorised", "15"), ("own", "63")]
    assert re.findall(r'href="(.*?)"', section) == [p.get_absolute_url() for p in earlier[::-1]]
    assert "<i>" not in section


def test_an_altered_earlier_plan_breaks_no_page(books, approver):
    earlier = books.pay(invoice="1042")
    with triggers.lifted():
        Plan.objects.filter(id=earlier.id).update(canonical="{1042")
    page = approver.get(books.propose(invoice="1042").get_absolute_url())
    assert warnings(page) == ["look_alike_applied"]


@pytest.mark.extended
def test_queries_grow_with_neither_rows_warnings_lines_nor_history(books, approver, patient):
    def queries(url):
        with CaptureQueriesContext(connection) as captured:
            page = approver.get(url)
        return len(captured), len(warnings(page))

    books.pay(invoice="1")
    url = books.propose(620_000, "2").get_absolute_url()
    queries(url)
    (on_page, warned), (in_inbox, _) = queries(url), queries("/")
    assert warned == 0
    for turn in range(24):
        books.pay(700_000 + turn, f"A-{turn}00")
        items = [{"count": 1, "price": 9}] * 50
        last = books.propose(700_000 + turn, f"A-{turn}00", 0, "€5", payee=f"S{turn}", items=items)
    assert queries(last.get_absolute_url()) == (on_page, 6)
    assert queries("/")[0] == in_inbox
