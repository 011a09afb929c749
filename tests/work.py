"""How much work the database does for a page, which unlike its time is the same on every run."""

import re

from django.db import connection


def work_of(get):
    """The steps of SQLite's virtual machine, or the rows that PostgreSQL's plans touch."""
    steps = []

    def explain(execute, sql, *rest):
        execute(f"EXPLAIN ANALYZE {sql}", *rest)
        plan = str(rest[-1]["cursor"].fetchall())
        steps.extend(map(int, re.findall(r"(?:rows=(?=\d+[.\d]* loops)|Filter: )(\d+)", plan)))
        return execute(sql, *rest)

    if connection.vendor == "postgresql":
        connection.cursor().execute("ANALYZE")
        with connection.execute_wrapper(explain):
            assert get().status_code == 200
    else:
        connection.connection.set_progress_handler(lambda: steps.append(1), 1)
        assert get().status_code == 200
        connection.connection.set_progress_handler(None, 1)
    return sum(steps)
