"""The judge can fail, and a fault that hit nothing is not counted."""

import math
from collections import Counter

import pytest

from tests.chaos import judge
from tests.chaos.crowd import Call, Proposal, Purchase
from tests.chaos.faults import Strike
from tests.chaos.run import struck

ORDER = Proposal("one", "purchase_order", {"supplier_id": "SUP-42", "amount_minor": 1})
CAPTURE = Proposal("one", "payment_capture", {"invoice_id": "INV-1", "amount_minor": 1})
DECLINED = Proposal("one", ORDER.action, ORDER.arguments, "decline")


@pytest.mark.parametrize(
    ("proposal", "status", "effects", "on_desk", "verdict"),
    [
        (ORDER, "applied", 1, False, None),
        (ORDER, "not_applied", 0, False, None),
        (DECLINED, "declined", 0, False, None),
        (CAPTURE, "unknown", 0, True, None),
        (CAPTURE, "applied", 2, False, "duplicate"),
        (ORDER, None, 0, False, "lost"),
        (ORDER, "applied", 0, False, "wrong status"),
        (ORDER, "not_applied", 1, False, "wrong status"),
        (DECLINED, "declined", 1, False, "wrong status"),
        (DECLINED, "applied", 1, False, "wrong status"),
        (ORDER, "approved", 0, False, "stuck"),
        (ORDER, "in_progress", 1, False, "stuck"),
        (ORDER, "unknown", 0, True, "stuck"),
        (CAPTURE, "unknown", 1, True, "stuck"),
        (CAPTURE, "unknown", 0, False, "stuck"),
    ],
)
def test_a_status_is_held_against_the_erps_books(proposal, status, effects, on_desk, verdict):
    desk = {"one"} if on_desk else set()

    found = judge.problems([proposal], {"one": status}, [proposal.effect] * effects, desk)

    assert [problem.partition(":")[0] for problem in found] == ([verdict] if verdict else [])


@pytest.mark.parametrize(
    ("status", "steps", "counts", "verdict"),
    [
        ("applied", "applied applied applied withdrawn", (1, 1, 1, 0), None),
        ("undone", "applied not_applied withdrawn applied", (1, 0, 0, 1), None),
        ("unknown", "applied applied unknown approved", (1, 1, 0, 0), None),
        ("applied", "applied applied applied withdrawn", (1, 2, 1, 0), "duplicate"),
        ("undone", "applied not_applied applied applied", (1, 0, 1, 1), "out of order"),
        ("unknown", "applied applied unknown not_applied", (1, 1, 0, 0), "out of order"),
        ("undone", "applied not_applied withdrawn applied", (1, 0, 0, 0), "wrong status"),
        ("partly_applied", "applied not_applied withdrawn withdrawn", (1, 0, 0, 0), "wrong status"),
        ("in_progress", "applied approved approved approved", (1, 0, 0, 0), "stuck"),
    ],
)
def test_a_sequence_is_held_against_the_erps_books(status, steps, counts, verdict):
    purchase = Purchase("one", 1, 1, "approve")
    statuses = {"one": status, **dict(zip(purchase.effects, steps.split(), strict=True))}
    books = Counter(dict(zip(purchase.effects.values(), counts, strict=True)))

    found = judge.problems([purchase], statuses, books.elements(), {"one@capture"})

    assert [problem.partition(":")[0] for problem in found] == ([verdict] if verdict else [])


def test_an_effect_that_nobody_proposed_is_found():
    [problem] = judge.problems([ORDER], {"one": "not_applied"}, [CAPTURE.effect], set())

    assert problem.startswith("never proposed")


def test_a_fault_counts_only_if_its_own_target_was_at_work():
    strike = Strike("any", at=5, senders=(1,), servers=("a",))

    assert struck(strike, [(1, 4, math.inf)], [])
    assert struck(strike, [], [Call("a", 4, 6, None)])
    assert not struck(strike, [(1, 3, 4), (1, 6, 7), (2, 4, 6)], [Call("b", 4, 6, 201)])
