from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import F

from approvals.models import Run, StatementMapping, StatementUpload
from effects.web.roles import Role
from tests.approvals.reconciliation.statements.samples import CLEAN, workbook

BANK = "Booked;Value;Who\n02.03.2026;-1.250,50;<b>Nord</b>\n"
MAPPING = {
    "map-date": "Booked",
    "map-amount": "Value",
    "map-payee": "Who",
    "map-dates": "dmy",
    "map-payments": "negative",
    "map-in_currency": "eur",
}


@pytest.fixture
def operator(gateway, client_of):
    return client_of(gateway.person("olga", Role.OPERATOR))


def upload(client, content):
    file = SimpleUploadedFile("march", content.encode() if isinstance(content, str) else content)
    days = {"first_day": "2026-03-01", "last_day": "2026-03-31"}
    return client.post("/statements/", {"action": "transfer", "file": file, **days})


def test_a_mapping_is_previewed_then_run_then_remembered(operator):
    page = upload(operator, BANK).url
    assert "Which column holds the amount" in operator.get(page).text
    preview = operator.post(page, MAPPING)
    assert "EUR 1,250.50" in preview.text
    assert "<b>Nord" not in preview.text
    seen = {"reconcile": preview.context["previewed"]}

    changed = operator.post(page, MAPPING | seen | {"map-dates": "mdy"})
    assert "nothing has started" in changed.text
    assert "No record is dated within the period" in changed.text
    assert not Run.objects.exists()
    assert not StatementMapping.objects.exists()

    started = operator.post(page, MAPPING | seen)
    run = Run.objects.get()
    assert started.url == run.period.get_absolute_url()
    assert [(row.amount_minor, row.at.month) for row in run.records.all()] == [(125_050, 3)]

    next_file = operator.get(upload(operator, BANK.replace("1.250,50", "7,00")).url)
    assert "EUR 7.00" in next_file.text


def test_a_bad_last_row_is_named_and_nothing_is_run(operator):
    page = upload(operator, CLEAN + "T-4,,2026-03-26,n/a,EUR,Nord\n").url
    mapping = {f"map-{name}": name for name in ("id", "date", "amount", "currency")}
    answer = operator.post(page, mapping | {"reconcile": "yes"})
    assert answer.status_code == 422
    assert answer.context["problems"] == ['Row 5: "n/a" under amount is not an amount.']
    assert not Run.objects.exists()


def test_a_file_that_is_no_statement_is_not_kept(operator):
    assert "not a camt.053" in upload(operator, "<html/>").text
    assert not StatementUpload.objects.exists()


def test_a_person_picks_the_sheet(operator):
    header = ["date", "amount EUR"]
    book = workbook(March=[header, ["2026-03-02", 5]], April=[header, ["2026-04-02", 6]])
    page = upload(operator, book).url
    assert "Which sheet" in operator.get(page).text
    assert "EUR 6.00" in operator.get(page, {"sheet": "April"}).text


def test_an_upload_lapses_after_a_day(operator):
    page = upload(operator, CLEAN).url
    StatementUpload.objects.update(uploaded_at=F("uploaded_at") - timedelta(hours=24))
    assert "no longer kept" in operator.get(page, follow=True).text
    upload(operator, CLEAN)
    assert StatementUpload.objects.count() == 1
