"""Each process holds a file lock while it lives, so a free lock proves that it is dead.

A lease that ran out proves nothing, since a frozen process may wake and send.
"""

import atexit
import fcntl
import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from django.db import connection

from effects import conf

# The file of a killed process is its proof of death. After a month nobody still asks for it.
KEEP_PROOF_SECONDS = 30 * 86_400
# The first release's files end in `.lock` alone.
SUFFIX = "_2.lock"

_lock = threading.Lock()
_names: dict[str, str] = {}
_held: dict[Path, int] = {}
#: Claims whose outcome is not yet in the ledger. If any is left at exit, the lock file stays.
unfinished: set[object] = set()


def shared_folder() -> Path | None:
    """Return the folder of lock files and pipes for this ledger's processes on this host."""
    if connection.vendor == "sqlite" and not connection.is_in_memory_db():  # type: ignore[attr-defined]
        return _folder_beside(connection.settings_dict["NAME"])
    home = conf.settings.HOME
    return Path(home) / "processes" if home else None


def own_name() -> str:
    database = str(connection.settings_dict["NAME"])
    if database not in _names:
        with _lock:
            if database not in _names:
                _names[database] = _register_process()
    return _names[database]


def is_dead(name: str) -> bool:
    """Whether the process is proved dead. One on another host, or with no file, may be alive."""
    host, _, file_name = name.rpartition("/")
    folder = shared_folder()
    return folder is not None and host == socket.gethostname() and _is_free(folder / file_name)


def first_release_runs_on(sqlite_file: str) -> bool:
    """Whether a sender or worker of the first release may still have this ledger open."""
    locks = _folder_beside(sqlite_file).glob("*.lock")
    return any(not (path.name.endswith(SUFFIX) or _is_free(path)) for path in locks)


def _folder_beside(sqlite_file: str) -> Path:
    return Path(f"{sqlite_file}-processes")


def _register_process() -> str:
    file_name = f"{os.getpid()}-{secrets.token_hex(6)}{SUFFIX}"
    if folder := shared_folder():
        # Without the file this process can never be proved dead, which is safe.
        with suppress(OSError):
            folder.mkdir(mode=0o700, exist_ok=True)
            _delete_old_locks(folder)
            _create_locked(folder / file_name)
    return f"{socket.gethostname()}/{file_name}"


def _create_locked(path: Path) -> None:
    descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        path.unlink()  # Left unlocked, it would be a false proof.
        os.close(descriptor)
        raise
    _held[path] = descriptor


def _is_free(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _delete_old_locks(folder: Path) -> None:
    for path in folder.glob("*.lock"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > KEEP_PROOF_SECONDS and _is_free(path):
                path.unlink()


@atexit.register
def _delete_own_locks() -> None:
    if not unfinished:
        for path in _held:
            path.unlink(missing_ok=True)


def _reset_after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    for descriptor in _held.values():
        os.close(descriptor)
    _held.clear()
    _names.clear()
    unfinished.clear()


os.register_at_fork(after_in_child=_reset_after_fork)
