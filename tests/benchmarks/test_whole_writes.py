"""The benchmark at a tiny size. It fails by itself unless every effect happens once."""

import pytest

from tests import servers
from tests.benchmarks import whole_writes
from tests.release import installing
from tests.requirements import require


@pytest.mark.slow
def test_both_versions_apply_every_write_in_every_round(tmp_path):
    obstacle = installing.obstacle()
    require(not obstacle, obstacle)
    release = installing.install_release(tmp_path / "venv") / "counterfoil"
    scripts = {whole_writes.RELEASE: release, whole_writes.PRESENT: servers.PRODUCTION}
    database = "postgresql" if servers.ON_POSTGRESQL else "sqlite"
    found = whole_writes.measure(scripts, database, clients=2, writes=5, lone_writes=2, rounds=2)
    assert {name: len(rounds) for name, rounds in found.items()} == dict.fromkeys(scripts, 2)
