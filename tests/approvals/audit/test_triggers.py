import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from django.core import checks
from django.core.management import CommandError, call_command
from django.db import IntegrityError, connection, migrations, models, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.models import F

from approvals.models import Permit, Plan, PolicyRevision
from effects import triggers
from effects.models import Event
from tests.servers import ON_POSTGRESQL

pytestmark = pytest.mark.django_db(transaction=True)

KEPT = [Event, Plan, Permit, PolicyRevision]
sqlite_only = pytest.mark.skipif(ON_POSTGRESQL, reason="Only SQLite can do this.")


@pytest.fixture
def sent(gateway):
    plan = gateway.propose(amount_minor=100)
    gateway.work()
    return plan


def run(sql):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(sql)


def refused():
    return pytest.raises(IntegrityError, match="is history: it cannot be changed or deleted")


def warnings():
    return [each.msg for each in checks.run_checks(tags=["database"], databases=["default"])]


@pytest.mark.parametrize("model", KEPT)
def test_history_can_be_neither_changed_nor_deleted(sent, model):
    with refused():
        model.objects.update(digest="0" * 64)
    with refused():
        run(f"DELETE FROM {model._meta.db_table}")


def test_only_the_state_of_a_plan_can_change(sent):
    Plan.objects.update(detail="Other words.", note=F("note"))
    changes = {"canonical": "{}", "amount_minor": 1, "payee": None, "business_key": "k", "id": "x"}
    for name, value in changes.items():
        with refused():
            Plan.objects.update(**{name: value})


@pytest.mark.postgresql
@pytest.mark.parametrize("model", KEPT)
def test_history_cannot_be_truncated(sent, model):
    with refused():
        run(f"TRUNCATE {model._meta.db_table} CASCADE")


@sqlite_only
@pytest.mark.parametrize("model", KEPT)
def test_the_sqlite_shell_cannot_replace_a_row(sent, model):
    table = model._meta.db_table
    columns = ", ".join(f'"{f.column}"' for f in model._meta.concrete_fields if not f.auto_created)
    if model is Event:
        columns = columns.removeprefix('"id", ')
    with (
        closing(sqlite3.connect(connection.settings_dict["NAME"])) as shell,
        pytest.raises(sqlite3.IntegrityError, match="is history"),
    ):
        shell.execute(f"INSERT OR REPLACE INTO {table} ({columns}) SELECT {columns} FROM {table}")


def test_the_check_names_a_table_whose_trigger_is_gone_and_migrate_mends_it():
    assert warnings() == []
    if ON_POSTGRESQL:
        run("ALTER TABLE effects_event DISABLE TRIGGER effects_event_no_delete")
    else:
        run("DROP TRIGGER effects_event_no_delete")
    assert warnings() == ["No triggers protect the history in effects_event."]
    call_command("migrate", verbosity=0)
    assert warnings() == []


def test_a_later_migration_may_rebuild_and_rewrite_a_table_which_is_then_guarded_again(
    sent, monkeypatch
):
    class Later(migrations.Migration):
        operations = [
            migrations.AddField("plan", "colour", models.TextField(default="red")),
            migrations.RunSQL("UPDATE approvals_plan SET note = 'migrated'"),
            migrations.RemoveField("plan", "colour"),
        ]
        atomic = False

    def load_disk(loader, load=MigrationLoader.load_disk):
        load(loader)
        later = Later("9999_later", "approvals")
        later.dependencies = [max(key for key in loader.disk_migrations if key[0] == "approvals")]
        loader.disk_migrations["approvals", later.name] = later

    monkeypatch.setattr(MigrationLoader, "load_disk", load_disk)
    call_command("migrate", verbosity=0)

    assert Plan.objects.get().note == "migrated"
    with refused():
        Plan.objects.update(note="changed")


def test_flush_refuses_a_real_ledger_but_serves_a_host_projects_tests(sent):
    with pytest.raises(CommandError, match="history, which is never deleted"):
        call_command("flush", interactive=False)
    assert Event.objects.exists()

    # As TransactionTestCase calls it.
    call_command(
        "flush", verbosity=0, interactive=False, reset_sequences=False, inhibit_post_migrate=True
    )
    assert not Event.objects.exists()
    assert triggers.missing() == []


def test_a_plain_scripts_ledger_is_guarded_too(new_ledger):
    script = """
import sys, effects
effects.setup(sys.argv[1])
contract = effects.EffectContract(name="pay", version="1", operation_id=lambda a: "one")
effects.EffectExecutor().execute(contract=contract, arguments={}, handler=lambda a, **k: {})
from effects.models import Event
Event.objects.all().delete()
"""
    done = subprocess.run(
        [sys.executable, "-c", script, new_ledger], capture_output=True, text=True, env={}
    )
    assert "IntegrityError: effects_event is history" in done.stderr
