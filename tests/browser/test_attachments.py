import io

import pytest
from PIL import Image
from playwright.sync_api import Error, expect

from tests.approvals.files.samples import HTML, INVOICE_PAGE, SVG, attach, pdf, picture

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_pdf_and_a_picture_show_on_the_plans_page(
    gateway, patient, page, sign_in, live_server, check_page
):
    files = {"invoice.pdf": pdf(INVOICE_PAGE, INVOICE_PAGE), "x" * 255: picture(), "a.svg": SVG}
    plan = attach(gateway, files)
    sign_in(gateway.approver)
    page.goto(live_server.url + plan.get_absolute_url())

    for name, width in (("Page 1 of invoice.pdf", 1400), ("The picture", 300)):
        image = page.get_by_alt_text(name)
        image.scroll_into_view_if_needed()
        expect(image).to_have_js_property("naturalWidth", width)
    drawn = Image.open(io.BytesIO(page.get_by_alt_text("Page 1 of").screenshot())).convert("L")
    assert drawn.getpixel((drawn.width // 4, drawn.height * 23 // 100)) == 0  # The black box.
    check_page(page)


def test_no_hostile_file_runs_on_the_page_or_at_its_own_address(
    gateway, patient, page, sign_in, live_server
):
    downloads = {
        "a.html": HTML,
        "b.svg": SVG,
        "c.png": HTML,
        "d.gif": b"GIF89a" + HTML,
        "e.pdf": pdf(catalogue=b"/OpenAction<</S/JavaScript/JS(app.alert(1))>>") + HTML,
    }
    plan = attach(gateway, downloads | {"f.html": picture() + HTML})
    address, dialogs = live_server.url + plan.get_absolute_url(), []
    page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
    sign_in(gateway.approver)
    page.goto(address)

    for number in range(1, len(downloads) + 1):
        with page.expect_download(), pytest.raises(Error, match=r"Download is starting|ABORTED"):
            page.goto(f"{address}files/{number}/")
    page.goto(f"{address}files/6/")
    assert page.evaluate("[origin, document.contentType]") == ["null", "image/png"]
    page.goto(address)
    assert (page.evaluate("localStorage.ran"), dialogs) == (None, [])
