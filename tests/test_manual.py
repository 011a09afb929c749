import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PATH = re.compile(r"`((?:effects|approvals|erp_mock|templates|static|tests)/[\w/.]*)`")


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_each_file_that_the_tour_names_exists(page):
    named = PATH.findall((ROOT / "docs" / page).read_text())
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []
