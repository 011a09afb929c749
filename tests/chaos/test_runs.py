"""Short runs. Those on PostgreSQL make their own cluster, whatever DATABASE_URL says."""

import pytest

from tests.chaos import cluster
from tests.chaos.run import run
from tests.requirements import require

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

NO_SERVER = "Needs PostgreSQL's server programs."


@pytest.fixture(params=["sqlite", "two_hosts"])
def postgresql(request):
    if request.param == "two_hosts":
        require(cluster.programs(), NO_SERVER)
    return request.param == "two_hosts"


@pytest.mark.parametrize(
    "options",
    [
        {"outage_seconds": 60},
        {"postgresql": True},
        {"postgresql": True, "pgbouncer": True, "outage_seconds": 60},
    ],
    ids=["sqlite_with_an_outage", "two_hosts", "pgbouncer_with_an_outage"],
)
def test_every_fault_once_leaves_nothing_doubled_lost_wrong_or_stuck(tmp_path, options):
    require("postgresql" not in options or cluster.programs(), NO_SERVER)

    report = run(tmp_path, 60, erp_faults_per_wave=2, **options)

    assert not report.problems, str(report)
    assert report.effects and report.struck and report.erp_faults
    assert report.sequences.keys() >= {"undone", "declined"}, str(report)


def test_a_worker_that_is_told_to_stop_finishes_its_sends(tmp_path):
    report = run(tmp_path, 60, choose=lambda s: [s.terminate_worker] * 3, erp_faults_per_wave=0)

    assert not report.problems, str(report)
    # A keyless capture that was cut off before it left would stay unknown.
    assert report.struck and "unknown" not in report.statuses + report.sequences, str(report)


def test_restarting_every_process_in_turn_loses_nothing(tmp_path, postgresql):
    report = run(tmp_path, 60, postgresql=postgresql, choose=lambda s: s.rolling_restart())

    assert not report.problems, str(report)
    assert report.struck and report.faults.total() == (6 if postgresql else 4)
