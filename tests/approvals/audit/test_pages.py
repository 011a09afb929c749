import csv
import io
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from approvals import signing_key
from approvals.api import responses
from approvals.audit import search
from approvals.audit.checkpoint_checks import SavedCheckpoint
from approvals.models import Plan
from approvals.urls import urlpatterns
from effects import seam
from effects.desk import resolving
from effects.web.roles import Role
from tests.approvals.audit.scenes import problems, sql, tampering, verify_bundle
from tests.effects.desk.scenes import FOUND, STOPPED

pytestmark = pytest.mark.django_db(transaction=True)

STORY = "/audit/plans/bot/large/"


@pytest.fixture
def auditor(client, gateway):
    client.force_login(gateway.person("auditor", Role.AUDITOR))
    return client


def found(client, **query):
    rows = client.get("/audit/", query).context["rows"]
    return {plan.operation_id.partition("-")[0] for plan, _ in rows}


def body(response):
    assert response.streaming
    return b"".join(response.streaming_content)


def table(client, **query):
    text = body(client.get("/audit/plans.csv", query)).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def test_only_auditors_get_in_and_only_to_read(history, client):
    values = {"agent": "bot", "operation_id": "large", "number": 1}
    urls = [
        reverse(f"approvals:{each.name}", kwargs={k: values[k] for k in each.pattern.converters})
        for each in urlpatterns
        if str(each.pattern).startswith("audit/")
    ]
    assert len(urls) == 6
    assert {client.get(url).status_code for url in urls} == {302}
    client.force_login(history.gateway.person("other", Role.APPROVER, Role.OPERATOR, Role.ADMIN))
    assert {client.get(url).status_code for url in urls} == {403}
    client.force_login(history.gateway.person("auditor", Role.AUDITOR))
    assert {client.get(url).status_code for url in urls} == {200}
    assert {client.post(url).status_code for url in urls} == {405}


def test_plans_are_found_by_person_agent_payee_amount_and_date(history, auditor):
    today = seam.now().date()
    assert found(auditor, person="Approver") == {"large", "waiting"}
    assert found(auditor, person="deputy") == {"large"}
    assert found(auditor, person="second") == {"large", "declined", "amended", "amended~1"}
    assert len(found(auditor, person="buyer")) == len(found(auditor, agent="BOT")) == 9
    assert found(auditor, agent="retired") == found(auditor, payee="%") == set()
    assert found(auditor, operation="bot/LAR") == {"large"}
    assert found(auditor, payee="small") == {"small"}
    assert found(auditor, least="9,000.00", most="12 500", currency="eur") == {"large", "declined"}
    assert found(auditor, until=today - timedelta(days=1)) == {"small", "refused", "resent"}
    assert found(auditor, since=today, until="9999-12-31", status="applied") == {"large"}


def test_a_plan_is_found_by_who_declined_it_however_that_is_worded(history, auditor):
    Plan.objects.filter(id="bot/declined").update(detail="Declined by approver: Too dear.")
    assert "declined" in found(auditor, person="second") - found(auditor, person="approver")


def test_a_plan_is_found_by_the_operator_who_settled_it(gateway, auditor):
    gateway.transfer.faults = [TimeoutError()]
    plan = gateway.propose(amount_minor=100)
    gateway.work()
    resolving.confirm(plan.id, FOUND, provider_operation_id="PO-9")
    assert found(auditor, person=FOUND.actor) == found(auditor, operation="po-9") == {"one"}
    assert responses.describe(Plan.objects.get()).reference == "PO-9"


def test_a_plan_is_found_by_the_operator_who_had_it_sent_again(gateway, auditor):
    gateway.transfer.faults = [TimeoutError()]
    plan = gateway.propose(amount_minor=100)
    gateway.work()
    resolving.authorize_retry(plan.id, STOPPED)
    gateway.work()
    (row,) = table(auditor, person=STOPPED.actor)
    assert (row["status"], row["operators"]) == ("applied", "operator: retry authorised")


def test_a_plan_is_found_by_a_name_a_value_or_the_number_in_its_result(gateway, auditor):
    gateway.propose("first", 100, payee="INV-7")
    gateway.work()
    gateway.transfer.facts = {"payee_name": "Ölwerk Süd"}
    gateway.propose("second", 100, payee="INV-77", note="For the mill")
    gateway.work()
    assert found(auditor, payee="example met") == found(auditor, operation="inv-7") == {"first"}
    assert found(auditor, operation="T-2") == found(auditor, q="mill ölwerk") == {"second"}
    assert found(auditor, operation=list(gateway.transfer.effects)[1]) == {"second"}
    assert 'href="?operation=T-2"' in auditor.get("/audit/?q=T-2").text


def test_the_csv_has_the_keys_to_join_on_and_keeps_line_breaks(gateway, auditor):
    gateway.transfer.business_key = ("payee", "currency")
    gateway.propose(amount_minor=100, note="One\nTwo")
    gateway.work()
    (row,) = table(auditor)
    assert [row["provider_key"]] == list(gateway.transfer.effects)
    assert (row["business_key"], row["note"]) == ("SUP-42 | EUR", "One\nTwo")


def test_an_allowed_plan_that_expired_was_approved_by_policy_alone(gateway, auditor, fake_clock):
    allowed, asked = gateway.propose("allowed", 100), gateway.propose("asked")
    fake_clock.time = max(allowed.expires_at, asked.expires_at)
    gateway.work()
    assert gateway.status(allowed) == gateway.status(asked) == "expired"
    assert "Policy alone" in auditor.get("/audit/?operation=allowed").text
    assert "Nobody" in auditor.get("/audit/?operation=asked").text


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"least": "5"}, "within one currency"),
        ({"least": "9" * 30, "currency": "EUR"}, "largest amount"),
        ({"least": "5", "most": "4", "currency": "EUR"}, "less than the amount before"),
        ({"currency": "euro"}, "such as EUR"),
        ({"since": "01/02/2026"}, "such as 2026-01-31"),
        ({"since": "2026-02-01", "until": "2026-01-01"}, "ends before it starts"),
        ({"person": "\x00"}, "Null characters"),
    ],
)
def test_a_bad_search_says_what_is_wrong(auditor, query, words):
    for url in ("/audit/", "/audit/plans.csv"):
        response = auditor.get(url, query)
        assert (response.status_code, words in response.text) == (422, True)


@pytest.mark.extended
def test_the_list_takes_as_many_queries_for_many_plans_as_for_one(gateway, auditor):
    def queries():
        with CaptureQueriesContext(connection) as made:
            auditor.get("/audit/")
        return len(made)

    gateway.approve(gateway.propose())
    few = queries()
    for number in range(55):
        gateway.approve(gateway.propose(f"more-{number}"))
    assert queries() == few
    older = auditor.get("/audit/").context["page"].older
    assert len(auditor.get(f"/audit/{older}").context["rows"]) == 6


def test_the_csv_has_each_match_once_however_many_share_a_moment(history, auditor, monkeypatch):
    monkeypatch.setattr(search, "ROWS_PER_QUERY", 2)
    assert sorted(row["operation"] for row in table(auditor)) == sorted(
        Plan.objects.values_list("id", flat=True)
    )
    (row,) = table(auditor, person="deputy")
    assert (row["amount"], row["approved_by"]) == ("12500.00", "approver, deputy for second")


def test_no_cell_can_become_a_formula(gateway, auditor):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1", "a;=1", 'a;"=1']
    for number, text in enumerate([*texts, 'a","=1', "a\n=1"]):
        gateway.propose(f"n{number}", payee=text, note=text)
    text = body(auditor.get("/audit/plans.csv")).decode("utf-8-sig")
    assert len(table(auditor)) == 12
    for delimiter in ",;\t":
        rows = list(csv.reader(io.StringIO(text), delimiter=delimiter))
        starts = {cell.lstrip()[:1] for row in rows for cell in row}
        assert starts & set("=+-@\uff1d") == set()
    assert table(auditor, payee="=1+1")[0]["payee"] == "'=1+1"


def test_the_story_runs_from_the_proposal_to_the_receipt(history, auditor):
    page = auditor.get(STORY).text
    for words in [
        "Its history is unbroken",
        "EUR 12,500.00",
        Plan.objects.get(id="bot/large").digest,
        "Taken back",
        "standing in for second",
        "no answer came that says what happened",
        "transfer_number",
        "Number 2 pins every event",
    ]:
        assert words in page
    assert "\u202e" not in page
    for plan in Plan.objects.all():
        assert "is unbroken" in auditor.get(f"/audit/plans/{plan.id}/").text
    assert auditor.get("/audit/plans/bot/%00/").status_code == 404


def test_the_story_of_a_tampered_operation_still_opens_and_says_so(history, auditor):
    with tampering():
        sql(
            "UPDATE approvals_plan SET canonical = '<b>';UPDATE effects_operation SET output = '{';"
            "UPDATE effects_event SET body = 'x' WHERE type = 'admitted'"
        )
    page = auditor.get(STORY).text
    assert "This record does not verify" in page
    assert "<b>" not in page


def test_the_key_checkpoint_and_bundles_from_the_pages_verify_together(history, auditor):
    assert signing_key.public_key() in auditor.get("/audit/evidence/").text
    kept = SavedCheckpoint.read(body(auditor.get("/audit/evidence/checkpoint-2.json")).decode())
    for url in ("/audit/evidence/?download=bundle", f"{STORY}bundle"):
        report = verify_bundle(body(auditor.get(url)), saved=[kept])
        assert (problems(report), report.saved) == ([], [2])


def test_without_a_key_the_pages_say_who_can_mend_that(gateway, auditor, settings):
    gateway.propose("large")
    del settings.COUNTERFOIL_HOME
    assert "has no audit key" in auditor.get("/audit/evidence/").text
    assert auditor.get(f"{STORY}bundle").status_code == 409
    assert "is unbroken" in auditor.get(STORY).text
