import random

import pytest

from approvals.search import terms
from approvals.search.terms import AllOf


def of_plan(text="", amount=0):
    batch = terms.Batch()
    batch.add_text(1, text)
    batch.add_amount(1, amount)
    return set(batch.bitmaps())


def finds(lookup, buckets):
    if isinstance(lookup, int):
        return lookup in buckets
    combine = all if isinstance(lookup, AllOf) else any
    return combine(finds(part, buckets) for part in lookup.parts)


def test_every_part_of_a_text_finds_it_in_either_case():
    text = '{"payee":"Ölwerk Straße 7, İzmir","note":"李明\\n50% ΟΔΟΣ","ids":[1,22,30000017]}'
    buckets = of_plan(text)
    parts = {text[start:end] for end in range(len(text) + 1) for start in range(end)}
    for part in parts:
        for spelling in (part, part.upper(), part.lower()):
            assert finds(terms.containing(spelling), buckets), spelling
    assert not any(
        finds(terms.containing(each), buckets) for each in ("q", "明李", "werks", "3000017")
    )


def test_every_range_finds_the_amounts_in_it():
    chance = random.Random(1)
    edges = [2**power + step for power in (1, 2, 3, 4, 20, 61, 62) for step in (-1, 0, 1)]
    amounts = [*edges, 2**63 - 1, *(chance.randint(1, 2 ** chance.randint(1, 40)) for _ in edges)]
    for amount in amounts:
        buckets = of_plan(amount=amount)
        for least in (None, 0, *(each for each in amounts if each <= amount)):
            for most in (None, *(each for each in amounts if each >= amount)):
                assert finds(terms.amount_between(least, most), buckets), (least, amount, most)


@pytest.mark.parametrize(
    ("least", "most"),
    [(1_250_001, 1_250_001), (1_400_000, 1_500_000), (2_000_000, None), (None, 900_000)],
)
def test_a_range_rules_out_an_amount_well_outside_it(least, most):
    lookup = terms.amount_between(least, most)
    assert not finds(lookup, of_plan(amount=1_250_000))


def test_the_buckets_are_those_that_stored_indexes_have():
    assert sorted(of_plan("Ab")) == [2157, 12281, 15939]
    assert terms.having(terms.Facet.AGENT, "Bot").parts == (3981, 8144, 1361, 15124)
    assert sum(of_plan(amount=1_250_000)) == 2692697
