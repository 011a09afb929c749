"""Lists the orders, payouts or captures of a period, a page at a time."""

from urllib.parse import urlencode

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from erp_mock import documents
from erp_mock.models import Capture, Payout, PurchaseOrder, Receipt, Side

PAGE_SIZE = 200


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    start: AwareDatetime = Field(alias="from")
    end: AwareDatetime = Field(alias="to")  # The first moment left out.
    after: int = Field(0, ge=0, le=2**63 - 1)


def page(side: Side, query: Query) -> documents.Document:
    """Return `data`, oldest first, and the path of the `next` page or None."""
    wanted = {"created_at__gte": query.start, "created_at__lt": query.end, "id__gt": query.after}
    rows: list[PurchaseOrder] | list[Payout] | list[Capture]
    if side == Side.ORDERS:
        rows = list(PurchaseOrder.objects.filter(**wanted)[:PAGE_SIZE])
        data = _with_lines(rows)
    elif side == Side.PAYOUTS:
        rows = list(Payout.objects.select_related("order").filter(**wanted)[:PAGE_SIZE])
        data = [documents.payout(each) for each in rows]
    else:
        rows = list(Capture.objects.filter(**wanted)[:PAGE_SIZE])
        data = [documents.capture(each) for each in rows]
    if len(rows) < PAGE_SIZE:
        return {"data": data, "next": None}
    following = query.model_dump(mode="json", by_alias=True) | {"after": rows[-1].pk}
    return {"data": data, "next": f"/{side}?{urlencode(following)}"}


def _with_lines(orders: list[PurchaseOrder]) -> list[documents.Document]:
    """An order's lines are kept in its receipt."""
    keys = {each.key for each in orders if each.key}
    receipts = Receipt.objects.filter(side=Side.ORDERS, key__in=keys, result__has_key="lines")
    lines = {key: {"lines": each} for key, each in receipts.values_list("key", "result__lines")}
    return [documents.order(each) | lines.get(each.key, {}) for each in orders]
