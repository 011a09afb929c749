from datetime import timedelta

from django.utils import timezone

from erp_mock import listings
from erp_mock.models import Capture
from tests.erp_mock.client import uses_erp

pytestmark = uses_erp


def test_a_period_is_listed_page_by_page_without_its_end(erp_client, monkeypatch):
    monkeypatch.setattr(listings, "PAGE_SIZE", 2)
    start = timezone.now()
    for seconds, key in enumerate("abcde", -1):
        erp_client.capture(key)
        Capture.objects.filter(key=key).update(created_at=start + timedelta(seconds=seconds))
    period = {"from": start.isoformat(), "to": (start + timedelta(seconds=3)).isoformat()}

    first = erp_client.get("/captures", params=period).json()
    second = erp_client.get(first["next"]).json()

    assert [each["key"] for each in first["data"]] == ["b", "c"]
    assert ([each["key"] for each in second["data"]], second["next"]) == (["d"], None)


def test_a_period_that_cannot_be_read_is_named(erp_client):
    response = erp_client.get("/orders?from=2026-03-01T00:00:00Z&to=soon")
    assert (response.status_code, response.json()["detail"][:3]) == (400, "to:")
