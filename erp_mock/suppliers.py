"""Reading and changing suppliers."""

import re

from erp_mock.errors import ErpError, NotFound
from erp_mock.models import Supplier


def get(supplier_id: str) -> Supplier:
    try:
        return Supplier.objects.get(id=supplier_id)
    except (Supplier.DoesNotExist, UnicodeEncodeError):
        raise NotFound(f"There is no supplier {supplier_id!r}.") from None


def change(
    supplier_id: str, *, blocked: bool | None = None, bank_account: str | None = None
) -> Supplier:
    """Set whichever facts are given. The revision rises by one if any of them is new."""
    facts: dict[str, str] = {}
    if blocked is not None:
        facts["status"] = Supplier.Status.BLOCKED if blocked else Supplier.Status.ELIGIBLE
    if bank_account is not None:
        facts["bank_account"] = bank_account.strip()
        if not re.fullmatch(r"[ -~]{1,64}", facts["bank_account"]):
            raise ErpError("A bank account is 1 to 64 printable ASCII characters.")
    supplier = get(supplier_id)
    if facts:
        Supplier.objects.filter(id=supplier.id).update(**facts)
        supplier.refresh_from_db()
    return supplier
