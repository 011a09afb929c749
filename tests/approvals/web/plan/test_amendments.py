"""An amendment reads the facts again. Nobody confirms or approves what that changed unseen."""

import pytest

import approvals
from approvals.lifecycle import amendments
from approvals.models import Plan
from effects.web.roles import Role
from tests.approvals.lifecycle.test_as_given import POLICY, Bill, ask
from tests.approvals.lifecycle.test_recheck import Rechecked
from tests.approvals.lifecycle.test_stranded import change
from tests.approvals.web.plan.test_amend import confirm, submit
from tests.approvals.web.reading import warnings, words

pytestmark = pytest.mark.django_db(transaction=True)

NEW_ACCOUNT = "Facts account Before: DE01 After: XX99"


@pytest.fixture
def transfer(gateway):
    return approvals.register(Rechecked())


@pytest.fixture
def second(gateway):
    return gateway.person("second", Role.APPROVER)


def test_a_changed_account_is_shown_to_the_amender_and_to_the_next_approver(
    gateway, transfer, approver, second, client_of
):
    plan = gateway.propose()
    transfer.facts["account"] = "XX99"
    preview = submit(approver, plan, "review", amount_minor="9000")
    assert NEW_ACCOUNT in words(preview).partition("Changes that you did not make.")[2]

    page = client_of(second).get(confirm(approver, preview).url)
    assert NEW_ACCOUNT in words(page).partition("Changes that approver did not make.")[2]
    assert warnings(page)[0] == "amended_facts"
    assert 'account was "DE01" and is now "XX99".' in words(page)


def test_an_edit_alone_is_not_warned_of(gateway, transfer, approver):
    page = approver.get(submit(approver, gateway.propose(), amount_minor="9000").url)
    assert ("did not make" in words(page), "amended_facts" in warnings(page)) == (False, False)


def test_a_second_amendment_does_not_hide_what_the_first_took_in(gateway, transfer, approver):
    plan = gateway.propose()
    transfer.facts["account"] = "XX99"
    for amount in (900_000, 800_000):
        arguments = {**plan.document.arguments, "amount_minor": amount}
        plan = amendments.amend(plan.id, gateway.approver, plan.digest, arguments)
    page = approver.get(plan.get_absolute_url())
    assert (NEW_ACCOUNT in words(page), warnings(page)[0]) == (True, "amended_facts")


@pytest.mark.parametrize("part", ["facts", "expected"])
def test_a_change_after_the_preview_is_shown_before_anything_is_saved(
    gateway, transfer, approver, part
):
    preview = submit(approver, gateway.propose(), "review", amount_minor="9000")
    getattr(transfer, part)["account"] = "XX99"
    again = confirm(approver, preview)
    assert (again.status_code, Plan.objects.count()) == (409, 1)
    assert "After: XX99" in words(again)

    confirm(approver, again)
    saved = Plan.objects.get(predecessor__isnull=False)
    assert saved.canonical == again.context["amendment"].new.canonical


def test_a_confirmation_with_no_preview_takes_in_no_changed_fact(gateway, transfer, approver):
    plan = gateway.propose()
    transfer.facts["account"] = "XX99"
    assert NEW_ACCOUNT in words(submit(approver, plan, amount_minor="9000"))
    assert Plan.objects.count() == 1


def test_a_stale_plan_is_refreshed_with_no_edit(gateway, transfer, approver, second):
    plan = gateway.propose()
    transfer.facts["account"] = "XX99"
    preview = submit(approver, plan, "review")
    assert "No argument is changed." in words(preview)
    confirm(approver, preview)
    gateway.approve(Plan.objects.get(predecessor=plan), second)
    gateway.work()
    assert [each.facts["account"] for each in transfer.effects.values()] == ["XX99"]


def test_a_stranded_plan_is_refreshed_with_no_edit(gateway, approver, second):
    plan = gateway.propose()
    transfer = change()
    preview = submit(approver, plan, "review")
    assert "version Before: 1 text After: 2 text" in words(preview)
    confirm(approver, preview)
    gateway.approve(Plan.objects.get(predecessor=plan), second)
    gateway.work()
    assert (len(transfer.effects), gateway.transfer.sends) == (1, 0)


def test_a_version_that_reads_the_same_arguments_differently_says_so(gateway, approver):
    class InCents(Bill):
        version, defaults = "2", Bill.defaults | {"series": "B"}

        def amount_of(self, arguments):
            return arguments["total"], "EUR"

    approvals.register(Bill())
    gateway.activate(POLICY)
    plan = ask(gateway, draft=False)
    approvals.register(InCents())
    text = words(submit(approver, plan, "review"))
    assert "defaults series Before: A After: B" in text
    assert "the amount is EUR 12.50. The earlier plan was for EUR 1,250.00." in text
