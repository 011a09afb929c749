"""A plain HTTP client for the mock, as its tests use it."""

from urllib.parse import quote

import httpx
import pytest

uses_erp = pytest.mark.django_db(databases=["default", "erp"], transaction=True)

ORDER = {"supplier_id": "SUP-42", "amount_minor": 1_250_000, "currency": "EUR"}
FIRST_ORDER = {"order_number": "PO-000001"}
CAPTURE = {"invoice_id": "INV-1042", "amount_minor": 12_500, "currency": "EUR"}


class ErpClient(httpx.Client):
    def __init__(self, address, token):
        headers = {"Authorization": f"Bearer {token}"}
        # The mock speaks no TLS, and loading the certificate store is most of a test's time.
        super().__init__(
            base_url=address, headers=headers, timeout=60, trust_env=False, verify=False
        )

    def order(self, key="k", **fields):
        return self.post("/orders", json=ORDER | fields, headers={"Idempotency-Key": key})

    def capture(self, key="k", **fields):
        return self.post("/captures", json=CAPTURE | fields, headers={"Idempotency-Key": key})

    def pay(self, key="k", **fields):
        body = ORDER | FIRST_ORDER | fields
        return self.post("/payouts", json=body, headers={"Idempotency-Key": key})

    def cancel(self, key="k", **fields):
        body = FIRST_ORDER | fields
        return self.post("/cancellations", json=body, headers={"Idempotency-Key": key})

    def look_up(self, side, key="k"):
        return self.get(f"/{side}/receipts/{quote(key, safe='')}")

    def fence(self, side, key="k"):
        return self.post(f"/{side}/fences/{quote(key, safe='')}")
