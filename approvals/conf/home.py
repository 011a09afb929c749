"""The home folder, where an installation keeps its data and its generated secrets."""

import fcntl
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings
from django.core.exceptions import ImproperlyConfigured

from approvals.conf import environment

URL_FILE = "server.url"


def read(path: Path) -> str | None:
    """Return the text of a one-line file, or None if there is no such file."""
    try:
        text: str = webencodings.decode(path.read_bytes(), "utf-8", "strict")[0].strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        text = ""
    if not text:
        raise ImproperlyConfigured(f"{path} is empty or damaged. Restore it from a backup.")
    return text


def write(path: Path, text: str) -> None:
    """Replace a one-line file atomically. Only its owner can read it."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
        draft.write(f"{text}\n")
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(path)


def secret(home: Path, setting: str) -> str:
    """Return a generated setting from the environment, from its file, or else new and unsaved."""
    given = environment.text(variable(setting))
    return given or read(_file(home, setting)) or secrets.token_hex(32)


def save_secret(home: Path, setting: str) -> str:
    """Return a generated setting, saving it if it is new. Call it with the home folder locked."""
    value = secret(home, setting)
    if not environment.text(variable(setting)) and not _file(home, setting).exists():
        write(_file(home, setting), value)
    return value


@contextmanager
def locked(home: Path) -> Iterator[None]:
    """Wait until no other process is preparing this folder, and keep them out meanwhile."""
    descriptor = os.open(home, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def variable(setting: str) -> str:
    """Name the environment variable that overrides a generated setting."""
    return f"COUNTERFOIL_{setting.removeprefix('COUNTERFOIL_')}"


def _file(home: Path, setting: str) -> Path:
    return home / setting.removeprefix("COUNTERFOIL_").lower().replace("_", "-")
