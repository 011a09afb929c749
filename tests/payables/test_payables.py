from random import Random

import pytest

from tests.payables import agency, factory
from tests.payables.replay import CATCHES, Score, replay


@pytest.mark.extended
@pytest.mark.django_db(transaction=True)
def test_the_warnings_catch_a_small_years_errors_and_leave_its_good_bills_alone():
    score = replay(factory.year(Random(1), suppliers=6, errors_of_each_kind=2), Score())
    assert set(score.planted) == set(CATCHES)
    assert score.good > 100
    assert score.share_caught >= 0.95, score.mistakes
    assert score.share_false <= 0.05, score.mistakes


@pytest.mark.parametrize("company", [factory, agency])
def test_a_seed_gives_one_year_with_every_kind_of_error(company):
    bills = company.year(Random(1))
    assert bills == company.year(Random(1)) != company.year(Random(2))
    assert {bill.error for bill in bills} == {"", *CATCHES}
