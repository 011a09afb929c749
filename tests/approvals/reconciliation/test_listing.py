"""What an action in Python lists."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

import approvals
from approvals.models.reconciliation import day_of
from approvals.reconciliation import listing
from approvals.records import ListingFailed, Record

START, END = datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 4, 1, tzinfo=UTC)


class Pay(approvals.Action):
    name = "pay"
    money = ("amount_minor", "EUR")

    class Arguments(approvals.Arguments):
        amount_minor: approvals.Amount

    def __init__(self, *held):
        self.held = held

    def records(self, start, end):
        for each in self.held:
            if isinstance(each, Exception):
                raise each
            yield each


def everything(action):
    return list(listing.listed(action, START, END))


def test_values_become_a_record_in_the_actions_fixed_currency():
    values = {"id": 7, "key": "", "amount_minor": "250", "invoice": "I-1", "arguments.id": "own"}
    arguments = {"invoice": "I-1", "id": "own"}
    assert everything(Pay(values)) == [Record("7", None, None, 250, "EUR", arguments, None, values)]


def test_a_time_is_read_in_each_usual_form():
    forms = [START, date(2026, 3, 1), "20260301", "2026-03-01T01:00+01:00", "2026-03-01 00:00:00"]
    forms += [1772323200, 1772323200.0, "1772323200"]
    assert {each.at for each in everything(Pay(*({"id": 1, "at": at} for at in forms)))} == {START}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"id": None}, "id: is missing"),
        ({"at": 1772323200000}, "at: must be a time"),
        ({"at": "03/01/2026"}, "at: must be a time"),
        ({"amount_minor": Decimal("2.50")}, "amount_minor: must be a whole number"),
        ({"currency": "Euro"}, "currency: must be an ISO 4217"),
        ({"applied": "no"}, "applied: must be true or false"),
    ],
)
def test_a_value_that_could_be_misread_stops_the_listing(values, cause):
    with pytest.raises(ListingFailed, match=f"Record 2 cannot be read: {cause}"):
        everything(Pay({"id": 1}, {"id": 2, **values}))


def test_an_error_comes_after_the_records_before_it_and_holds_no_secret():
    records = listing.listed(Pay({"id": 1}, OSError("refused for sk_live_abc123")), START, END)
    assert next(records).id == "1"
    with pytest.raises(ListingFailed, match=r"failed: OSError: refused for \[secret\]"):
        next(records)


def test_a_listing_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr(listing, "MAX_RECORDS", 1)
    with pytest.raises(ListingFailed, match="over 1 records"):
        everything(Pay({"id": 1}, {"id": 2}))


def test_an_async_method_returns_its_records():
    class Awaited(Pay):
        async def records(self, start, end):
            return [{"id": 1, "at": end}]

    assert everything(Awaited())[0].at == END


def test_a_member_of_that_name_which_is_the_actions_own_is_left_alone():
    for member in (["a"], lambda self, table, rows: []):
        assert not listing.can_list(type("Own", (Pay,), {"records": member})())


def test_a_day_without_a_time_stays_that_day_west_of_greenwich(settings):
    settings.TIME_ZONE = "America/New_York"
    first = date(2026, 3, 1)
    records = everything(Pay({"id": 1, "at": first}, {"id": 2, "at": "2026-03-01"}))
    assert {day_of(each.at) for each in records} == {first}
