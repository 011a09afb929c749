"""Proof that a process is dead: it held a file lock all its life, and the lock is free.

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

_lock = threading.Lock()
_names: dict[str, str] = {}
_held: dict[Path, int] = {}
#: Claims of this process whose end is not yet in the ledger.
unfinished: set[object] = set()


def shared_folder() -> Path | None:
    """Where the processes of one host that use this ledger find each other, if anywhere."""
    if connection.vendor == "sqlite" and not connection.is_in_memory_db():  # type: ignore[attr-defined]
        return Path(f"{connection.settings_dict['NAME']}-processes")
    home = conf.settings.HOME
    return Path(home) / "processes" if home else None


def own_name() -> str:
    database = str(connection.settings_dict["NAME"])
    if database not in _names:
        with _lock:
            if database not in _names:
                _names[database] = _announce()
    return _names[database]


def is_dead(name: str) -> bool:
    """True only on proof. A process on another host, or without a file, may be alive."""
    host, _, file_name = name.rpartition("/")
    folder = shared_folder()
    return folder is not None and host == socket.gethostname() and _is_free(folder / file_name)


def _announce() -> str:
    file_name = f"{os.getpid()}-{secrets.token_hex(6)}.lock"
    if folder := shared_folder():
        # Without the file this process can never be proved dead, which is safe.
        with suppress(OSError):
            folder.mkdir(mode=0o700, exist_ok=True)
            _sweep(folder)
            _hold(folder / file_name)
    return f"{socket.gethostname()}/{file_name}"


def _hold(path: Path) -> None:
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


def _sweep(folder: Path) -> None:
    for path in folder.glob("*.lock"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > KEEP_PROOF_SECONDS and _is_free(path):
                path.unlink()


@atexit.register
def _leave() -> None:
    if not unfinished:
        for path in _held:
            path.unlink(missing_ok=True)


def _become_a_new_process() -> None:
    global _lock
    _lock = threading.Lock()
    for descriptor in _held.values():
        os.close(descriptor)
    _held.clear()
    _names.clear()
    unfinished.clear()


os.register_at_fork(after_in_child=_become_a_new_process)
