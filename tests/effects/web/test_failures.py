import pytest
from django.test import Client

from effects.web.errors import server_error
from tests.effects.web.people import person

pytestmark = [pytest.mark.django_db, pytest.mark.urls("tests.effects.web.urls")]

HTMX = {"HX-Request": "true", "HX-Current-URL": "http://testserver/sample/?q=1"}
BACK_TO_THE_PAGE = "/accounts/login/?next=/sample/%3Fq%3D1"


@pytest.fixture
def host_project(settings):
    """Django's own middleware and no context processors."""
    settings.MIDDLEWARE = [name for name in settings.MIDDLEWARE if name.startswith("django.")]
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"OPTIONS": {}}]


def test_an_expired_sign_in_under_htmx_moves_the_whole_window(client):
    assert client.get("/fragment/", headers=HTMX)["HX-Redirect"] == BACK_TO_THE_PAGE


def test_an_expired_sign_in_under_a_plain_form_comes_back_to_the_form(client):
    response = client.post("/fragment/", headers={"Referer": HTMX["HX-Current-URL"]})
    assert response["Location"] == BACK_TO_THE_PAGE


def test_a_page_on_another_site_is_not_returned_to(client):
    response = client.get("/fragment/", headers=HTMX | {"HX-Current-URL": "http://example.com/x"})
    assert response["HX-Redirect"] == "/accounts/login/?next=/fragment/"


def test_the_frame_needs_no_middleware_or_context_processor_of_ours(host_project, client):
    assert client.get("/fragment/", headers=HTMX)["HX-Redirect"] == BACK_TO_THE_PAGE
    client.force_login(person("approver"))
    page = client.get("/sample/").text
    assert ">Inbox</a>" in page
    assert "Mind the gap." in page


@pytest.mark.parametrize(("headers", "kind"), [({}, "text/html"), (HTMX, "text/plain")])
def test_a_stale_form_says_that_nothing_was_changed(headers, kind):
    response = Client(enforce_csrf_checks=True).post("/fragment/", headers=headers)
    assert response.status_code == 403
    assert response["Content-Type"].startswith(kind)
    assert "Nothing was changed" in response.text


def test_a_missing_page_points_to_one_that_the_person_may_open(client):
    client.force_login(person("auditor"))
    response = client.get("/nowhere/")
    assert response.status_code == 404
    assert '<a href="/audit/">Go to the start page' in response.text


def test_a_request_for_another_host_gets_a_plain_refusal(client):
    response = client.get("/sample/", headers={"Host": "example.com"})
    assert response.status_code == 400
    assert "could not be read" in response.text


def test_a_crash_shows_no_detail():
    response = Client(raise_request_exception=False).get("/broken/")
    assert response.status_code == 500
    assert "may or may not have been saved" in response.text
    assert "secret" not in response.text


def test_the_crash_page_needs_no_database(rf, django_assert_num_queries):
    request = rf.get("/")
    request.user = person("approver")
    with django_assert_num_queries(0):
        assert server_error(request).status_code == 500
