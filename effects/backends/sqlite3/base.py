"""Django's SQLite backend, with write-ahead logging that is safe on every version of SQLite.

Before 3.51.3, a commit that restarts the log while another connection begins a checkpoint can be
lost (sqlite.org/wal.html, "The WAL-Reset Bug"). SQLite's automatic checkpoints run without the
write lock, and so allow that race. Here they are off, and each checkpoint runs under the write
lock. The one other checkpoint, as the last connection closes, locks the whole file.

A newer SQLite from a wheel would be worse. Two copies of SQLite in one process cannot see each
other's locks, so a program that read the ledger with `sqlite3` would delete the log in use.
"""

import sqlite3
from contextlib import closing, suppress
from typing import Any

from django.db.backends.sqlite3 import base

from effects.backends.sqlite3 import forks, logs
from effects.host import liveness

# A longer log is checkpointed. This is under the 1,000 pages at which another program that wrote
# to the file would start an automatic checkpoint.
LOG_BYTES = 3_500_000


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        connection: sqlite3.Connection = super().get_new_connection(conn_params)
        connection.execute("PRAGMA wal_autocheckpoint=0")
        # A restarted log is cut back to this size, so a larger file means that it is full again.
        connection.execute(f"PRAGMA journal_size_limit={LOG_BYTES}")
        # As SQLite has resolved it: the log lies beside the target of a symbolic link.
        self._file = connection.execute("PRAGMA database_list").fetchall()[0][2]
        self._has_asked_for_wal = False
        self._changes_seen = 0
        forks.watch(self, self._file)
        try:
            connection.execute("PRAGMA schema_version").fetchall()  # A read opens the log.
            self._log = logs.Log(self._file)
        except BaseException:
            connection.close()
            raise
        return connection

    def _commit(self) -> None:
        super()._commit()  # type: ignore[misc]
        if self.connection is None:
            return
        self._log.check()
        self._checkpoint_if_due()  # It is still this writer's turn, so the lock is usually free.

    # A statement in autocommit mode is followed by another, or by closing.

    def create_cursor(self, name: str | None = None) -> Any:
        self._checkpoint_if_due()
        return super().create_cursor(name)

    def _close(self) -> None:
        self._checkpoint_if_due()
        self._log.close()
        super()._close()  # type: ignore[misc]

    def _start_transaction_under_autocommit(self) -> None:
        # Not on connecting, because a command that only reads leaves the file as it is.
        if not self._has_asked_for_wal:
            self._has_asked_for_wal = True
            self._switch_to_wal()
        self._log.check()
        super()._start_transaction_under_autocommit()  # type: ignore[misc]

    def _switch_to_wal(self) -> None:
        """Put the file in WAL mode, which it remembers and every open connection follows."""
        # If it is busy or cannot be written, the rollback journal stays until the next connection.
        with suppress(sqlite3.Error):
            [(mode,)] = self.connection.execute("PRAGMA journal_mode").fetchall()
            # The first release would follow too, with its automatic checkpoints.
            may = mode == "delete" and not self.settings_dict.get("KEEP_JOURNAL_MODE")
            if may and not liveness.first_release_runs_on(self.settings_dict["NAME"]):
                self.connection.execute("PRAGMA journal_mode=WAL").fetchall()

    def _checkpoint_if_due(self) -> None:
        """After this connection has committed a change, copy a full log into the database."""
        # A failure loses nothing: the commits stay in the log, and the next writer tries again.
        with suppress(sqlite3.Error, OSError):
            changes = self.connection.total_changes
            if changes == self._changes_seen or self.connection.in_transaction:
                return
            self._changes_seen = changes
            if self._log.path.stat().st_size > LOG_BYTES:
                # A connection cannot checkpoint inside its own transaction, so another takes the
                # lock. FULL mode is no substitute: if the lock is busy, it goes on without it.
                with closing(sqlite3.connect(self._file, timeout=0)) as lock:
                    lock.execute("BEGIN IMMEDIATE")
                    self.connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
