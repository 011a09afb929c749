import pytest
from django.urls import reverse

from erp_mock import suppliers
from erp_mock.models import Capture, Invoice, PurchaseOrder, Receipt, Supplier
from tests.erp_mock.client import uses_erp

pytestmark = uses_erp
SEARCHES = {
    Supplier: "Metals",
    Invoice: "INV-1042",
    PurchaseOrder: "PO-000001",
    Capture: "Retail",
    Receipt: "PO-000001",
}


def url(model, view, *args):
    return reverse(f"admin:erp_mock_{model._meta.model_name}_{view}", args=args)


@pytest.fixture(autouse=True)
def records(erp_client):
    erp_client.order()
    erp_client.capture()
    suppliers.change("SUP-42", bank_account="<b>XX00</b>")


def test_any_member_of_staff_can_search_and_read(client, django_user_model):
    client.force_login(django_user_model.objects.create_user("auditor", is_staff=True))
    for model, words in SEARCHES.items():
        (found,) = client.get(url(model, "changelist"), {"q": words}).context["cl"].result_list
        assert client.get(url(model, "change", found.pk)).status_code == 200
    page = client.get(url(Supplier, "change", "SUP-42")).content.decode()
    assert "&lt;b&gt;XX00" in page
    assert "DE00 1000" in page  # The account before the change.


def test_not_even_a_superuser_can_write(client, django_user_model):
    client.force_login(django_user_model.objects.create_superuser("admin"))
    for model in SEARCHES:
        pk = model.objects.first().pk
        for address in [url(model, "add"), url(model, "change", pk), url(model, "delete", pk)]:
            assert client.post(address, {"post": "yes"}).status_code == 403
