"""Split SQL into statements, and say what each is and what it would destroy. Pure."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

#: The dialects to try for each language. They differ in where strings and comments end.
DIALECTS = {
    "sql": ("postgres", "mysql"),
    **dict.fromkeys(("postgresql", "postgres", "plpgsql"), ("postgres",)),
    **dict.fromkeys(("tsql", "t-sql"), ("tsql",)),
    "mysql": ("mysql",),
    "sqlite": ("sqlite",),
}
MAX_STATEMENTS = 1_000
# The parser backtracks. Without a bound, nested brackets take it exponential time.
NODES_PER_TOKEN = 20
NOT_UNDERSTOOD = "Not understood"

_KINDS: dict[type[exp.Expr], str] = {
    exp.Query: "SELECT",
    exp.Transaction: "BEGIN",
    exp.TruncateTable: "TRUNCATE",
    **{
        each: each.__name__.upper()
        for each in (
            *(exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Alter, exp.Drop),
            *(exp.Grant, exp.Revoke, exp.Comment, exp.Commit, exp.Rollback, exp.Set, exp.Use),
            *(exp.Analyze, exp.Pragma),
        )
    },
}
# MySQL runs what is in the first kind of comment. The second is one only to the parser.
_RUN_COMMENT = re.compile(r"/\*M?!|\{#")
_VERBS = frozenset(("DELETE", "DROP", "TRUNCATE", "UPDATE"))
_REST_OF_LINE = re.compile(r"[ \t]*(?:--[^\n]*)?\r?\n")

# It would write the text of each statement that it does not know to the log.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Statement:
    """Together, a text's statements hold all of it, with its comments and spaces."""

    start: int
    end: int
    kind: str  # Such as "ALTER TABLE", or NOT_UNDERSTOOD.
    dangers: tuple[str, ...] = ()  # These hold names from the text.


def unread(text: str) -> tuple[Statement, ...]:
    return (Statement(0, len(text), NOT_UNDERSTOOD),)


@lru_cache(maxsize=256)
def statements(text: str, language: str) -> tuple[Statement, ...]:
    """Read the text in the dialect that understands most. Add the dangers that another finds."""
    readings = [_read(text, Dialect.get_or_raise(name)) for name in DIALECTS[language]]
    best = min(
        readings, key=lambda each: sum(s.end - s.start for s in each if s.kind == NOT_UNDERSTOOD)
    )
    known = {danger for each in best for danger in each.dangers}
    for other in (each for reading in readings for each in reading if set(each.dangers) - known):
        place = next(n for n, each in enumerate(best) if other.end <= each.end)
        best[place] = replace(
            best[place], dangers=tuple(dict.fromkeys(best[place].dangers + other.dangers))
        )
    return tuple(best)


def _read(text: str, dialect: Dialect) -> list[Statement]:
    try:
        chunks = list(_split(dialect.tokenize(text)))
    except (SqlglotError, RecursionError):
        return [*unread(text)]
    if len(chunks) > MAX_STATEMENTS:
        return [*unread(text)]
    found, start = [], 0
    for number, (tokens, end) in enumerate(chunks or [([], 0)], 1):
        if number >= len(chunks):
            end = len(text)
        elif (rest := _REST_OF_LINE.match(text, end)) and rest.end() <= chunks[number][0][0].start:
            end = rest.end()
        kind, dangers = _judge(tokens, text, dialect) if tokens else ("No statement", ())
        if _RUN_COMMENT.search(text, start, end):
            kind = NOT_UNDERSTOOD
        found.append(Statement(start, end, kind, dangers))
        start = end
    return found


def _split(tokens: list[Token]) -> Iterator[tuple[list[Token], int]]:
    """Yield each statement's tokens, and where its semicolon ends."""
    statement: list[Token] = []
    for token in tokens:
        if token.token_type is not TokenType.SEMICOLON:
            statement.append(token)
        elif statement:
            yield statement, token.end + 1
            statement = []
    if statement:
        yield statement, statement[-1].end + 1


def _judge(tokens: list[Token], text: str, dialect: Dialect) -> tuple[str, tuple[str, ...]]:
    try:
        (tree,) = dialect.parser(max_nodes=NODES_PER_TOKEN * len(tokens)).parse(tokens, text)
        if tree is None:
            return NOT_UNDERSTOOD, ()
        return _kind(tree), tuple(dict.fromkeys(filter(None, map(_danger, tree.walk()))))
    except Exception:  # On odd input the parser raises more than its own errors.
        return NOT_UNDERSTOOD, ()


def _kind(tree: exp.Expr) -> str:
    verb = next((words for kind, words in _KINDS.items() if isinstance(tree, kind)), None)
    what = _object_of(tree) if isinstance(tree, exp.Create | exp.Alter | exp.Drop) else ""
    # The body of a function is only a string to the parser.
    if (
        verb is None
        or (what in ("FUNCTION", "PROCEDURE") and verb != "DROP")
        or tree.find(exp.Command)
    ):
        return NOT_UNDERSTOOD
    # In `SELECT 1 DELETE FROM t`, which SQL Server runs, the parser takes the verb for a name.
    if any(
        not name.quoted and name.name.upper() in _VERBS for name in tree.find_all(exp.Identifier)
    ):
        return NOT_UNDERSTOOD
    if isinstance(tree, exp.Query) and (write := tree.find(exp.Insert, exp.Update, exp.Delete)):
        return f"SELECT with {type(write).__name__.upper()}"
    return f"{verb} {what}".strip()


def _danger(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Drop):
        named = node.args.get("tables") or [node.this]
        return f"DROP {_object_of(node)} {_names(named)}".strip()
    if isinstance(node, exp.DropPartition | exp.DropPrimaryKey):
        return "DROP PARTITION" if isinstance(node, exp.DropPartition) else "DROP PRIMARY KEY"
    if isinstance(node, exp.TruncateTable):
        return f"TRUNCATE {_names(node.expressions)}"
    if isinstance(node, exp.Create) and node.args.get("replace") and _object_of(node) == "TABLE":
        return f"REPLACE TABLE {_names([node.find(exp.Table)])}"
    if isinstance(node, exp.Insert) and node.args.get("overwrite"):
        return f"OVERWRITE {_names([node.find(exp.Table)])}"
    if isinstance(node, exp.Update | exp.Delete) and not isinstance(node.parent, exp.When):
        what = f"{type(node).__name__.upper()} on {_names([node.this or node.find(exp.Table)])}"
        if not (where := node.args.get("where")):
            narrowed = node.find(exp.Join, exp.Limit)
            return f"{what} without WHERE{'' if narrowed else ': every row'}"
        if not _tests_a_column(where.this):
            return f"{what} with a WHERE that tests no column"
    return None


def _tests_a_column(condition: exp.Expr) -> bool:
    """Tell `id = 7` from `1 = 1`, `id = id` and `id = 7 OR TRUE`."""
    condition = condition.unnest()
    if isinstance(condition, exp.And | exp.Or):
        enough = any if isinstance(condition, exp.And) else all
        return enough(map(_tests_a_column, condition.flatten()))
    if isinstance(condition, exp.EQ) and condition.left == condition.right:
        return False
    return condition.find(exp.Column) is not None


def _object_of(node: exp.Expr) -> str:
    return str(node.args.get("kind") or "").upper()


def _names(nodes: list[exp.Expr | None]) -> str:
    return ", ".join(node.name or node.sql(comments=False) for node in nodes if node)[:120]
