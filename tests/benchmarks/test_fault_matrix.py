from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.benchmarks import fault_matrix
from tests.benchmarks.fault_matrix import FENCED, MATRIX
from tests.requirements import require

MANUAL = Path(__file__).parents[2] / "docs" / "evidence.md"


@pytest.mark.real
def test_counterfoil_never_duplicates_or_misreports_and_a_fence_settles_everything():
    verdicts = fault_matrix.measure("counterfoil", MATRIX + FENCED)
    assert Counter(map(verdicts.get, MATRIX)) == {"Applied once": 13, "Left to a person": 9}
    assert set(map(verdicts.get, FENCED)) == {"Applied once", "Failed, no effect"}
    for cells in (MATRIX, FENCED):
        assert fault_matrix.row("counterfoil", verdicts, cells) in MANUAL.read_text()


@pytest.mark.real
@pytest.mark.parametrize(
    ("subject", "provider", "fault", "verdict"),
    [
        ("pas", "keys", "expired-key", "Duplicated"),
        ("dbos", "neither", "killed-after-send", "Duplicated"),
        ("dbos-keys", "neither", "500-after-commit", "Misreported"),
    ],
)
def test_the_matrix_can_tell_when_a_subject_goes_wrong(subject, provider, fault, verdict):
    require(find_spec("dbos") and find_spec("production_agent_systems"), "Needs `--group peers`.")
    assert fault_matrix.run_cell(subject, provider, fault) == verdict


@pytest.mark.parametrize(
    ("reports", "effects", "verdict"),
    [
        ({"applied"}, 0, "Misreported"),
        ({"applied", "failed"}, 1, "Misreported"),
        ({"open"}, 2, "Duplicated"),
        ({"applied", "open"}, 1, "Left to a person"),
    ],
)
def test_a_cell_gets_the_worst_verdict_that_fits(reports, effects, verdict):
    assert fault_matrix.verdict(reports, effects) == verdict
