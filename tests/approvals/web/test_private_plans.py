import pytest
from django.urls import reverse

from approvals.authority import readers
from approvals.errors import Duplicate
from approvals.lifecycle import amendments, decide
from approvals.models import Plan
from effects import seam
from effects.errors import NotFound
from effects.web.roles import Role
from tests.approvals.web.reading import words

pytestmark = pytest.mark.django_db(transaction=True)

POLICY = """
[[rule]]
name = "Salaries"
when = 'arguments.amount_minor == 777700 || agent == "payroll"'
then = "ask"
private = true

[[rule.stage]]
name = "People"
group = "hr"
fallback_group = "board"
fallback_seconds = 3600

[[rule.stage]]
name = "Finance"
group = "cfo"

[[rule]]
name = "The rest"
then = "ask"

[[cap]]
name = "Each payee"
per = "payee"
currency = "EUR"
total_minor = 10_000_000
window_seconds = 86400
then = "ask"
"""
SECRETS = ("salary-1", "7,777", "777700", "8,777")


@pytest.fixture
def cast(fake_clock, gateway):
    gateway.activate(POLICY)
    groups = ("hr", "cfo", "board")
    people = {name: gateway.person(name, Role.APPROVER, groups=[name]) for name in groups}
    roles = (Role.OPERATOR, Role.AUDITOR, Role.ADMIN)
    people |= {role.value: gateway.person(role.value, role) for role in roles}
    return people | {"approver": gateway.approver, "buyer": gateway.subject}


@pytest.fixture
def salary(gateway, cast):
    return gateway.propose("salary-1", 777_700)


def who_reads(plan, cast):
    plan.refresh_from_db()
    return {name for name, person in cast.items() if readers.may_read(person, plan, seam.now())}


def pay(gateway, cast, plan):
    gateway.approve(plan, cast["hr"])
    gateway.approve(plan, cast["cfo"])
    gateway.work()
    assert gateway.status(plan) == "applied"


def test_it_is_read_by_its_subject_its_deciders_operators_and_auditors(cast, salary):
    assert who_reads(salary, cast) == {"buyer", "hr", "cfo", "operator", "auditor"}


def test_a_fallback_group_reads_it_only_once_it_may_decide(fake_clock, gateway, cast, salary):
    ended = gateway.propose("salary-2", 777_700)
    decide.decline(ended.id, cast["hr"], ended.digest, reason="No.")
    fake_clock.advance(3600)
    assert "board" in who_reads(salary, cast)
    assert "board" not in who_reads(ended, cast)
    gateway.approve(salary, cast["board"])
    assert "board" in who_reads(salary, cast)


def test_it_stays_private_through_a_new_policy_and_an_amendment(gateway, cast, salary):
    arguments = {**salary.document.arguments, "amount_minor": 5}
    other = gateway.propose("salary-2", 777_700)
    assert amendments.amend(salary.id, cast["hr"], salary.digest, arguments).private
    gateway.activate(POLICY.replace("private = true", ""))
    gateway.work()
    assert "admin" not in who_reads(other, cast)


def test_an_amendment_that_others_decide_shows_them_nothing_of_it(gateway, cast, salary, client_of):
    gateway.transfer.facts["payee_name"] = "Other Metals"
    arguments = {**salary.document.arguments, "amount_minor": 5}
    url = amendments.amend(salary.id, cast["hr"], salary.digest, arguments).get_absolute_url()
    assert all(each in client_of(cast["hr"]).get(url).text for each in ("7,777", "Example Metals"))
    page = client_of(cast["approver"]).get(url)
    assert "A fact is not as it was before the plan was amended" in words(page)
    assert not [each for each in ("7,777", "777700", "Example Metals") if each in page.text]


def test_an_amender_who_would_duplicate_it_is_not_told_its_name(gateway, cast, monkeypatch):
    monkeypatch.setattr(type(gateway.transfer), "business_key", ("payee",))
    gateway.propose("salary-1", 777_700)
    other = gateway.propose("expenses", 100, payee="SUP-1")
    arguments = {**other.document.arguments, "payee": "SUP-42"}
    with pytest.raises(Duplicate, match=r"^A private plan has the same payee"):
        amendments.amend(other.id, cast["approver"], other.digest, arguments)
    with pytest.raises(Duplicate, match=r"^Operation salary-1 has"):
        gateway.propose("again", 100)


def test_a_plan_that_is_denied_before_its_private_rule_decides_is_private(gateway, cast):
    gateway.activate(POLICY.replace("arguments.amount_minor", "arguments.missing"))
    plan = gateway.propose()
    assert (plan.reason, plan.private) == ("rule_failed", True)


def test_its_pages_and_decisions_answer_as_for_a_plan_that_does_not_exist(cast, salary, client_of):
    outsider, url = client_of(cast["approver"]), salary.get_absolute_url()
    assert client_of(cast["hr"]).get(url).status_code == 200
    assert outsider.get(url).status_code == 404
    assert outsider.post(url, {"decision": "approve", "digest": salary.digest}).status_code == 404
    with pytest.raises(NotFound):
        decide.approve(salary.id, cast["approver"], "another digest")


def test_another_plan_of_its_payee_reveals_neither_it_nor_its_amount(
    gateway, cast, salary, client_of
):
    pay(gateway, cast, salary)
    url = gateway.propose("expenses", 100_000).get_absolute_url()
    assert all(each in client_of(cast["hr"]).get(url).text for each in ("salary-1", "8,777"))
    page = client_of(cast["approver"]).get(url)
    assert "a private amount" in words(page)
    assert not [each for each in SECRETS if each in page.text]


def test_a_repeat_of_it_is_warned_of_without_naming_it(gateway, cast, salary, client_of):
    pay(gateway, cast, salary)
    gateway.activate('[[rule]]\nname = "All"\nthen = "ask"')
    page = client_of(cast["approver"]).get(gateway.propose("again", 777_700).get_absolute_url())
    assert "Another plan looks like this one" in words(page)
    assert "salary-1" not in page.text


def test_the_overview_counts_it_only_for_those_who_may_read_it(gateway, cast, salary, client_of):
    pay(gateway, cast, gateway.propose("salary-2", 777_700))
    gateway.propose("expenses", 100_000)

    def counts(name):
        shown = client_of(cast[name]).get(reverse("approvals:overview")).context
        times, [(_, _, usages)] = shown["decision_times"], shown["caps"]
        return shown["waiting"].count, shown["ended"], times and times.count, len(usages)

    assert counts("hr") == counts("auditor") == (2, 1, 1, 1)
    assert counts("approver") == counts("admin") == (1, 0, None, 0)


def test_an_agents_page_does_not_count_it(gateway, cast, salary, client_of):
    gateway.propose("expenses", 100_000)
    assert client_of(cast["admin"]).get("/agents/bot/").context["open_plans"] == 1


@pytest.mark.parametrize(
    "model",
    [
        "approvals_plan",
        "approvals_approval",
        "approvals_permit",
        "effects_operation",
        "effects_attempt",
        "effects_event",
    ],
)
def test_djangos_admin_lists_it_for_an_auditor_and_not_for_an_admin(
    gateway, cast, salary, client_of, model
):
    pay(gateway, cast, salary)
    for query in ("", "?records=all"):
        url = reverse(f"admin:{model}_changelist") + query
        assert "salary-1" in client_of(cast["auditor"]).get(url).text
        page = client_of(cast["admin"]).get(url)
        assert (page.status_code, "salary-1" in page.text) == (200, False)
    assert Plan.objects.get().private
