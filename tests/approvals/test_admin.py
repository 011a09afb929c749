import pytest
from django.urls import reverse

from approvals.models import Approval, Delegation, Permit, Plan, PolicyRevision

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize("model", [Plan, Approval, Permit, PolicyRevision, Delegation])
def test_a_superuser_can_find_and_read_a_record_but_not_change_it(gateway, admin_client, model):
    gateway.approve(gateway.propose())
    gateway.work()
    name, record = f"admin:approvals_{model._meta.model_name}", model.objects.get()
    page = reverse(f"{name}_change", args=[record.pk])
    before = list(model.objects.values())

    assert admin_client.get(reverse(f"{name}_changelist")).context["cl"].result_count == 1
    missing = admin_client.get(reverse(f"{name}_changelist"), {"q": "nothing-like-it"})
    assert missing.context["cl"].result_count == 0
    assert admin_client.get(page).status_code == 200
    for url in (page, reverse(f"{name}_add"), reverse(f"{name}_delete", args=[record.pk])):
        assert admin_client.post(url, {"post": "yes", "amount_minor": 1}).status_code == 403
    assert list(model.objects.values()) == before
