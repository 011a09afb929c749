"""The amount that policy and pages count is the amount that is sent."""

import pytest

from approvals.connectors import catalogue
from effects import canonical
from effects.errors import InvalidInput

pytestmark = pytest.mark.django_db(transaction=True)

PAY = """
[actions.pay]
money = {{ amount = "total", currency = {money} }}
schema.type = "object"
schema.required = ["total"]
schema.properties = {{ total = {{}}, currency.default = "EUR" }}
send = {{ url = "${{PAY_URL}}/pay", body.value = "{value}" }}
"""
MINOR, MAJOR = '"currency"', '"currency", unit = "major"'
OWN = '"currency", decimals = { MGA = 0, ISK = 2 }'


@pytest.fixture
def pay(define, provider, run):
    def pay(money, value, total, currency="EUR"):
        define(PAY.format(money=money, value=value), PAY_URL=provider.url)
        return run("pay", total=total, currency=currency)

    return pay


@pytest.mark.parametrize(
    ("money", "value", "total", "currency", "minor", "sent"),
    [
        (MINOR, "{total:major}", 1099, "EUR", 1099, '"10.99"'),
        (MINOR, "{total:major}", 1000, "eur", 1000, '"10.00"'),
        (MINOR, "{total:major}", 1099, "JPY", 1099, '"1099"'),
        (MINOR, "{total:major}", 5, "KWD", 5, '"0.005"'),
        (MINOR, "{total:major_number}", 1099, "EUR", 1099, "10.99"),
        (MINOR, "{total:major_number}", 1099, "JPY", 1099, "1099"),
        (MAJOR, "{total}", 1250.5, "EUR", 125050, "1250.5"),
        (MAJOR, "{total}", "1250.50", "EUR", 125050, '"1250.50"'),
        (MAJOR, "{total}", 19.99, "EUR", 1999, "19.99"),
        (MAJOR, "{total}", 100.0, "JPY", 100, "100.0"),
        (MAJOR, "{total:major}", 7, "EUR", 700, '"7.00"'),
        (OWN, "{total}", 50, "MGA", 5000, "50"),
        (OWN, "{total}", 5000, "ISK", 50, "5000"),
        ('"JPY"', "{total:major}", 50, "JPY", 50, '"50"'),
    ],
)
def test_it_is_converted_exactly(pay, provider, money, value, total, currency, minor, sent):
    plan = pay(money, value, total, currency)
    assert (plan.status, plan.amount_minor, plan.currency) == ("applied", minor, currency.upper())
    assert provider.requests[0].body.decode() == f'{{"value":{sent}}}'


@pytest.mark.parametrize(
    ("money", "value", "total", "currency"),
    [
        *(
            (MAJOR, "{total}", total, "EUR")
            for total in (10.999, "10.999", "1.000", 0.1 + 0.2, 0, "0.00", -1, "+1", True, None)
        ),
        *((MAJOR, "{total}", text, "EUR") for text in ("1,250.50", "1e3", " 1", "1\n", "١٢", "")),
        (MAJOR, "{total}", 1e30, "EUR"),
        (MAJOR, "{total}", 10.5, "JPY"),
        (MINOR, "{total:major}", 10.0, "EUR"),
        (MINOR, "{total:major_number}", 9_007_199_254_740_993, "EUR"),
        (OWN, "{total}", 150, "ISK"),
    ],
)
def test_what_would_be_rounded_or_misread_is_refused(pay, provider, money, value, total, currency):
    with pytest.raises(InvalidInput, match=r"arguments\.total"):
        pay(money, value, total, currency)
    assert provider.requests == []


def test_a_number_that_a_float_would_change_is_found():
    kept = canonical.parse(b"[1250.50, 0.10000000000000001, 1e2]")
    canonical.refuse_rounded(kept)
    assert kept == [1250.5, 0.1, 100]
    with pytest.raises(InvalidInput, match="total: has more digits than can be kept"):
        canonical.refuse_rounded(canonical.parse(b'{"total": 90071992547409.93}'))


@pytest.mark.parametrize(
    ("money", "message"),
    [('"EURO"', "money: EURO is not among"), ('"EUR", decimals.mga = 0', "money.decimals.mga")],
)
def test_a_misspelt_currency_stops_the_start(define, money, message):
    with pytest.raises(catalogue.DefinitionError, match=f"actions.pay.{message}"):
        define(PAY.format(money=money, value="{total}"))
