"""The simulator has its own settings and database, so these tests run its command."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from effects.recovery import Row
from tests.simulator import situations
from tests.simulator.mutants import MUTANTS

ROOT = Path(__file__).parents[2]
OF_SEQUENCES = [name for name, mutant in MUTANTS.items() if mutant.seed]
SEEDS, SEEDS_OF_SEQUENCES = 500, 300


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    environment = {**os.environ, **environment}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def simulate(*arguments, **environment):
    return python("-m", "tests.simulator", *arguments, **environment)


def told(run):
    return run.stdout + run.stderr


def test_a_few_histories_hold_every_property():
    run = simulate("--seeds", 20, "--jobs", 2)

    assert run.returncode == 0, told(run)
    assert run.stdout.startswith("20 histories hold every property")


@pytest.mark.extended
@pytest.mark.usefixtures("migrated_simulator")
def test_a_failure_prints_a_history_that_its_seed_replays_in_another_process():
    # The search has run other seeds first, and the two processes order their sets differently.
    found = simulate("--break", "skip-guard-on-resend", "--seeds", 1000, PYTHONHASHSEED="1")
    history, _, last_line = found.stdout.rpartition("That was history")
    replay = last_line.partition("Replay it: python ")[2].split()
    replayed = python(*replay, PYTHONHASHSEED="2")

    assert (found.returncode, replayed.returncode) == (1, 1), told(found)
    assert "commits 'admit'" in history
    assert "breaks property 2" in history
    assert replayed.stdout.startswith(history)


def test_the_checker_imports_nothing_of_the_product():
    run = python("-c", "import sys, tests.simulator.checker; print(*sys.modules)")

    packages = {name.partition(".")[0] for name in run.stdout.split()}
    assert "tests" in packages
    assert not packages & {"effects", "approvals", "erp_mock", "django"}


def test_the_manual_lists_every_broken_rule_with_its_property():
    manual = (ROOT / "docs" / "evidence.md").read_text()

    listed = re.findall(r"^\| `([a-z-]+)` \|.*?\| (\d+) \|", manual, re.MULTILINE)
    assert listed == [(name, str(mutant.property)) for name, mutant in MUTANTS.items()]


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_histories_of_plans_hold_every_property_and_reach_every_row_and_situation():
    run = simulate("--seeds", SEEDS, "--jobs", 2)

    assert run.returncode == 0, told(run)
    for row in (*Row, *situations.OF_PLANS):
        assert re.search(rf"^{row} +[1-9]", run.stdout, re.MULTILINE), row


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.usefixtures("migrated_simulator")
@pytest.mark.parametrize("name", [name for name in MUTANTS if name not in OF_SEQUENCES])
def test_a_broken_rule_is_caught_by_the_property_that_guards_it(name):
    run = simulate("--break", name, "--seeds", 50_000)

    caught = re.search(rf"Seed (\d+) breaks property {MUTANTS[name].property}:", run.stdout)
    assert caught, told(run)
    if int(caught[1]) > SEEDS:  # The test above has run the others.
        unbroken = simulate("--seed", caught[1])
        assert unbroken.returncode == 0, told(unbroken)


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.usefixtures("migrated_simulator")
def test_histories_of_sequences_hold_every_property_and_reach_every_situation():
    run = simulate("--sequences", "--seeds", SEEDS_OF_SEQUENCES, "--jobs", 2)

    assert run.returncode == 0, told(run)
    for situation in situations.OF_SEQUENCES:
        assert re.search(rf"^{situation} +[1-9]", run.stdout, re.MULTILINE), situation


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.usefixtures("migrated_simulator")
@pytest.mark.parametrize("name", OF_SEQUENCES)
def test_a_broken_rule_of_sequences_is_caught_on_a_seed_that_holds_without_it(name):
    first = MUTANTS[name].seed
    run = simulate("--break", name, "--from", first, "--seeds", 1000)

    caught = re.search(rf"Seed (\d+) breaks property {MUTANTS[name].property}:", run.stdout)
    assert caught, told(run)
    if int(caught[1]) > SEEDS_OF_SEQUENCES:  # The test above has run the others.
        unbroken = simulate("--sequences", "--seed", caught[1])
        assert unbroken.returncode == 0, told(unbroken)
