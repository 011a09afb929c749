import pytest

from approvals.policy import sums
from approvals.policy.stages import CONFIRMATION, Stage

ONE, TWO = Stage(), Stage(quorum=2)
BUYERS, CFO = Stage("Buyers", ("buyers",)), Stage("Finance", ("cfo",))


@pytest.mark.parametrize(
    ("own", "of_sum", "joined"),
    [
        ([], [CFO], [CFO]),
        ([ONE], [], [ONE]),
        ([ONE], [TWO], [TWO]),
        ([ONE], [CFO], [CFO]),
        ([BUYERS], [CFO], [BUYERS, CFO]),
        ([BUYERS], [TWO], [BUYERS, ONE]),
        ([BUYERS, CFO], [BUYERS], [BUYERS, CFO]),
        ([CONFIRMATION], [ONE], [CONFIRMATION, ONE]),
        ([Stage(groups=("buyers",))], [CFO], [Stage("Own", ("buyers",)), CFO]),
    ],
)
def test_the_stages_of_two_rules_are_joined_without_asking_twice(own, of_sum, joined):
    assert sums.both(own, of_sum, "Own") == tuple(joined)


def test_amounts_are_added_exactly_and_keep_their_kind():
    assert sums.of_arguments("0.10", ["0.10", 0.2]) == "0.30"
    assert sums.of_arguments(2**62, [2**62, 1]) == 2**62 + 1
