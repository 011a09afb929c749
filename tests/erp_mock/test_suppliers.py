import pytest

from erp_mock import suppliers
from erp_mock.models import Supplier
from erp_mock.seed import seed

pytestmark = pytest.mark.django_db(databases=["erp"])


@pytest.fixture(autouse=True)
def seeded():
    seed()


def test_only_a_real_change_raises_the_revision():
    assert suppliers.change("SUP-42", blocked=False).revision == 1
    blocked = suppliers.change("SUP-42", blocked=True)
    assert (blocked.revision, blocked.bank_account_changed_at) == (2, None)
    moved = suppliers.change("SUP-42", blocked=False, bank_account="XX00 1")
    assert moved.revision == 3
    assert moved.bank_account_changed_at == moved.changes.last().changed_at


def test_neither_an_update_nor_a_stale_save_gets_round_the_revision():
    stale = suppliers.get("SUP-42")
    Supplier.objects.filter(id="SUP-42").update(name="Renamed", revision=1)
    stale.save()
    supplier = suppliers.get("SUP-42")
    assert (supplier.name, supplier.revision) == ("Example Metals", 3)
    assert [change.after for change in supplier.changes.all()] == ["Renamed", "Example Metals"]


def test_seeding_again_keeps_changes_and_adds_nothing():
    suppliers.change("SUP-42", blocked=True)
    before = list(Supplier.objects.values())
    seed()
    assert list(Supplier.objects.values()) == before
