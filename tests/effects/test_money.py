import random

import pytest

from effects.errors import InvalidInput
from effects.money import format_money, is_currency, parse_money


@pytest.mark.parametrize(
    ("amount_minor", "currency", "text"),
    [
        (1_250_000, "EUR", "EUR 12,500.00"),
        (5, "EUR", "EUR 0.05"),
        (-5, "EUR", "EUR -0.05"),
        (2000, "JPY", "JPY 2,000"),
        (2000, "KWD", "KWD 2.000"),
        (2000, "HUF", "HUF 20.00"),
        (2000, "IQD", "IQD 2.000"),
        (2**63 - 1, "EUR", "EUR 92,233,720,368,547,758.07"),
        (10**32 + 1, "EUR", "EUR 1" + ",000" * 10 + ".01"),
        (2000, "E\u202eR", r"E\u202ER 2,000 minor units"),
    ],
)
def test_an_amount_is_written_exactly(amount_minor, currency, text):
    assert format_money(amount_minor, currency) == text


def test_a_currency_is_a_known_code_in_capitals():
    assert [code for code in ("EUR", "eur", "EURO", "ZZZ", "") if is_currency(code)] == ["EUR"]


@pytest.mark.parametrize(
    "text",
    [
        *("12,500.00", "12 500,00", "12500", "12.500,00", "12500,0", "12 500", "12'500.00"),
        *("12\u202f500,00", "12\u2019500", "\ufeff 12500\r\n", "eur 12500", "12.500,00 EUR"),
        *("12 500,00 €", "€12,500.00", "EUR 12.500,00", "12\u00a0500,00\u00a0€", "€ 12.500,-"),
        *("12500€", "EUR12500", "€12,500.00 EUR", "\u200e€\u200912\u2009500", "12'500.\u2013"),
        "\u0661\u0662\u066c\u0665\u0660\u0660\u066b\u0660\u0660",
    ],
)
def test_an_amount_is_read_however_it_is_typed(text):
    assert parse_money(text, "EUR") == 1_250_000


@pytest.mark.parametrize(
    ("text", "currency", "amount_minor"),
    [
        (".5", "EUR", 50),
        ("1,234,567", "EUR", 123_456_700),
        ("12,34,567.00", "INR", 123_456_700),
        ("2,000", "JPY", 2000),
        ("0.125", "KWD", 125),
        ("$.50", "USD", 50),
        ("US$ 5", "USD", 500),
        ("$5", "CAD", 500),
        ("CA$5", "CAD", 500),
        ("\uffe52,000", "JPY", 2000),
        ("1 250,50 zł", "PLN", 125_050),
        ("kr. 50", "DKK", 5000),
        ("50 kr.", "SEK", 5000),
    ],
)
def test_an_amount_with_one_possible_meaning_is_read(text, currency, amount_minor):
    assert parse_money(text, currency) == amount_minor


@pytest.mark.parametrize(
    ("text", "currency", "message"),
    [
        ("12,500", "EUR", "Did you mean EUR 12,500.00 or EUR 12.50?"),
        ("1.234", "EUR", "Did you mean EUR 1,234.00 or 1.234, which has too many"),
        ("1.234", "KWD", "Did you mean KWD 1,234.000 or KWD 1.234?"),
        ("0.125", "EUR", "2 decimal places"),
        ("1.5", "JPY", "no decimal places"),
        ("92233720368547758.08", "EUR", "The largest amount"),
        ("€12,500", "EUR", "Did you mean EUR 12,500.00 or EUR 12.50?"),
        ("$12,500.00", "EUR", "$ stands for another currency"),
        ("12 500,00 £", "EUR", "£ stands for another currency"),
        ("€5 usd", "EUR", "USD stands for another currency"),
        ("CA$5", "USD", "CA$ stands for another currency"),
        ("kr.50", "SEK", "Enter an amount in SEK"),
        ("-€5", "EUR", "with no minus"),
        ("5", "ZZZ", "not a currency code"),
    ],
)
def test_a_doubtful_amount_is_refused_with_the_reason(text, currency, message):
    with pytest.raises(InvalidInput) as refusal:
        parse_money(text, currency)
    assert message in refusal.value.message


@pytest.mark.parametrize(
    "text",
    [
        *("", "EUR", ".", "-5", "1e3", "NaN", "1,2,3", "1.234.56", "12 50", "USD 5", "9" * 5000),
        *("5k", "5 M €", "(5.00)", "5-", "5 %", "12€50", "5 ¢", "€", "5,-5", ". 5", "5 ."),
    ],
)
def test_what_is_not_an_amount_is_refused(text):
    with pytest.raises(InvalidInput, match="Enter an amount in EUR"):
        parse_money(text, "EUR")


@pytest.mark.parametrize(
    "text", ["-50", "\u221250,00 €", "-€50", "EUR -50.00", "- 50", "(€50.00)", "50,00-"]
)
def test_a_discount_is_read_where_a_minus_is_allowed(text):
    assert parse_money(text, "EUR", signed=True) == -5000


@pytest.mark.parametrize("currency", ["EUR", "JPY", "KWD", "CLF"])
def test_whatever_is_written_reads_back_the_same(currency):
    generator = random.Random(1)
    for bits in range(1, 64):
        amount_minor = generator.getrandbits(bits)
        assert parse_money(format_money(amount_minor, currency), currency) == amount_minor
