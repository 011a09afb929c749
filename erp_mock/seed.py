"""Suppliers and invoices to try things on."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from erp_mock.models import Invoice, Supplier
from erp_mock.routers import DATABASE


def seed() -> None:
    """Add whichever records are missing, and leave the others as they are."""
    # No real account number has the check digits 00.
    suppliers = [
        Supplier(id="SUP-42", name="Example Metals", bank_account="DE00 1000 0000 0000 0042 00"),
        Supplier(id="SUP-17", name="Sample Office Supplies", bank_account="NL00 DEMO 0000 0000 17"),
        Supplier(id="SUP-58", name="شركة المثال للتجارة", bank_account="AE00 0000 0000 0000 0058"),
        Supplier(
            id="SUP-66",
            name="Placeholder Freight",
            bank_account="BE00 0000 0000 0066",
            status=Supplier.Status.BLOCKED,
        ),
        Supplier(
            id="SUP-73",
            name="Specimen Machine Tools",
            bank_account="AT00 0000 0000 0000 0073",
            bank_account_changed_at=timezone.now() - timedelta(days=2),
        ),
        Supplier(id="SUP-90", name="Trial Components", bank_account="FR00 0000 0000 0000 0090"),
        Supplier(id="SUP-99", name="Practice Fittings", bank_account="IE00 0000 0000 0000 0099"),
    ]
    invoices = [
        Invoice(id="INV-1042", customer="Example Retail", amount_minor=1_250_000, currency="EUR"),
        Invoice(id="INV-1043", customer="Sample Hotels", amount_minor=48_000, currency="EUR"),
        Invoice(id="INV-1044", customer="Specimen Clinics", amount_minor=320_000, currency="EUR"),
        Invoice(id="INV-1045", customer="Example Studios", amount_minor=2_000, currency="JPY"),
        Invoice(id="INV-1046", customer="Sample Shipping", amount_minor=2_000, currency="KWD"),
    ]
    with transaction.atomic(using=DATABASE):
        Supplier.objects.bulk_create(suppliers, ignore_conflicts=True)
        Invoice.objects.bulk_create(invoices, ignore_conflicts=True)
