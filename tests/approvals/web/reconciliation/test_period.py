import csv
import hashlib
import io

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.models import Correction, Period, SignOff
from approvals.reconciliation import decisions
from effects.web.roles import Role
from tests.approvals.web.reading import words
from tests.approvals.web.reconciliation.month import Month

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def month(gateway):
    return Month(gateway)


@pytest.fixture
def operator(client, gateway):
    client.force_login(gateway.person("operator", Role.OPERATOR))
    return client


def test_a_run_shows_its_progress_and_then_both_totals(gateway, month, operator):
    days = {"first_day": month.day, "last_day": month.day}
    url = operator.post("/reconciliation/", {"action": "transfer", **days}).url
    assert "Waiting for a worker" in operator.get(f"{url}progress/").text
    gateway.work()
    assert operator.get(f"{url}progress/")["HX-Refresh"] == "true"
    page = operator.get(url)
    assert "EUR 6.00 EUR 108.50 EUR 102.50" in words(page)
    assert "<b>" not in page.text
    assert "5 open findings" in words(operator.get("/overview/"))


def test_only_operators_and_auditors_learn_of_findings(gateway, month, client):
    url = month.run().period.get_absolute_url()
    client.force_login(gateway.approver)
    assert "finding" not in client.get("/overview/").text
    client.force_login(gateway.person("auditor", Role.AUDITOR))
    page = client.get(url).text
    assert ("Suggested match" in page, "Accept the match" in page) == (True, False)


def test_a_period_that_cannot_be_run_keeps_its_form(month, operator):
    for first, last in [("2026-02-01", "2026-01-01"), ("9999-12-31",) * 2, ("0001-01-01",) * 2]:
        days = {"first_day": first, "last_day": last}
        refused = operator.post("/reconciliation/", {"action": "transfer", **days})
        assert (refused.status_code, f'value="{first}"' in refused.text) == (422, True)
    assert not Period.objects.exists()


def test_a_listing_that_failed_has_no_totals_and_cannot_be_signed_off(month, operator):
    month.failure = ConnectionError()
    run = month.run()
    page = operator.get(url := run.period.get_absolute_url())
    assert "This run is incomplete" in page.text
    assert ("Totals" in page.text, "No difference" in page.text) == (False, False)
    assert operator.post(url, {"run": run.pk}).status_code == 409


def test_what_someone_else_has_closed_is_refused_and_the_words_are_kept(month, operator):
    url = month.run().period.get_absolute_url()
    first, second = month.finding(kind="different"), month.finding(record_id="=BY-HAND")
    decisions.explain(first, actor="colleague", explanation="A fee.")
    late = operator.post(url, {"finding": first.pk, "explanation": "My words"})
    assert (late.status_code, "by colleague" in late.text, "My words" in late.text) == (
        409,
        True,
        True,
    )
    assert operator.post(url, {"finding": second.pk, "explanation": " "}).status_code == 422
    both = operator.post(url, {"finding": [first.pk, second.pk], "explanation": "Ok"}, follow=True)
    assert "Explained 1 finding. 1 had been closed meanwhile." in both.text
    assert month.finding(kind="different").explanation == "A fee."


def test_a_correction_needs_evidence_and_is_made_once(month, operator):
    period, finding = month.run().period, month.finding(kind="applied_after_all")
    url = f"{period.get_absolute_url()}findings/{finding.pk}/correct/"
    typed = {"outcome": "applied", "reason": "It is on the list."}
    assert operator.post(url, typed).status_code == 422
    statuses = [operator.post(url, {**typed, "evidence": "T-4"}).status_code for _ in range(2)]
    assert (statuses, Correction.objects.count()) == ([302, 409], 1)


def test_a_sign_off_is_for_the_run_that_was_on_the_page(month, operator):
    seen = month.close().run
    url, latest = seen.period.get_absolute_url(), month.run()
    assert operator.post(url, {"run": seen.pk}).status_code == 409
    assert operator.post(url, {"run": latest.pk}).status_code == 302
    signed = SignOff.objects.latest("id")
    records = operator.get(f"/reconciliation/sign-offs/{signed.pk}/records.jsonl").getvalue()
    assert hashlib.sha256(records).hexdigest() == signed.digest
    month.add("LATE", 1)
    month.run()
    assert "Something has been found since" in operator.get(url).text


def test_the_csv_has_both_sides_and_no_formula(month, operator):
    month.add("REFUND", -250)
    text = operator.get(f"{month.close().period.get_absolute_url()}findings.csv").getvalue()
    rows = {row["record_id"]: row for row in csv.DictReader(io.StringIO(text.decode("utf-8-sig")))}
    assert (rows["T-2"]["operation_amount"], rows["T-2"]["record_amount"]) == ("2.00", "1.50")
    assert (rows["T-4"]["correction"], rows["REFUND"]["record_amount"]) == ("applied", "-2.50")
    assert rows["'=BY-HAND"]["explanation"] == "Known."


def test_a_page_of_many_findings_takes_no_more_queries_than_one_of_few(month, operator):
    def queries():
        url = month.run().period.get_absolute_url()
        with CaptureQueriesContext(connection) as made:
            page = operator.get(url)
        return len(made), page.text.count('name="finding"')

    few, _ = queries()
    for number in range(120):
        month.add(f"MORE-{number}", 1_000 + number)
    many, listed = queries()
    assert (many <= few, listed) == (True, 50)
