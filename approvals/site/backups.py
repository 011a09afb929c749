"""Backup and restore of a SQLite home folder.

Each copy is built in a temporary folder and then moved, so a crash never leaves half of one.
A backup is deliberately not laid out like a home: run as one, it could resend what has been sent
since it was taken.
"""

import hashlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from django.conf import settings
from django.core.management import CommandError
from django.db import connections
from pydantic import AwareDatetime, BaseModel, ValidationError

from approvals.conf import environment, home
from effects import canonical, databases, seam

MANIFEST = "backup.json"
LEDGER = "ledger.backup"
FILES = "home"
# These describe the processes that are running now, so they would be wrong after a restore.
RUNTIME_FILES = ("processes", "migrating", "erp.url")
ON_POSTGRESQL = (
    "This ledger is in PostgreSQL. Copy it with pg_dump, and keep the time at which that began "
    "and the home folder with it. After pg_restore, and before anything else runs, use "
    "`restore --in-place --taken-at TIME`."
)


class Manifest(BaseModel):
    format: Literal[1] = 1
    taken_at: AwareDatetime
    installation: str  # A digest of its ID.
    files: dict[str, str]  # The SHA-256 of each.


def take(folder: Path) -> Manifest:
    ledger, source = _ledger_path(), settings.COUNTERFOIL_HOME
    if not ledger.exists():
        raise CommandError(f"There is no ledger here ({ledger}).")
    if os.path.lexists(folder):
        raise CommandError(f"{folder} exists already, and a backup never overwrites.")
    if folder.resolve().is_relative_to(source.resolve()):
        raise CommandError("A backup must lie outside the home folder.")
    with _temporary_folder(folder.parent, "No backup was made.") as draft:
        # Read the clock first: whatever the copy lacks was sent after this time.
        taken_at = seam.now()
        _copy_database(ledger, draft / LEDGER)
        for path in _files_to_back_up(source):
            _copy(path, draft / FILES / path.name)
        manifest = Manifest(
            taken_at=taken_at,
            installation=canonical.digest(settings.COUNTERFOIL_INSTALLATION_ID),
            files=_digests(draft),
        )
        home.write(draft / MANIFEST, manifest.model_dump_json(indent=2))
        _sync(draft)
        draft.rename(folder)
        _sync(folder.parent)
    return manifest


def restore(folder: Path, options: Sequence[str]) -> str:
    """Fill the empty home from a backup, and return the output of `restore --in-place`."""
    ledger, target = _ledger_path(), settings.COUNTERFOIL_HOME
    with _temporary_folder(target, "Nothing was restored.") as draft, home.locked(target):
        for path in (*target.iterdir(), *ledger.parent.glob(f"{ledger.name}*")):
            if path != draft:
                raise CommandError(
                    f"A restore needs an empty home and never overwrites, but {path} exists. "
                    "Move the old home aside."
                )
        manifest = _checked(folder)
        _copy(folder / LEDGER, draft / "ledger.sqlite3")
        names = [path.name for path in (folder / FILES).glob("*")]
        for name in names:
            _copy(folder / FILES / name, draft / name)
        installation_id = home.secret(draft, "COUNTERFOIL_INSTALLATION_ID")
        if canonical.digest(installation_id) != manifest.installation:
            raise CommandError(
                "The backup was taken under another installation ID, so providers would not "
                "recognise its keys. Set COUNTERFOIL_INSTALLATION_ID as it was then."
            )
        output = _restore_in_place(draft, [f"--taken-at={manifest.taken_at.isoformat()}", *options])
        for name in names:
            (draft / name).rename(target / name)
        # Last, and already paused: no crash leaves a ledger that would resend without checking.
        incoming = ledger.with_name(f"{ledger.name}.new")
        _copy_database(draft / "ledger.sqlite3", incoming)
        incoming.rename(ledger)
        _sync(ledger.parent)
    return output


def _ledger_path() -> Path:
    if not hasattr(settings, "COUNTERFOIL_GENERATED"):
        raise CommandError(
            "In a Django project of your own, copy the database as you usually do. After "
            "restoring it, use `restore --in-place --taken-at TIME`."
        )
    # Not from the connection, which has been given an empty database if the file is missing.
    entry = environment.database("DATABASE_URL", settings.COUNTERFOIL_HOME / "ledger.sqlite3")
    if entry["ENGINE"] != databases.SQLITE:
        raise CommandError(ON_POSTGRESQL)
    return Path(entry["NAME"])


@contextmanager
def _temporary_folder(parent: Path, outcome: str) -> Iterator[Path]:
    try:
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=parent) as draft:
            yield Path(draft)
    except (OSError, sqlite3.Error) as error:
        raise CommandError(f"{outcome} {error}") from error


def _files_to_back_up(folder: Path) -> list[Path]:
    """List all but databases: the ledger is copied separately, and the mock ERP is not our data."""
    names = [Path(each.settings_dict["NAME"]).name for each in connections.all()]
    suffixes = ("", "-journal", "-wal", "-shm", "-processes")
    left_out = {*RUNTIME_FILES, *(name + suffix for name in names for suffix in suffixes)}
    return [path for path in folder.glob("*") if path.name not in left_out]


def _copy_database(source: Path, target: Path) -> None:
    target.touch(mode=0o600, exist_ok=False)
    with (
        closing(sqlite3.connect(source, timeout=databases.BUSY_TIMEOUT_SECONDS)) as original,
        closing(sqlite3.connect(target)) as copy,
    ):
        # One read transaction. Left to itself, `backup` would wait for a lock without a limit.
        original.execute("BEGIN")
        original.execute("SELECT 1 FROM effects_event LIMIT 1").fetchall()
        original.backup(copy)
        original.rollback()
        copy.execute("PRAGMA journal_mode=DELETE")  # So that the copy is one file.
        if (verdict := copy.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(f"The ledger is damaged: {verdict}")


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(mode=0o700, exist_ok=True)
    if source.is_dir():
        target.mkdir(mode=0o700)
        for path in source.iterdir():
            _copy(path, target / path.name)
    elif source.is_file():
        target.touch(mode=0o600 | source.stat().st_mode & 0o100)
        shutil.copyfile(source, target)
        _sync(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _digests(folder: Path) -> dict[str, str]:
    digests = {}
    for path in filter(Path.is_file, [folder / LEDGER, *sorted((folder / FILES).rglob("*"))]):
        with path.open("rb") as file:
            digests[str(path.relative_to(folder))] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


def _checked(folder: Path) -> Manifest:
    try:
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        raise CommandError(f"{folder} is no backup: it has no readable {MANIFEST}.") from None
    if differing := sorted(manifest.files.items() ^ _digests(folder).items()):
        raise CommandError(f"The backup is damaged: {differing[0][0]} is not as it was written.")
    return manifest


def _restore_in_place(draft: Path, options: Sequence[str]) -> str:
    """Run it in a new process, because this one loaded secrets and actions from an empty home."""
    program = f"from approvals import cli; cli.run({settings.SETTINGS_MODULE!r})"
    result = subprocess.run(
        [sys.executable, "-P", "-c", program, "restore", "--in-place", *options],
        env=os.environ | {"COUNTERFOIL_HOME": str(draft), "DATABASE_URL": ""},
        capture_output=True,
        text=True,
    )
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2].removeprefix("CommandError: ")
        raise CommandError(f"Nothing was restored. {cause}")
    sys.stderr.write(result.stderr.replace(str(draft), str(settings.COUNTERFOIL_HOME)))
    return result.stdout
