"""Django's PostgreSQL backend, with the session settings on which the ledger's guarantees rest.

One statement sets them on each new connection. As start-up options they would need none, but
PgBouncer refuses those, or drops them if it is told to ignore `options`.
"""

import re
from itertools import chain
from typing import Any

from django.db.backends.postgresql import base

from effects import databases
from effects.host import wakeups

#: The URL's `options` can change these.
DEFAULTS = {
    "idle_in_transaction_session_timeout": f"{databases.IDLE_IN_TRANSACTION_SECONDS}s",
    "lock_timeout": f"{databases.BUSY_TIMEOUT_SECONDS}s",
    "synchronous_commit": "on",
}
FIXED = {"default_transaction_isolation": "read committed"}
# `effects.sql` has a statement prepared after so many runs. The ORM's are never prepared.
PREPARE_AFTER = 2
# `-c NAME=VALUE`, `--NAME=VALUE` or any other word. A backslash escapes a space.
OPTION = re.compile(r"(?:(?:-c\s*|--)(?P<name>[\w.-]+)=)?(?P<value>(?:\\.|\S)+)")


class DatabaseWrapper(base.DatabaseWrapper):
    def get_connection_params(self) -> dict[str, Any]:
        _, others = _split(self.settings_dict["OPTIONS"].get("options", ""))
        return super().get_connection_params() | {
            "options": others,
            "prepare_threshold": PREPARE_AFTER,
        }

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """Skip the pooled connections that the server has closed, as it does when it restarts.

        The pool's own check costs each checkout a round trip, and pauses longer after each failure.
        """
        connection = super().get_new_connection(conn_params)
        if pool := self.pool:
            for _ in range(pool.max_size):
                # An idle connection has input only if the server has ended its session.
                if not wakeups.readable([connection.fileno()], 0):
                    break
                connection.close()
                pool.putconn(connection)
                connection = super().get_new_connection(conn_params)
        return connection

    def _configure_connection(self, connection: Any) -> bool:
        """Django calls this once for each new connection, in a pool or not."""
        session, _ = _split(self.settings_dict["OPTIONS"].get("options", ""))
        calls = ", ".join(["set_config(%s, %s, false)"] * len(session))
        try:
            super()._configure_connection(connection)  # type: ignore[misc]
            with connection.cursor() as cursor:
                cursor.execute(f"SELECT {calls}", list(chain(*session.items())))
        except BaseException:
            connection.close()  # Django would keep it, and use it without the settings.
            raise
        return True  # There is something to commit.


def _split(options: str) -> tuple[dict[str, str], str]:
    """Return our session settings as the options change them, and the options that remain."""
    session, others = DEFAULTS | FIXED, []
    for option in OPTION.finditer(options):
        name = (option["name"] or "").lower().replace("-", "_")
        if name in DEFAULTS:
            session[name] = re.sub(r"\\(.)", r"\1", option["value"])
        elif name not in FIXED:
            others.append(option[0])
    return session, " ".join(others)
