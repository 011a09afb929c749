import sqlite3
from types import SimpleNamespace

import pytest
from django.core.checks import run_checks

from effects import checks, databases


def found():
    messages = [*checks.ledger(), *checks.desk()]
    assert all(message.hint for message in messages)
    return [message.id for message in messages]


def test_the_projects_own_settings_pass():
    assert found() == []


def test_naive_times_are_an_error_of_the_check_command(settings):
    settings.USE_TZ = False
    assert "effects.E001" in [message.id for message in run_checks(tags=["effects"], databases=[])]


IMMEDIATE = {"transaction_mode": "immediate"}


@pytest.mark.parametrize(
    ("vendor", "options", "zone", "expected"),
    [
        ("mysql", {}, None, ["effects.E002"]),
        ("sqlite", {}, None, ["effects.E003"]),
        ("sqlite", IMMEDIATE, None, []),
        ("sqlite", IMMEDIATE, "Europe/Paris", ["effects.E004"]),
        (
            "sqlite",
            {**IMMEDIATE, "init_command": "pragma journal_mode = wal"},
            None,
            ["effects.W001"],
        ),
        ("postgresql", {}, None, []),
        ("postgresql", {"isolation_level": 4}, None, ["effects.E003"]),
    ],
)
def test_a_database_that_would_break_a_guarantee(monkeypatch, vendor, options, zone, expected):
    given = {"ENGINE": f"django.db.backends.{vendor}", "OPTIONS": options, "TIME_ZONE": zone}
    entry = SimpleNamespace(vendor=vendor, settings_dict=given)
    entry.Database = SimpleNamespace(__version__="3.2.0")
    monkeypatch.setattr(checks, "connections", {"default": entry})
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 40, 1))
    assert found() == expected


@pytest.mark.parametrize(
    ("engine", "version", "expected"),
    [
        (databases.SQLITE, (3, 40, 1), []),
        ("django.db.backends.sqlite3", (3, 44, 5), ["effects.W001"]),
        ("django.db.backends.sqlite3", (3, 44, 6), []),
        ("django.db.backends.sqlite3", (3, 45, 0), ["effects.W001"]),
        ("django.db.backends.sqlite3", (3, 50, 6), ["effects.W001"]),
        ("django.db.backends.sqlite3", (3, 50, 7), []),
        ("django.db.backends.sqlite3", (3, 51, 2), ["effects.W001"]),
        ("django.db.backends.sqlite3", (3, 51, 3), []),
    ],
)
def test_wal_needs_our_backend_or_a_sqlite_with_the_fix(monkeypatch, engine, version, expected):
    options = {**IMMEDIATE, "init_command": "PRAGMA journal_mode=WAL"}
    given = {"ENGINE": engine, "OPTIONS": options, "TIME_ZONE": None}
    entry = SimpleNamespace(vendor="sqlite", settings_dict=given)
    monkeypatch.setattr(checks, "connections", {"default": entry})
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    assert found() == expected


@pytest.mark.parametrize("version", ["2.9.10 (dt dec pq3 ext lo64)", "3.1.20"])
def test_an_older_postgresql_driver_is_refused_before_the_first_effect(monkeypatch, version):
    driver = SimpleNamespace(__version__=version)
    entry = SimpleNamespace(vendor="postgresql", settings_dict={"OPTIONS": {}}, Database=driver)
    monkeypatch.setattr(checks, "connections", {"default": entry})
    assert found() == ["effects.E002"]


def test_the_ledger_may_not_be_read_from_a_replica(settings):
    settings.DATABASE_ROUTERS = [SimpleNamespace(db_for_read=lambda model, **hints: "replica")]
    assert found() == ["effects.E005"]


def test_only_the_desk_needs_htmx(settings, monkeypatch):
    monkeypatch.setattr(checks.apps, "is_installed", lambda name: name != "django_htmx")
    assert checks.desk()[0].hint == "Add to INSTALLED_APPS: django_htmx."
    settings.ROOT_URLCONF = "django.contrib.auth.urls"
    assert found() == []


def test_an_editable_install_is_told_where_the_desks_files_are(settings):
    settings.TEMPLATES = [{**settings.TEMPLATES[0], "DIRS": []}]
    settings.STATICFILES_DIRS = []
    assert found() == ["effects.E007", "effects.W002"]
