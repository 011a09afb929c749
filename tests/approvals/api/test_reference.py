from pathlib import Path

from approvals.agents.schemas import ActionInfo, SequenceAnswer, StepAnswer
from approvals.api import problems
from approvals.statuses import Outcome, Status

REFERENCE = (Path(__file__).parents[3] / "docs/api.md").read_text()


def test_the_reference_names_every_status_and_field():
    models = (StepAnswer, SequenceAnswer, ActionInfo)
    names = [*Status, *Outcome, *(name for model in models for name in model.model_fields)]

    assert [name for name in names if f"`{name}`" not in REFERENCE] == []


def test_the_reference_gives_every_problem_its_status():
    for code, status in problems.STATUSES.items():
        rows = [row for row in REFERENCE.splitlines() if row.startswith(f"| {status} |")]
        assert f"`{code}`" in "".join(rows)
