import pytest

from approvals.web.display import sql
from tests.fixtures.displays import MIGRATION

UNREAD = sql.NOT_UNDERSTOOD


def read(text, language="sql"):
    found = sql.statements(text, language)
    assert "".join(text[each.start : each.end] for each in found) == text
    return [each.kind for each in found], [danger for each in found for danger in each.dangers]


def test_each_statement_of_a_migration_has_its_kind():
    kinds, dangers = read(MIGRATION)
    assert kinds == [
        *("BEGIN", "ALTER TABLE", "CREATE INDEX", "UPDATE", "CREATE TABLE", "INSERT"),
        *("DELETE", "UPDATE", "COMMIT"),
    ]
    assert dangers == ["DELETE on invoices without WHERE: every row"]


@pytest.mark.parametrize(
    ("text", "danger"),
    [
        ("drop table if exists a, b", "DROP TABLE a, b"),
        ("DROP /* x */ DATABASE shop", "DROP DATABASE shop"),
        ("DROP TABLE `a`", "DROP TABLE a"),
        ("ALTER TABLE a DROP COLUMN b", "DROP COLUMN b"),
        ("TRUNCATE a", "TRUNCATE a"),
        ("UPDATE a SET b = 'WHERE c' -- WHERE d", "UPDATE on a without WHERE: every row"),
        ("UPDATE a SET b = (SELECT 1 FROM c WHERE d)", "UPDATE on a without WHERE: every row"),
        ("DELETE FROM a; WHERE id = 1", "DELETE on a without WHERE: every row"),
        (
            "WITH d AS (DELETE FROM a RETURNING *) SELECT * FROM d WHERE x",
            "DELETE on a without WHERE: every row",
        ),
        ("DELETE FROM a WHERE 1 = 1", "DELETE on a with a WHERE that tests no column"),
        ("DELETE FROM a WHERE (id = 7 OR TRUE)", "DELETE on a with a WHERE that tests no column"),
        (r"SELECT 'a\''; DROP TABLE a; -- '", "DROP TABLE a"),
        (r"SELECT 'a\'; DROP TABLE a; -- '", "DROP TABLE a"),
        ("SELECT 1; /* /* */ DROP TABLE a; -- */", "DROP TABLE a"),
        ("CREATE OR REPLACE TABLE a (i int)", "REPLACE TABLE a"),
    ],
)
def test_what_destroys_is_named(text, danger):
    assert read(text)[1] == [danger]


@pytest.mark.parametrize(
    "text",
    [
        "SELECT 'DROP TABLE a; DELETE FROM b' -- TRUNCATE c",
        "DELETE FROM a WHERE 1 = 1 AND id = 7;;",
        "ALTER TABLE a ALTER COLUMN b DROP NOT NULL",
        "INSERT INTO a VALUES (1) ON CONFLICT (i) DO UPDATE SET x = 1",
        "MERGE INTO a USING b ON a.i = b.i WHEN MATCHED THEN UPDATE SET x = 1",
    ],
)
def test_ordinary_statements_are_understood_and_left_alone(text):
    kinds, dangers = read(text)
    assert (len(kinds), UNREAD in kinds, dangers) == (1, False, [])


@pytest.mark.parametrize(
    "text",
    [
        "DO $$ BEGIN DROP TABLE a; END $$",
        "CREATE FUNCTION f() RETURNS void AS $$ DELETE FROM a $$ LANGUAGE sql",
        "CALL purge()",
        "EXPLAIN ANALYZE DELETE FROM a",
        "SELECT 1 DROP TABLE a",
        "SELECT 1 /*! ; DROP TABLE a */",
        "SELECT 'never closed",
        "two words",
        "SELECT " + "(" * 5_000,
        "SELECT " + "ARRAY[" * 40 + "1" + "]" * 40,
        "SELECT 1;" * 20_000,
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_read_is_said(text):
    assert UNREAD in read(text)[0]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("sql", "anything", True),
        ("up_sql", "anything", True),
        ("query", "delete from a", True),
        ("query", "drop schema a", True),
        ("body", "-- Tidy up.\nDELETE FROM a", True),
        ("query", "select wines of 2020", False),
        ("query", "mutation { drop }", False),
        ("body", "Delete from the list whoever has left.", False),
        ("body", "Truncate the logs; they are too long.", False),
        ("sql_dialect", "postgres", False),
    ],
)
def test_sql_is_recognised_without_a_hint(name, text, expected):
    assert sql.looks_like(text, name) is expected
