import io

import pytest
from django.template.loader import render_to_string
from PIL import Image

from approvals.files import previews
from effects.models import Incident
from tests.approvals.files.samples import DAMAGE, HTML, SVG, attach, pdf, picture

FILE = "/plans/bot/one/files/1/"


@pytest.fixture
def reader(client, gateway):
    client.force_login(gateway.approver, backend="django.contrib.auth.backends.ModelBackend")
    return client


def fragment(plan, **context):
    return render_to_string("approvals/plan/_attachments.html", {"plan": plan, **context})


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_a_picture_is_shown_as_what_its_bytes_are(reader, gateway, kind):
    plan = attach(gateway, {"page.html": picture(kind)})
    response = reader.get(FILE)

    assert f'<img src="{FILE}"' in fragment(plan)
    assert (response["Content-Type"], response.content) == (f"image/{kind.lower()}", picture(kind))


@pytest.mark.parametrize(
    "content",
    [HTML, SVG, b"GIF89a" + HTML, b"%PDF-1.4" + HTML, picture(size=(9000, 9000), mode="1")],
    ids=["html", "svg", "false picture", "false pdf", "huge picture"],
)
def test_anything_else_is_only_a_download(reader, gateway, content):
    plan = attach(gateway, {"invoice.png": content})
    response = reader.get(FILE)

    assert "<img" not in fragment(plan) and "Not shown" in fragment(plan)
    assert (response["Content-Type"], response.content) == ("application/octet-stream", content)
    assert response["Content-Disposition"] == 'attachment; filename="invoice.png"'
    assert response["Content-Security-Policy"].startswith("sandbox; default-src 'none'")
    assert response["X-Content-Type-Options"] == "nosniff"
    assert reader.get(f"{FILE}pages/1.png").status_code == 404


def test_each_page_of_a_pdf_is_drawn_and_those_left_out_are_said_to_be(reader, gateway):
    def darkest(number):
        page = Image.open(io.BytesIO(reader.get(f"{FILE}pages/{number}.png").content))
        return page.convert("L").getextrema()[0]

    shown = fragment(attach(gateway, {"a": pdf(b"", *[b"9 9 99 99 re f"] * 20)}))

    assert (darkest(1), darkest(2)) == (255, 0)
    assert shown.count("<img") == 20 and "21 pages" in shown and "Only the first 20" in shown
    assert reader.get(FILE)["Content-Disposition"].startswith("attachment")
    for address in (f"{FILE}pages/0.png", f"{FILE}pages/21.png", FILE.replace("1", "0")):
        assert reader.get(address).status_code == 404


@pytest.mark.parametrize("size", [b"1 14400", b"9999999 9999999"])
def test_a_page_of_any_size_is_drawn_within_bounds(size):
    page = Image.open(io.BytesIO(previews.draw_page(pdf(size=size), 1)))

    assert page.width <= 1401 and page.height <= 4001


def test_a_file_that_the_server_had_no_time_for_is_not_taken_for_a_whole_one(
    reader, gateway, monkeypatch
):
    monkeypatch.setattr(previews, "TIMEOUT_SECONDS", 0)

    assert "Only its first page is shown" in fragment(attach(gateway, {"a": pdf(b"", b"")}))
    assert "Download the file" in reader.get(f"{FILE}pages/1.png").text


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_file_is_neither_shown_nor_served(reader, gateway, cause):
    plan = attach(gateway, {"invoice.pdf": pdf()})
    DAMAGE[cause]()

    assert cause in fragment(plan) and FILE not in fragment(plan)
    assert cause in Incident.objects.get().detail
    for response in map(reader.get, [FILE, f"{FILE}pages/1.png"]):
        assert response.status_code == 409 and cause in response.text


@pytest.mark.parametrize("brief", [False, True])
def test_a_name_stays_text_and_hides_nothing(reader, gateway, brief):
    plan = attach(gateway, {'../"><b>\r\n\u202egnp.exe': picture()})
    shown = fragment(plan, brief=brief)

    assert "<b>" not in shown and "\u202e" not in shown and "\\u202E</mark>" in shown
    assert reader.get(FILE)["Content-Disposition"] == (
        'inline; filename=".._\\"><b>_u000D_u000A_u202Egnp.exe"'
    )


def test_only_the_full_fragment_of_a_plan_with_files_costs_a_query(
    gateway, django_assert_num_queries
):
    plain, plan = gateway.propose("plain"), attach(gateway, {"a": b"1", "b": b"2"})

    with django_assert_num_queries(0):
        assert not fragment(plain).strip() and FILE in fragment(plan, brief=True)
    with django_assert_num_queries(1):
        fragment(plan)
