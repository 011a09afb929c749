import getpass
import io
import json
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from effects import events
from effects.ledger import incidents
from effects.models import Event, Pause
from tests.effects.desk.scenes import Scene, guarded_scene, history, ledger, status, work
from tests.servers import PRODUCTION

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("fake_clock")]

STATEMENT = ["--actor", "operator", "--reason", "Seen.", "--evidence-reference", "TICKET-7"]


def test_the_list_filters_by_status():
    scene = Scene()
    assert ledger("list").startswith("There are no operations yet.")
    scene.execute("done")
    scene.lose("lost", committed=True)
    for option in (["--status", "quarantined"], ["--in-doubt"]):
        [row] = json.loads(ledger("list", *option, "--json"))
        assert (row["operation_id"], row["knowledge"]) == ("lost", "UNRESOLVED")
    assert len(ledger("list").splitlines()) == 3


def test_a_bare_id_serves_where_it_is_unique():
    scene = Scene()
    for name in ("buyer/a", "buyer/b", "payer/b", "payer/A", "x/buyer/a"):
        scene.lose(name, committed=True)
    assert ledger("confirm", "a", *STATEMENT) == "buyer/a is confirmed.\n"
    with pytest.raises(CommandError, match="b could mean buyer/b or payer/b"):
        ledger("confirm", "b", *STATEMENT)
    for name in ("B", "_", "%", "\udcff"):
        with pytest.raises(CommandError, match="There is no operation"):
            ledger("events", name)


def test_events_are_told_in_words_and_cannot_drive_the_terminal():
    Scene().lose(committed=True)
    ledger("confirm", "one", *STATEMENT, "--reason", "Seen\x1b[2J")
    assert "operator confirmed it: applied. “Seen\\u001B[2J”" in ledger("events", "one")
    listed = json.loads(ledger("events", "one", "--json"))
    assert [each["digest"] for each in listed] == [each.digest for each in history()]


def test_a_confirmation_keeps_its_result_exactly():
    scene = Scene()
    scene.lose(committed=True)
    with pytest.raises(CommandError, match="--output-json: The text is not JSON"):
        ledger("confirm", "one", *STATEMENT, "--output-json", "{'n': 1}")
    ledger("confirm", "one", *STATEMENT, "--output-json", f'{{"n": {2**63 - 1}}}')
    assert scene.execute().output == {"n": 2**63 - 1}


def test_a_refusal_names_the_option_that_answers_it(fake_clock):
    Scene().claim()
    fake_clock.advance(31)
    with pytest.raises(CommandError, match="Use --sender-stopped"):
        ledger("reject", "one", *STATEMENT)
    assert "one is rejected." in ledger("reject", "one", *STATEMENT, "--sender-stopped")


def test_a_check_prints_the_answer_under_the_users_name():
    Scene(lookup="prompt").lose(committed=False)
    assert f"{getpass.getuser()} probed the provider: no proof" in ledger("check", "one")


def outcome_of(*arguments):
    """Return the lines that the command printed, and its error, if any."""
    output = io.StringIO()
    try:
        call_command("ledger", *arguments, stdout=output)
    except CommandError as error:
        return output.getvalue().splitlines(), error
    return output.getvalue().splitlines(), None


def test_several_ids_each_get_a_result_and_any_refusal_fails_the_command():
    Scene().fail("before-commit", "bot/a", "bot/b", "bot/c")
    ledger("confirm", "c", *STATEMENT)
    lines, error = outcome_of("reject", *STATEMENT, "a", "bot/a", "typo", "c", "b")
    assert [line.partition(".")[0] for line in lines] == [
        "typo is refused",
        "bot/a is rejected",
        "bot/c is refused",
        "bot/b is rejected",
        "2 rejected",
    ]
    assert (str(error), error.returncode) == ("2 refused.", 1)


def test_filters_choose_a_group_and_a_dry_run_changes_nothing():
    scene = guarded_scene()
    scene.fail("unavailable", "eu", "us")
    scene.fail("after-commit-before-ack", "applied")
    filters = ["--action", "pay", "--cause", "status_503", "--status", "quarantined"]
    listed = json.loads(ledger("list", *filters, "--json"))
    assert {each["operation_id"]: each["cause"] for each in listed} == dict.fromkeys(
        ["eu", "us"], "status_503"
    )
    before = Event.objects.count()
    assert ledger("authorize-retry", *filters, *STATEMENT, "--dry-run").split("\n") == [
        "eu would be retried.",
        "us would be retried.",
        "2 would be retried: EUR 1,250.00 and USD 1,250.00.",
        "",
    ]
    assert Event.objects.count() == before

    ledger("authorize-retry", *filters, *STATEMENT)
    work()
    assert (status("applied"), scene.provider.count()) == ("quarantined", 3)
    for other in (["--action", "refund"], ["--status", "reconciling"], ["--cause", "status_503"]):
        assert ledger("check", *other) == "No operation in doubt matches.\n"


def test_a_dry_run_fails_where_the_run_would(fake_clock):
    Scene().claim()
    fake_clock.advance(31)
    lines, error = outcome_of("reject", "one", *STATEMENT, "--dry-run")
    assert ("Use --sender-stopped" in lines[0], str(error)) == (True, "1 would be refused.")
    assert outcome_of("reject", "one", *STATEMENT, "--dry-run", "--sender-stopped")[1] is None
    assert status() == "dispatched"


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["one", "--action", "pay"],
        ["--action", ""],
        ["--cause", ""],
        ["--action", "pay", "--output-json", "1"],
        ["one", "two", "--provider-operation-id", "pay-1"],
    ],
)
def test_an_unclear_selection_settles_nothing(arguments):
    Scene().fail("before-commit", "one", "two")
    with pytest.raises(CommandError, match="--"):
        ledger("confirm", *arguments, *STATEMENT)
    assert (status("one"), status("two")) == ("quarantined", "quarantined")


def test_a_pause_holds_sends_and_not_probes(fake_clock):
    scene = Scene(lookup="lagging")
    scene.lose("lost", committed=True)
    assert "All sending is paused" in ledger("pause", "--reason", "Provider incident")
    assert "already paused" in ledger("pause")
    assert "Sending is paused for every action" in ledger("list")
    scene.execute("new")
    fake_clock.advance(120)
    work()
    assert (status("lost"), status("new"), scene.provider.count()) == ("confirmed", "prepared", 1)

    assert ledger("resume") == "Sending has resumed.\n"
    work()
    assert (status("new"), scene.provider.count()) == ("confirmed", 2)
    assert [event.type for event in events.history("ledger")] == ["paused", "resumed"]


@pytest.mark.parametrize("command", ["pause", "resume"])
@pytest.mark.parametrize("name", ["pya", "Pay", "", "pay\u200b"])
def test_a_mistyped_action_is_refused(command, name):
    Scene()
    with pytest.raises(CommandError, match="action"):
        ledger(command, name)
    assert not Pause.objects.exists()


def test_an_action_known_only_from_its_operations_can_be_paused():
    scene = Scene(register=False)
    scene.execute()
    ledger("pause", "pay")
    assert (scene.execute("two").status, scene.provider.count()) == ("prepared", 1)


def test_a_resume_says_what_is_still_paused():
    Scene()
    assert "Check that this is the right ledger" in ledger("pause")
    assert "no pause of its own, but all sending is still paused" in ledger("resume", "pay")
    ledger("pause", "pay")
    assert "Still paused by name: pay." in ledger("resume")


def test_a_ledger_started_in_the_wrong_folder_gives_no_all_clear():
    for arguments in (["resume"], ["list", "--in-doubt"]):
        assert "Check that this is the right ledger" in ledger(*arguments)
    with pytest.raises(CommandError, match="Check that this is the right ledger"):
        ledger("confirm", "one", *STATEMENT)
    Scene().execute()
    assert ledger("list", "--in-doubt") == "No operation matches.\n"


def test_what_has_a_history_but_was_never_admitted_is_not_said_to_be_missing():
    incidents.raise_incident("buyer/waiting", "work_failed", "It failed.")
    for arguments in (["check", "waiting"], ["confirm", "waiting", *STATEMENT]):
        with pytest.raises(CommandError, match="buyer/waiting has not been admitted"):
            ledger(*arguments)


def test_an_incident_is_listed_until_it_is_acknowledged():
    incidents.raise_incident("buyer/a", "bytes_changed", "The bytes differ.")
    [incident] = json.loads(ledger("incidents", "--json"))
    ledger("acknowledge", incident["id"], "--actor", "operator", "--note", "Restored.")
    assert ledger("incidents") == "No incidents.\n"
    assert "operator" in ledger("incidents", "--all")


def test_the_runbooks_commands_are_understood():
    text = (Path(__file__).parents[3] / "docs/runbook.md").read_text().replace("\\\n", "")
    lines = [line for line in text.splitlines() if line.startswith("counterfoil ledger")]
    assert len(lines) > 8
    scene = Scene()
    for line in lines:
        arguments = shlex.split(line, comments=True)[2:]
        arguments = ["pay" if each == "payment_capture" else each for each in arguments]
        if "bot/capture-1" in arguments:
            name = f"buyer/{lines.index(line)}"
            arguments[1] = scene.lose(name, committed=False).id
        if "--cause" in arguments:
            scene.fail("rate-limit", "limited")
            assert "1 would be retried" in ledger(*arguments)
        if arguments[0] == "acknowledge":
            incidents.raise_incident("one", "bytes_changed", "The bytes differ.")
            arguments[1] = json.loads(ledger("incidents", "--json"))[0]["id"]
        assert ledger(*arguments)


SCRIPT = """
import sys, effects
effects.setup(sys.argv[1])
def send(arguments, idempotency_key):
    if sys.argv[2] == "lose":
        raise TimeoutError
contract = effects.EffectContract("pay", lambda arguments: "one")
print(effects.EffectExecutor().execute(contract=contract, arguments={}, handler=send).status)
"""


@pytest.mark.extended
def test_a_scripts_ledger_is_reached_and_gains_no_tables(install, tmp_path, monkeypatch):
    def script(behaviour):
        command = [sys.executable, "-c", SCRIPT, path, behaviour]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    monkeypatch.delenv("DJANGO_SETTINGS_MODULE", raising=False)
    path = tmp_path / "ledger.sqlite3"
    site = install(PRODUCTION, migrated=False, DATABASE_URL=f"sqlite:///{path}")
    assert "no ledger here" in site.call("ledger", "list", check=False).stderr
    assert script("lose") == "quarantined"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode=DELETE")

    assert "quarantined" in site.call("ledger", "list").stdout
    said = site.call("ledger", "authorize-retry", "one", *STATEMENT).stdout
    assert "No probe could be made: version 1 of pay is not registered in this process." in said
    assert "is paused" in site.call("ledger", "pause").stdout
    assert "has resumed" in site.call("ledger", "resume").stdout
    assert not path.read_bytes()[18:20].count(2), "The commands changed it to WAL."
    assert script("succeed") == "confirmed"
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT DISTINCT app FROM django_migrations").fetchall() == [
            ("effects",)
        ]
    assert list(site.folder.iterdir()) == []


def test_a_pasted_result_may_have_more_digits_than_a_float_keeps():
    scene = Scene()
    scene.lose(committed=True)
    ledger("confirm", "one", *STATEMENT, "--output-json", "[52.520008000000004123]")
    assert scene.execute().output == [52.520008000000004]
