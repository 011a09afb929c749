"""A false alarm would teach an auditor to ignore the true one."""

import pytest

from approvals.audit import verification
from effects.desk import resolving
from tests.approvals.audit.scenes import problems
from tests.effects.desk.scenes import FOUND, Scene, ledger
from tests.effects.desk.test_importing import old  # noqa: F401 - a fixture
from tests.effects.ledger.test_restores import restore, resume
from tests.simulator.test_simulator import python, told

SIMULATE = """
import sys, django
django.setup()
from approvals.audit import verification
from tests.simulator import simulation
from tests.simulator.mix import Mix

for seed in range(int(sys.argv[1])):
    simulation.run(seed, Mix.of_sequences if seed % 3 == 2 else Mix.drawn)
    report = verification.of_database()
    assert report.counts["event"] and not report.problems, (seed, report.problems)
"""


@pytest.mark.usefixtures("migrated_simulator")
@pytest.mark.parametrize("seeds", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_the_simulators_crashes_races_and_revocations_all_verify(seeds):
    run = python("-c", SIMULATE, seeds, DJANGO_SETTINGS_MODULE="tests.simulator.settings")
    assert run.returncode == 0, told(run)


@pytest.mark.django_db(transaction=True)
def test_imported_operations_verify_before_and_after_they_move_on(old, fake_clock):  # noqa: F811
    for status in ("confirmed", "rejected", "outcome_unknown", "quarantined"):
        old.add(status, status, sends=2)
    old.add("prepared", "prepared", sends=0)
    ledger("import", old.path)
    assert problems(verification.of_database()) == []

    Scene().execute("prepared")
    Scene().execute("outcome_unknown")
    resolving.confirm("quarantined", FOUND)
    report = verification.of_database()
    assert (problems(report), report.counts["operation without a plan"]) == ([], 5)


@pytest.mark.django_db(transaction=True)
def test_a_plan_that_a_restore_put_in_doubt_verifies(gateway, fake_clock):
    gateway.approve(gateway.propose())
    fake_clock.advance(60)
    restore(fake_clock, age_seconds=60)
    resume()
    for _ in range(3):
        gateway.work()
        fake_clock.advance(5)

    report = verification.of_database()
    assert (problems(report), report.counts["attempt"], gateway.transfer.sends) == ([], 2, 1)
