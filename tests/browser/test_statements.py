import pytest
from django.utils import timezone
from playwright.sync_api import expect

from approvals.models import SignOff
from effects.web.roles import Role

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("patient")]


def test_a_month_is_closed_from_an_uploaded_file(gateway, page, sign_in, live_server, check_page):
    for name, amount_minor in (("by-key", 25_050), ("by-amount", 9_900)):
        gateway.propose(name, amount_minor)
        gateway.work()
    key, _ = gateway.transfer.effects
    today = timezone.localdate()
    statement = (
        "Umsätze Girokonto\r\n\r\n"
        "Tag;Referenz;Empfänger;Umsatz;Währung\r\n"
        f"{today:%d %b %Y};{key};SUP-42;-250,50;EUR\r\n"
        f"{today:%d %b %Y};;SUP-42;-99,00;EUR\r\n"
        f"{today:%d %b %Y};;Gebühren;-4,90;EUR\r\n"
        "Summe;;;-354,40;\r\n"
    )
    file = {"name": "Umsätze.csv", "mimeType": "text/csv", "buffer": statement.encode("cp1252")}
    sign_in(gateway.person("olga", Role.OPERATOR))

    page.goto(f"{live_server.url}/reconciliation/")
    page.get_by_role("link", name="Upload a statement").click()
    page.get_by_label("Action").select_option("transfer")
    page.get_by_label("First day").fill(str(today.replace(day=1)))
    page.get_by_label("Last day").fill(str(today))
    page.get_by_label("Statement").set_input_files(file)
    check_page(page)
    page.get_by_role("button", name="Upload").click()

    columns = {"Date": "Tag", "Provider key": "Referenz", "Payee": "Empfänger", "Amount": "Umsatz"}
    for label, column in columns.items():
        page.get_by_label(label, exact=True).select_option(column)
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("alert")).to_contain_text("Most amounts are negative")
    check_page(page)
    page.get_by_label("This action's rows").select_option("negative")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview")).to_contain_text("EUR 354.40")
    page.reload()
    expect(page.locator("#preview")).to_contain_text("Gebühren")
    check_page(page)
    page.get_by_role("button", name="Reconcile 3 records").click()

    expect(page.get_by_text("Waiting for a worker")).to_be_visible()
    gateway.work()
    page.get_by_role("button", name="Accept the match").first.click()
    expect(page.get_by_role("checkbox")).to_have_count(1)
    page.get_by_role("checkbox").check()
    page.get_by_label("Explanation of the ticked findings").fill("The bank's own fee.")
    page.get_by_role("button", name="Explain the ticked findings").click()
    page.get_by_role("button", name="Sign the period off").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Signed off")

    signed = SignOff.objects.get()
    assert (signed.actor, signed.run.statement_name) == ("olga", "Umsätze.csv")
    assert [total.difference for total in signed.run.totals] == [490]
