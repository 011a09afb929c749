import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from importlib.util import find_spec

import pytest
from django.core.management import CommandError

import effects
from effects import OutcomeProbeResult, ProbeStatus, seam
from effects.desk import resolving
from effects.errors import Refused
from effects.models import Event, Operation
from tests.effects.desk.scenes import FOUND, STOPPED, Scene, history, ledger, status, work
from tests.racing import race
from tests.requirements import require

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("fake_clock")]


class OldLedger:
    """A file in the older of the package's two layouts, whose commits stay in its log."""

    def __init__(self, path):
        self.path = path
        self.database = sqlite3.connect(path, isolation_level=None)
        self.database.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE effect_operations (
                operation_id PRIMARY KEY, status, attempts, contract_name, request_fingerprint,
                provider_idempotency_key, result_json, provider_operation_id, error,
                evidence_json, created_at, updated_at);
            CREATE TABLE effect_events (
                sequence INTEGER PRIMARY KEY, operation_id, event_type, data_json, timestamp);
        """)

    def add(self, name, status, sends=1, error=None, age_seconds=10):
        at = (seam.now() - timedelta(seconds=age_seconds)).isoformat()
        fingerprint = hashlib.sha256(f'{{"id":"{name}"}}'.encode()).hexdigest()
        result = '{"paid": true}' if status == "confirmed" else None
        self.database.execute(
            "INSERT INTO effect_operations "
            "VALUES (?, ?, ?, 'pay', ?, ?, ?, NULL, NULL, '{}', ?, ?)",
            [name, status, sends, fingerprint, f"pay:{name}", result, at, at],
        )
        last = [] if status in ("prepared", "dispatched") else [status]
        for event_type in ["prepared", *["dispatched"] * sends, *last]:
            self.database.execute(
                "INSERT INTO effect_events VALUES (NULL, ?, ?, ?, ?)",
                [name, event_type, json.dumps({"error": error}), at],
            )


@pytest.fixture
def old(tmp_path):
    made = OldLedger(tmp_path / "old ledger?.sqlite3")
    yield made
    made.database.close()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_what_was_final_replays_without_a_call_and_keeps_its_history(old):
    old.add("one", "confirmed")
    old.add("two", "rejected")
    assert ledger("import", old.path) == "Imported 2: 1 confirmed, 1 rejected.\n"

    scene = Scene()
    assert (scene.execute().output, scene.execute("two").status) == ({"paid": True}, "rejected")
    assert scene.calls() == []
    kept = [event.data["type"] for event in history()[:-1]]
    assert kept == ["prepared", "dispatched", "confirmed"]
    assert "In the old ledger: dispatched." in ledger("events", "one")
    with pytest.raises(effects.OperationConflictError, match="arguments"):
        effects.EffectExecutor().execute(
            contract=scene.contract, arguments={"id": "one", "more": 1}, handler=print
        )


@pytest.mark.parametrize("sends", [0, 2])
@pytest.mark.parametrize("was", ["prepared", "dispatched", "outcome_unknown", "quarantined"])
def test_only_what_was_never_sent_is_sent(old, was, sends):
    old.add("one", was, sends)
    ledger("import", old.path)
    scene = Scene()
    work()
    assert scene.calls() == []
    never_sent = (was, sends) == ("prepared", 0)
    assert scene.execute().status == ("confirmed" if never_sent else "quarantined")
    assert scene.provider.count() == never_sent


def test_a_registered_guard_covers_what_was_imported(old):
    old.add("one", "prepared", 0)
    ledger("import", old.path)
    scene = Scene(guard=lambda arguments, idempotency_key: False)
    assert (scene.execute().reason, scene.provider.count()) == ("not_authorised", 0)


def test_the_old_senders_cannot_be_proved_stopped(old):
    old.add("one", "outcome_unknown")
    ledger("import", old.path)
    assert "imported without its arguments" in ledger("check", "one")
    scene = Scene(outcome_probe=lambda *_, **__: OutcomeProbeResult(ProbeStatus.NOT_COMMITTED))
    assert scene.execute().status == "outcome_unknown"
    with pytest.raises(Refused, match="may still be running"):
        resolving.authorize_retry("one", FOUND)
    resolving.authorize_retry("one", STOPPED)
    work()
    assert (status(), scene.provider.count()) == ("confirmed", 1)


@pytest.mark.parametrize(
    ("facts", "sends"),
    [
        ({}, 1),
        ({"age_seconds": 700}, 0),
        ({"error": "postcondition was not satisfied"}, 0),
        ({"error": "handler returned a result that cannot be persisted as JSON"}, 0),
    ],
)
def test_a_keyed_resend_respects_what_happened_before_the_move(old, facts, sends):
    old.add("one", "outcome_unknown", **facts)
    ledger("import", old.path)
    scene = Scene(provider_idempotency_guaranteed=True, key_lifetime_seconds=600)
    scene.execute()
    assert scene.calls() == ["send"] * sends


def test_commits_still_in_the_log_are_read_and_no_file_changes(old, tmp_path):
    old.add("one", "confirmed")
    crashed = tmp_path / "crashed"
    crashed.mkdir()
    for suffix in ("", "-wal"):
        shutil.copy(f"{old.path}{suffix}", crashed / f"ledger{suffix}")
    (link := tmp_path / "link").symlink_to(crashed / "ledger")
    before = contents(crashed)
    ledger("import", link)
    assert (status(), contents(crashed)) == ("confirmed", before)


def test_a_second_import_changes_nothing_even_after_the_operation_has_moved_on(old, tmp_path):
    old.add("one", "quarantined")
    old.database.close()
    before = contents(tmp_path)
    said = race(*[lambda: ledger("import", old.path)] * 2)
    assert sorted(text[:8] for text in said) == ["Imported", "Nothing "]
    resolving.confirm("one", FOUND)
    count = Event.objects.count()
    assert "left as they are: 1" in ledger("import", old.path)
    assert (status(), Event.objects.count(), contents(tmp_path)) == ("confirmed", count, before)


def test_an_id_that_is_here_with_other_content_is_named_and_nothing_is_imported(old):
    old.add("moved-on", "dispatched")
    ledger("import", old.path)
    old.database.execute("UPDATE effect_operations SET status = 'rejected'")
    Scene().execute("ours")
    old.add("ours", "confirmed")
    old.add("new", "confirmed")
    with pytest.raises(CommandError, match=r"other content: moved-on, ours\..*--skip"):
        ledger("import", old.path)
    assert Operation.objects.count() == 2
    with pytest.raises(CommandError, match="no operation uors"):
        ledger("import", old.path, "--skip", "uors")
    assert "Imported 1" in ledger("import", old.path, "--skip", "ours", "--skip", "moved-on")


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("status", "lost"),
        ("attempts", -1),
        ("attempts", 10**12),
        ("result_json", "{"),
        ("evidence_json", None),
        ("created_at", "yesterday"),
        ("request_fingerprint", "abc"),
        ("contract_name", "pay\u202e"),
    ],
)
def test_a_row_that_cannot_be_read_is_named_and_nothing_is_imported(old, column, value):
    old.add("good", "confirmed")
    old.add("bad", "confirmed")
    old.database.execute(
        f"UPDATE effect_operations SET {column} = ? WHERE operation_id = 'bad'", [value]
    )
    with pytest.raises(CommandError, match=rf"Operation bad cannot be imported \({column}"):
        ledger("import", old.path)
    assert not Operation.objects.exists()


def test_a_file_of_another_kind_gets_one_line(old, tmp_path):
    old.add("one", "confirmed")
    old.database.close()
    (tmp_path / "text").write_text("operation_id,status\n")
    (tmp_path / "empty").touch()
    (tmp_path / "cut").write_bytes(old.path.read_bytes()[:5000])
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE notes (text)")
    for name, cause in {
        "text": "not a SQLite file",
        "empty": "not a SQLite file",
        "cut": "is damaged",
        "other": "has no table effect_operations",
        "missing": "No such file",
        ".": "Is a directory",
    }.items():
        with pytest.raises(CommandError, match=f"^[^\n]*{cause}[^\n]*$"):
            ledger("import", tmp_path / name)
    assert not Event.objects.exists()


@pytest.mark.real
def test_a_ledger_that_the_package_itself_wrote(tmp_path):
    require(find_spec("production_agent_systems"), "The `peers` group is not installed")
    import production_agent_systems as peer

    def lose(arguments, idempotency_key):
        raise TimeoutError

    def refuse(arguments, idempotency_key):
        raise peer.EffectRejected("No funds.")

    def arguments(name):
        return {"id": name, "memo": "Zoë €", "rate": 1.0, "lines": {"b": [1], "a": None}}

    def terms(package):
        return package.EffectContract("pay", lambda a: a["id"], version="2")

    path = tmp_path / "old.sqlite3"
    executor = peer.EffectExecutor(ledger=peer.SQLiteEffectLedger(path))
    handlers = {"paid": lambda *_, **__: [1], "lost": lose, "refused": refuse}
    handlers["unstorable"] = lambda *_, **__: object()
    theirs = {
        name: executor.execute(contract=terms(peer), arguments=arguments(name), handler=handler)
        for name, handler in handlers.items()
    }
    ledger("import", path)

    calls = []
    for name, result in theirs.items():
        ours = effects.EffectExecutor().execute(
            contract=terms(effects),
            arguments=arguments(name),
            handler=lambda *_, **__: calls.append(1),
        )
        assert (ours.status, ours.output) == (result.status.value, result.output)
    assert calls == []
    assert Operation.objects.get(flawed=True).id == "unstorable"


def test_a_result_may_have_more_digits_than_a_float_keeps(old):
    old.add("one", "confirmed")
    old.database.execute("UPDATE effect_operations SET result_json = '[52.520008000000004123]'")
    ledger("import", old.path)
    assert Scene().execute().output == [52.520008000000004]
