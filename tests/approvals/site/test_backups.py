"""The commands, as processes. They need SQLite, whatever the suite runs on."""

import json
import shutil
import sqlite3
import stat
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from approvals.agents import Client
from tests.approvals.files import samples
from tests.servers import DEADLINE_SECONDS, DEMO, PRODUCTION, Installation, wait_until


@pytest.fixture(scope="module")
def original(tmp_path_factory, migrated_home):
    site = Installation(PRODUCTION, tmp_path_factory.mktemp("original"))
    site.copy_databases(migrated_home(PRODUCTION))
    site.run("person", "add", "buyer")
    (site.home / "actions.toml").write_text("# None yet.\n")
    (site.home / "audit-key").write_text("ab" * 32)
    (site.home / "ledger.sqlite3-processes").mkdir(exist_ok=True)
    with closing(sqlite3.connect(site.home / "ledger.sqlite3")) as writer:
        writer.execute("UPDATE auth_user SET username = 'uncommitted'")
        site.run("backup", site.folder / "backup")
    return site


@pytest.fixture
def backup(original, tmp_path):
    return shutil.copytree(original.folder / "backup", tmp_path / "backup")


@pytest.fixture
def site(tmp_path):
    return Installation(PRODUCTION, tmp_path)


def refusal(site, *arguments, **variables):
    result = site.call(*arguments, check=False, **variables)
    assert result.returncode and "Traceback" not in result.stderr
    return result.stderr


def is_private(folder):
    return not any(
        stat.S_IMODE(path.stat().st_mode) & 0o77 for path in [folder, *folder.rglob("*")]
    )


@pytest.mark.extended
def test_a_backup_holds_what_belongs_for_its_owner_alone_and_never_overwrites(original):
    folder = original.folder / "backup"

    assert "never overwrites" in refusal(original, "backup", folder)
    assert {path.name for path in folder.rglob("*")} == {
        *("backup.json", "ledger.backup", "home"),
        *("secret-key", "installation-id", "audit-key", "actions.toml"),
    }
    assert is_private(folder)


@pytest.mark.extended
def test_attachments_survive_a_restore_and_verify_offline(migrated_home, site, tmp_path_factory):
    first = Installation(DEMO, tmp_path_factory.mktemp("first"))
    first.copy_databases(migrated_home(DEMO))
    try:
        first.start("--no-worker")
        token = first.call("agent", "add", "clerk", "--for=buyer").stdout.strip()
        with Client(first.url, token) as client:
            files = [{"name": "quote.pdf", "sha256": client.upload(samples.pdf())}]
            order = {"supplier_id": "SUP-42", "amount_minor": 1_250_000, "currency": "EUR"}
            client.propose("order", "purchase_order", order, attachments=files)
    finally:
        first.kill()
    first.call("backup", first.folder / "backup")

    site.call("restore", first.folder / "backup")
    site.call("audit", "export", "--operation=clerk/order", "--output=order.jsonl")
    shutil.rmtree(site.home)

    assert "1 attached file match" in site.call("audit", "verify", "order.jsonl").stdout


@pytest.mark.slow
def test_reconciliation_finds_what_a_restored_ledger_has_forgotten(migrated_home, tmp_path_factory):
    first, second = (Installation(DEMO, tmp_path_factory.mktemp(each)) for each in ("old", "new"))
    first.copy_databases(migrated_home(DEMO))
    capture = {"invoice_id": "INV-1043", "amount_minor": 48_000, "currency": "EUR"}
    today, day = datetime.now(UTC).date(), timedelta(days=1)
    try:
        first.start()
        token = first.call("agent", "add", "clerk", "--for=buyer").stdout.strip()
        first.call("backup", first.folder / "backup")
        with Client(first.url, token) as client:
            client.propose("paid", "payment_capture", capture)
            wait_until(lambda: client.get("paid").status == "applied")
        first.kill()

        second.call("restore", first.folder / "backup")
        assert not (second.folder / ":memory:").exists()  # The backup lacks the ERP's database.
        for file in first.home.glob("erp.sqlite3*"):  # The destination forgets nothing.
            shutil.copy(file, second.home)
        second.start()
        days = (f"--from={today - day}", f"--to={today + day}")
        run = second.call("reconcile", "run", "payment_capture", *days, "--json", check=False)
        with Client(second.url, token) as client:
            again = client.propose("again", "payment_capture", capture)
    finally:
        first.kill()
        second.kill()

    [finding] = json.loads(run.stdout)["findings"]
    assert (run.returncode, finding["kind"]) == (1, "only_at_destination")
    assert "A restore may have lost" in finding["detail"]
    assert (again.status, again.reason) == ("awaiting_approval", "found_at_destination")


def test_a_restored_home_has_what_was_committed_and_is_paused(original, backup, site):
    assert "All sending is paused" in site.run("restore", backup).stdout

    for name in ("secret-key", "installation-id", "audit-key", "actions.toml"):
        assert (site.home / name).read_text() == (original.home / name).read_text()
    assert is_private(site.home)
    assert "buyer" in site.call("person", "list").stdout
    assert "Sending is paused" in site.call("ledger", "list").stderr
    assert "never overwrites" in refusal(site, "restore", backup)


@pytest.mark.extended
def test_a_backup_taken_with_a_mistake_in_its_actions_is_restored(original, site, tmp_path):
    shutil.copytree(original.home, home := tmp_path / "old-home")
    (home / "actions.toml").write_text("[actions")
    site.call("backup", "copy", COUNTERFOIL_HOME=str(home))

    restored = site.call("restore", "copy")
    assert "All sending is paused" in restored.stdout
    assert "not valid TOML" in restored.stderr
    assert "not valid TOML" in refusal(site, "worker", "--once")


def test_a_backup_that_fails_leaves_nothing(site):
    site.home.mkdir()
    (site.home / "ledger.sqlite3").write_text("This is no database.")

    assert "No backup was made" in refusal(site, "backup", "copy")
    assert list(site.folder.iterdir()) == [site.home]


def test_a_damaged_backup_restores_nothing(backup, site):
    (backup / "home" / "installation-id").unlink()

    assert "home/installation-id is not as it was written" in refusal(site, "restore", backup)
    assert not any(site.home.iterdir())


def test_a_backup_is_not_restored_under_another_installation_id(backup, site):
    assert "installation ID" in refusal(site, "restore", backup, COUNTERFOIL_INSTALLATION_ID="new")


@pytest.mark.extended
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["backup", "copy"], "no ledger here"),
        (["restore", "."], "is no backup"),
        (["restore", "--in-place"], "go together"),
        (["restore", "--in-place", "--taken-at=2026-03-01T02:00"], "with its zone"),
        (["restore", "--in-place", "--taken-at=2026-03-01T02:00Z"], "no ledger here"),
    ],
)
def test_a_mistake_is_named(site, arguments, words):
    assert words in refusal(site, *arguments)


def test_on_postgresql_it_says_to_use_pg_dump(site):
    url = f"postgres://gate@127.0.0.1:{site.port}/ledger"

    assert "pg_dump" in refusal(site, "backup", "copy", DATABASE_URL=url)


@pytest.mark.slow
def test_a_running_demo_is_restored_and_its_erp_sees_nothing_twice(install):
    site = install(DEMO).start()
    site.run("erp", "payments", "--keys=ignored")
    token = site.run("agent", "add", "bot", "--for=buyer").stdout.strip()
    arguments = {"invoice_id": "INV-1043", "amount_minor": 48_000, "currency": "EUR"}

    def capture_is_applied():
        answer = httpx.put(
            f"{site.url}/api/v1/operations/capture",
            json={"action": "payment_capture", "arguments": arguments},
            headers={"Authorization": f"Bearer {token}"},
            timeout=DEADLINE_SECONDS,
            trust_env=False,
        )
        return answer.json()["status"] == "applied"

    site.run("backup", "backup")
    wait_until(capture_is_applied)
    site.stop()
    lost = site.home.rename(site.folder / "lost")

    site.run("restore", "backup", "--sender-stopped")
    for path in lost.glob("erp.sqlite3*"):  # The outside world does not go back in time.
        shutil.copy(path, site.home)
    site.start().run("ledger", "resume")
    wait_until(capture_is_applied)

    assert len(json.loads(site.run("erp", "captures", "--json").stdout)) == 1
