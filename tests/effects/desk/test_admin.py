import pytest
from django.contrib.admin.utils import quote
from django.urls import reverse

from effects import admin
from effects.ledger import incidents
from effects.models import Attempt, Event, Incident, Operation
from tests.effects.desk.scenes import Scene
from tests.effects.web.people import person

pytestmark = pytest.mark.django_db(transaction=True)

BACKEND = "django.contrib.auth.backends.ModelBackend"
MODELS = [Operation, Attempt, Event, Incident]


@pytest.fixture(autouse=True)
def _records():
    Scene().lose("buyer/a_1", committed=True)
    incidents.raise_incident("buyer/a_1", "bytes_changed", "Turned\u202earound")


def address(model, view):
    one = [] if view in ("changelist", "add") else [quote(model.objects.first().pk)]
    return reverse(f"admin:effects_{model._meta.model_name}_{view}", args=one)


@pytest.mark.parametrize("model", MODELS)
def test_a_superuser_can_search_and_read_and_cannot_write(client, model):
    client.force_login(person(is_staff=True, is_superuser=True), BACKEND)
    listing = address(model, "changelist")
    assert address(model, "change") in client.get(listing, {"q": "a_1", "o": "1"}).text
    assert address(model, "change") not in client.get(listing, {"q": "nothing"}).text
    assert "buyer/a_1" in client.get(address(model, "change")).text

    before = list(model.objects.values())
    for view in ("add", "change", "delete"):
        assert client.post(address(model, view), {"post": "yes"}).status_code == 403
    chosen = {"action": "delete_selected", "_selected_action": model.objects.first().pk}
    client.post(listing, {**chosen, "post": "yes"})
    assert list(model.objects.values()) == before


@pytest.mark.parametrize(
    ("role", "code"), [("operator", 200), ("auditor", 200), ("admin", 200), ("approver", 403)]
)
def test_staff_need_a_role_to_look(client, role, code):
    client.force_login(person(role, is_staff=True), BACKEND)
    assert {client.get(address(model, "change")).status_code for model in MODELS} == {code}


def test_hidden_characters_show_as_escapes(client):
    client.force_login(person("auditor", is_staff=True), BACKEND)
    assert r"Turned\u202Earound" in client.get(address(Incident, "change")).text


@pytest.mark.parametrize("model", MODELS)
def test_a_list_says_that_it_leaves_old_records_out_and_still_finds_them(
    client, model, monkeypatch
):
    client.force_login(person("auditor", is_staff=True), BACKEND)
    listing, oldest = address(model, "changelist"), address(model, "change")
    assert "Older records are left out" not in client.get(listing).text
    Scene().lose("buyer/b_2", committed=True)
    incidents.raise_incident("buyer/b_2", "bytes_changed", "Changed.")
    monkeypatch.setattr(admin, "RECENT", 1)

    response = client.get(listing, {"q": "a_1"})
    assert oldest not in response.text
    assert 'href="?q=a_1&amp;records=all">Include them' in response.text
    assert oldest in client.get(listing, {"q": "a_1", "records": "all"}).text
    assert oldest in client.get(listing, {"q": "buyer/a_1"}).text
    assert client.get(listing).context["cl"].result_count == 1
    assert client.get(oldest).status_code == 200
