import pytest
from playwright.sync_api import expect

from approvals.models import Plan

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def open_form(gateway, sign_in, live_server, new_page, console_errors):
    def open_form(page, plan):
        sign_in(gateway.approver, page=page)
        page.goto(f"{live_server.url}{plan.get_absolute_url()}amend/")

    yield open_form
    # Chromium logs the status of a page that refuses a value.
    console_errors[:] = [each for each in console_errors if "status of 422" not in each]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def cell(page, line, column):
    return page.get_by_label(f"Lines, line {line}, {column}")


def test_a_table_is_amended_on_a_phone_without_javascript(lined_order, new_page, open_form):
    page = new_page(java_script_enabled=False, viewport={"width": 360, "height": 740})
    plan = lined_order(60, tags=["\n a\r\nb\r", "\t\u202e "])
    open_form(page, plan)
    page.get_by_label("Remove Lines, line 2", exact=True).check()
    press(page, "Add a line to Lines")
    expect(cell(page, 61, "Article")).to_be_focused()
    cell(page, 61, "Article").fill("DOCK ")
    cell(page, 61, "Quantity").fill("2")
    cell(page, 61, "Unit price").fill("1 250,00 €")
    cell(page, 61, "Unit price").press("Enter")

    expect(cell(page, 61, "Article")).to_be_focused()
    expect(cell(page, 61, "Article")).to_have_accessible_description(
        "Article ends with a space. Remove it."
    )
    cell(page, 61, "Article").fill("DOCK")
    press(page, "Set the amount to the lines' total")
    expect(page.get_by_label("Amount (EUR)")).to_have_value("3,090.00")
    press(page, "See the difference")
    press(page, "Make the new plan anyway")  # Its amender is the only approver.
    expect(page.locator("#amendment")).to_be_visible()

    first, _, *rest = plan.document.arguments["lines"]
    lines = [first, *rest, {"sku": "DOCK", "quantity": 2, "price_minor": 125_000}]
    expected = {**plan.document.arguments, "amount_minor": 309_000, "lines": lines}
    assert Plan.objects.get(predecessor=plan).document.arguments == expected


def test_the_grid_and_its_refusals_can_be_read(lined_order, page, open_form, check_page):
    extra = {"k" * 90: [{"text": "W" * 300, "codes": [1, 2]}], "flag": True}
    open_form(page, lined_order(52, deliver_to={"street": "Weg 2"}, extra=extra))
    page.get_by_label("Remove Lines, line 1", exact=True).check()
    cell(page, 2, "Unit price").fill("$5")
    press(page, "See the difference")
    expect(page.locator("#refused")).to_contain_text("Lines, line 2, Unit price")
    check_page(page)
