import pytest

from approvals.web import display
from approvals.web.display import languages, sql
from tests.approvals.web.display.reading import unsaved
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
        ("ALTER TABLE a DROP PRIMARY KEY", "DROP PRIMARY KEY"),
        ("DELETE FROM a LIMIT 10", "DELETE on a without WHERE"),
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
        "SELECT 1\nDELETE FROM a",
        "SELECT 1 {# ; DROP TABLE a; #}",
        "two words",
        "SELECT " + "(" * 5_000,
        "SELECT " + "ARRAY[" * 40 + "1" + "]" * 40,
        "SELECT 1;" * 1_001,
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
        ("query", "update users set admin=true", True),
        ("query", "USE shop; DROP TABLE t;", True),
        ("query", "\ufeff# x\ndrop schema public cascade", True),
        ("query", "EXPLAIN ANALYZE DELETE FROM t", True),
        ("query", "-- tidy\ntruncate t", True),
        ("rawSql", "SELECT 1; DROP TABLE t", True),
        ("query", "select wines of 2020", False),
        ("query", "mutation { drop }", False),
        ("body", "Delete from the list whoever has left.", False),
        ("body", "Truncate the logs; they are too long.", False),
        ("sql_dialect", "postgres", False),
    ],
)
def test_sql_is_recognised_without_a_hint(name, text, expected):
    assert (languages.guess(text, name, "", is_a_block=False) == "sql") is expected


@pytest.mark.parametrize(
    ("path", "text", "language"),
    [
        ("m.sql", "SELECT 1; DROP TABLE t;", "sql"),
        ("m.sql", "utf-8", None),
        ("a.py", "x\n", "python"),
        ("a.js", "x\n", "javascript"),
    ],
)
def test_a_files_text_is_in_the_files_language(path, text, language):
    assert languages.guess(text, "content", path, is_a_block="\n" in text) == language


def test_a_plan_has_one_allowance_of_parsing_and_the_rest_is_unread():
    found = display.doubtful_sql(unsaved({"sql": [f"select {n}" for n in range(300)]}))
    assert [statement.kind for *_, statement in found] == [UNREAD] * 50
