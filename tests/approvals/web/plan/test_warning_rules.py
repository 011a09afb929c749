"""The comparisons that warnings rest on, without a database."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.web.plan.warnings import amounts, names, notes, references
from approvals.web.plan.warnings.references import Match


@pytest.mark.parametrize(
    ("first", "second", "match"),
    [
        *(
            ("INV-1042", each, Match.SAME)
            for each in ("inv 1042", "1042", "INV-01042", "INV1O42", "#l042", "INV-10-42")
        ),
        *(
            ("INV-1042", each, Match.EXTENDED)
            for each in ("1042A", "1042-COPY", "INV-1042/2", "2026-1042", "RE-1042")
        ),
        *(
            ("INV-1042", each, Match.EXTENDED)
            for each in ("INV-1042 March", "INV-1042 of 15.03.2026", "2026/INV-1042/2")
        ),
        ("INV-1042 March", "INV-1042 March, due April", Match.EXTENDED),
        ("INV-1042", "INV-1024", Match.TRANSPOSED),
        ("INV-1042", "INV-1043", Match.NEXT),
        ("INV-1042", "INV-1742", Match.MISTYPED),
        ("INV-1042", "INV-1187", Match.OTHER),
        ("RENT-2026-01", "RENT-2026-02", Match.NEXT),
        ("RENT-2026-01", "rent 2026/1", Match.SAME),
        ("Rent March 2026", "Rent April 2026", Match.NEXT),
        ("Rent March 2026", "RENT MAR 2026", Match.SAME),
        ("15 Mar to 14 Apr", "15 Apr to 14 May", Match.NEXT),
        ("1042-1", "1042-2", Match.NEXT),
        ("2026-1-11", "2026-11-1", Match.OTHER),
    ],
)
def test_two_references(first, second, match):
    assert references.compare(first, second) is references.compare(second, first) is match


@pytest.mark.parametrize(
    ("reference", "whole"),
    [
        *((each, (1042,)) for each in ("INV-1042-2", "1042B", "1042 part 2", "1042 (2 of 3)")),
        *((each, ()) for each in ("INV-1042", "2026-3", "202603-1", "RE1042/26", "2503-001", "")),
    ],
)
def test_a_reference_that_is_marked_as_a_part(reference, whole):
    assert references.whole_of(reference) == whole


def test_a_month_is_one_however_it_is_written_and_a_verb_is_none():
    assert references.months_in("Mar rent, which you may pay in MARCH") == {"mar"}
    assert references.months_in("Rent for May") == {"may"}


@pytest.mark.parametrize(
    "name",
    [
        "EXAMPLE METALS",
        "Example Metals Ltd.",
        "The Example Metals Group, S.A.",
        "Exmaple Metals GmbH",
        "Example MetaIs",
        "Exarnple Metals",
        "Ex\u0430mple M\u0435tals",
        "Example\u200b Métals",
        "Metals Example",
        "Example Metals Billing",
    ],
)
def test_a_name_that_poses_as_another(name):
    assert names.resemble(name, "Example Metals GmbH")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Example Metals GmbH", "Example Logistics GmbH"),
        ("Baltic Metals Ltd", "Alpine Metals Ltd"),
        ("SUP-42", "SUP-43"),
        ("SUP-10042", "SUP-10024"),
        ("V0011", "V0017"),
        ("Supplier A", "Supplier B"),
        ("Global Ltd", "Trading Ltd"),
        ("", ""),
    ],
)
def test_different_firms(first, second):
    assert not names.resemble(first, second)


def test_an_account_is_compared_without_its_spelling_and_a_placeholder_is_none():
    assert names.plain_account("IBAN de89 3704-0044") == names.plain_account("DE8937040044") != ""
    assert {names.plain_account(each) for each in ("", "n/a", "0000", "unknown")} == {""}


@pytest.mark.parametrize(
    "written",
    [
        *("EUR 1,250.00", "1.250,00 €", "€1250", "1 250,00 EUR", "1'250.00 euros", "€ 1.250,-"),
        *("1,250 EUR", "eur1250.00", "€1.25k", "1,250.00", "1\u202f250,00\u00a0€", "125000 cents"),
    ],
)
def test_a_note_is_read_in_every_common_format(written):
    note = f"Paying {written} for invoice 1042, due 15.03.2026."
    assert notes.other_amount(note, 125_000, "EUR") is None
    for wrong in (1_250, 12_500_000, 152_000):
        assert notes.other_amount(note, wrong, "EUR")


@pytest.mark.parametrize(
    "note",
    [
        "Invoice 4711 of 2026-03-15, order no. 45.10, 12 boxes, net 30 days, at 14:30.",
        "Net EUR 1,000.00, VAT EUR 190.00, total EUR 1,190.00.",
        "EUR 1,000.00 plus 19% VAT",
        "EUR 1,000.00 excl. VAT",
        "Includes EUR 190.00 VAT.",
        "10 chairs at €119 each",
        "10 x €100 + 19% VAT",
        "€1,000 for goods and €190 for carriage",
        "About €1,200.",
        "It is under the EUR 5,000 limit.",
        "Last month's EUR 900.00 was paid.",
        "The last payment was EUR 900.00.",
        "Pay €119 each for 10 chairs.",
        "Pay €1,000.00 plus €190.00 VAT.",
        "Total €2,380, remaining €1,190.",
        "Pay €1\u200b,190.00",
        "50% deposit on €2,380",
        "Invoice 1042 EUR 1190",
        "Delivered 12.50 kg on 15.03.",
        "9" * 4000,
        "1,1" * 1300,
    ],
    ids=lambda note: note[:30],
)
def test_a_note_whose_other_figures_are_innocent(note):
    assert notes.other_amount(note, 119_000, "EUR") is None


@pytest.mark.parametrize(
    ("note", "amount_minor", "currency", "quoted"),
    [
        ("Pay USD 1,190.00.", 119_000, "EUR", "USD 1,190.00"),
        ("The total is 1250.", 119_000, "EUR", "1250"),
        ("Net €1,000.00, VAT €190.00, total €1,190.00", 11_900_000, "EUR", "€1,190.00"),
        ("Pay EUR 12.50 for order 100.", 125_000, "EUR", "EUR 12.50"),
        ("Pay EUR 12.50 for 100 boxes.", 125_000, "EUR", "EUR 12.50"),
        ("Pay EUR 12.50, under the limit of EUR 1,250.00.", 125_000, "EUR", "EUR 12.50"),
        ("Pay EUR 12.50 (€0m).", 125_000, "EUR", "EUR 12.50"),
        ("Paying the remaining EUR 12.50.", 125_000, "EUR", "EUR 12.50"),
        ("Total incl. VAT: EUR 12.50", 125_000, "EUR", "EUR 12.50"),
        ("EUR 12.50 per contract", 125_000, "EUR", "EUR 12.50"),
        ("¥125,000", 125_000, "JPY", None),
        ("¥125,000", 12_500_000, "JPY", "¥125,000"),
        ("KWD 1.250", 1_250, "KWD", None),
        ("₹1,25,000", 12_500_000, "INR", None),
    ],
)
def test_the_amount_that_a_note_names(note, amount_minor, currency, quoted):
    assert notes.other_amount(note, amount_minor, currency) == quoted


def test_a_note_is_read_up_to_a_limit_of_figures():
    before = "x1 " * (notes.FIGURES_READ - 1)
    assert notes.other_amount(f"{before}Pay €5", 100, "EUR") == "€5"
    assert notes.other_amount(f"x1 {before}Pay €5", 100, "EUR") is None


PIECES = [
    *"01,.'-/%(€kmxOlİß½²٣⒛ \u200b",
    *("000", "1042", "2026", "9" * 30, "EUR", "cents", "pay", "about", "vat", "may"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@settings(deadline=None, max_examples=300)
@given(TEXTS, TEXTS, st.integers(1, 2**63), st.sampled_from(["EUR", "JPY", "KWD"]))
def test_no_text_makes_a_comparison_raise(first, second, amount, currency):
    assert notes.other_amount(first, amount, currency) != ""
    assert references.compare(first, first) is Match.SAME
    assert references.compare(first, second) is references.compare(second, first)
    assert names.resemble(first, second) is names.resemble(second, first)
    references.whole_of(first)


STEADY = [980, 1_000, 1_050, 1_100, 940, 1_010]
VARYING = [120, 9_000, 450, 2_600, 15_000, 800, 60, 5_200]


@pytest.mark.parametrize(
    ("amount", "earlier", "unusual"),
    [
        *((amount, STEADY, True) for amount in (10, 100, 3_000, 10_000, 10**18)),
        *((amount, STEADY, False) for amount in (200, 2_900)),
        *((amount, VARYING, False) for amount in (30, 25_000)),
        *((amount, VARYING, True) for amount in (4, 90_000)),
        (5_000, [1_000], False),
        (10_000, [1_000], True),
        (9_000, [*STEADY, 8_000, 9_500], False),
    ],
)
def test_an_amount_is_judged_by_how_much_the_payee_varies(amount, earlier, unusual):
    assert amounts.is_unusual(amount, earlier) is unusual
