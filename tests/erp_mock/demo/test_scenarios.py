import json
import re
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from erp_mock.demo.scenarios import catalogue, runner
from erp_mock.demo.scenarios.stage import Scenario, Stage
from tests.erp_mock.client import uses_erp
from tests.servers import DEMO, Installation

MANUAL = (Path(__file__).parents[3] / "docs/demos.md").read_text(encoding="utf-8")

# Status, attempts and effects.
ENDINGS = {
    "order:happy": ("confirmed", 1, 1),
    "order:approval-replay": ("confirmed", 1, 1),
    "order:stale-state": ("rejected", 1, 0),
    "order:lost-response": ("confirmed", 1, 1),
    "order:policy-aba": ("rejected", 1, 0),
    "order:delegation-replaced": ("rejected", 1, 0),
    "order:late-commit": ("confirmed", 2, 1),
    "payment:after-commit-before-ack": ("confirmed", 1, 1),
    "payment:before-commit": ("confirmed", 2, 1),
    "payment:timeout-quarantine": ("quarantined", 1, 1),
    "payment:conflict": ("confirmed", 1, 1),
    "payment:replay-after-restart": ("confirmed", 1, 1),
    "payment:provider-pending": ("outcome_unknown", 1, 0),
    "payment:crash-recovery": ("confirmed", 1, 1),
    "payment:key-expired": ("quarantined", 1, 1),
    "payment:round-the-gateway": ("awaiting_approval", 0, 1),
    "payment:unsafe-retry": (None, 2, 2),
    "quota:changed-intent": ("awaiting_approval", 0, 0),
    "quota:operation-binding": ("awaiting_approval", 0, 0),
    "quota:expiration-boundary": ("awaiting_approval", 0, 0),
    "quota:replay-after-expiry": ("confirmed", 1, 1),
    "quota:safe-revocation": ("awaiting_approval", 0, 0),
    "quota:after-consume": ("confirmed", 1, 1),
    "quota:before-commit": ("confirmed", 1, 1),
    "quota:after-commit": ("confirmed", 1, 1),
    "quota:stale-replan": ("confirmed", 1, 1),
    "quota:concurrent-duplicates": ("confirmed", 1, 1),
    "quota:unsafe-revocation": ("awaiting_approval", 1, 1),
    "quota:unsafe-blanket-approval": (None, 1, 1),
    "sequence:completes": ("confirmed", 1, 2),
    "sequence:payment-refused": ("rejected", 1, 2),
    "sequence:lost-reply": ("confirmed", 1, 3),
    "sequence:undo-fails": ("confirmed", 1, 2),
}


def demo(*arguments):
    call_command("demo", *arguments, stdout=(printed := StringIO()))
    return printed.getvalue()


@pytest.mark.extended
def test_every_scenario_ends_as_it_should_by_the_documented_commands(tmp_path):
    installation = Installation(DEMO, tmp_path)
    listing, two, everything = (
        installation.run(*line.split()).stdout for line in re.findall(r"^demo .*", MANUAL, re.M)
    )
    reports = {report["scenario"]: report for report in json.loads(everything)}
    assert {
        name: (report["status"], report["attempts"], report["committed_effect_count"])
        for name, report in reports.items()
    } == ENDINGS
    assert all(report["passed"] and name in listing for name, report in reports.items())
    doubled = [name for name, report in reports.items() if report["duplicate_effect_detected"]]
    assert doubled == ["payment:unsafe-retry"]
    assert (tmp_path / "reports.json").read_text() == everything
    assert two.startswith("order:lost-response ") and two.endswith("2 of 2 passed.\n")
    assert not installation.home.exists()


@pytest.mark.slow
def test_every_run_prints_the_same(capfd):
    assert demo("--all", "--json") == demo("--all", "--json")
    assert capfd.readouterr().err == ""


def test_the_manual_lists_every_scenario():
    listed = re.findall(r"^\| `(\w+:[\w-]+)` \| (\d) \| (.*) \|$", MANUAL, re.MULTILINE)
    assert listed == [(each.name, str(each.effects), each.title) for each in catalogue.SCENARIOS]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give names, or --all, or --list"),
        (["happy", "--all"], "Give names, or --all, or --list"),
        (["before-commit"], "could be payment:before-commit or quota:before-commit"),
        (["order:hapy"], "Did you mean order:happy?"),
        (["happy", "--output", "no/such/folder.json"], "Cannot write a file at no/such"),
    ],
)
def test_a_wrong_call_gets_one_line_and_runs_nothing(arguments, message):
    with pytest.raises(CommandError, match=re.escape(message)):
        demo(*arguments)


@uses_erp
@pytest.mark.parametrize(
    ("effects", "script", "shown"),
    [
        (1, lambda stage: None, "0  <- EXPECTED 1"),
        (0, lambda stage: stage.see("ledger", "knows", "this", "that"), "this  <- EXPECTED that"),
        (0, lambda stage: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_missed_result_is_shown_and_fails_the_command(stage, monkeypatch, effects, script, shown):
    report = runner.perform(Scenario("order:wrong", "", effects, script), Stage(stage.clock))
    monkeypatch.setattr(runner, "run", lambda scenarios: [report])
    with pytest.raises(CommandError, match="missed in order:wrong"):
        call_command("demo", "happy", stdout=(printed := StringIO()))
    assert shown in printed.getvalue()
    assert printed.getvalue().endswith("FAILED\n\n0 of 1 passed.\n")
