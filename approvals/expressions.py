"""Expressions in CEL, the Common Expression Language: no side effects, and bounded work. Pure."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_optional, ext_strings

from approvals.references import Known
from effects.errors import InvalidInput

MAX_CHARACTERS = 4000
#: In a path, any item of a list.
EACH = "[]"

_MACROS = ("all", "exists", "exists_one", "filter", "map", "optMap", "optFlatMap")
_TOKEN = re.compile(
    r"""(?xs)
      //[^\n]*
    | [bB]?[rR] (?: \"{3}.*?\"{3} | '{3}.*?'{3} | "[^"]*" | '[^']*' )
    | [bB]? (?: \"{3}(?:\\.|[^\\])*?\"{3} | '{3}(?:\\.|[^\\])*?'{3} )
    | [bB]? (?: "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' )
    | \w+ | \S
    """
)


class EvaluationError(Exception):
    """The expression has no value for this data, as when it names a field that is missing."""


class Expression:
    def __init__(self, source: str, names: Collection[str], where: str) -> None:
        self.source, self.where = source, where
        if len(source) > MAX_CHARACTERS:
            raise InvalidInput(f"is longer than {MAX_CHARACTERS:,} characters", where)
        try:
            self._compiled = _environment(tuple(names)).compile(source)
        except RuntimeError as error:
            message = f"is not valid CEL: {_cause(error)}. It can use {', '.join(names)}"
            raise InvalidInput(message, where) from None
        self._tokens = tokens(source)
        self._names = [name for name in names if self.uses(name)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self._tokens == other._tokens

    def __hash__(self) -> int:
        return hash(tuple(self._tokens))

    def paths(self, name: str) -> list[tuple[str, ...]]:
        """List the fields that it reads of a name: `body.a["b"]` gives `("a", "b")`."""
        starts = [
            index for index in range(len(self._tokens)) if _is_name(self._tokens, index, name)
        ]
        return [tuple(_fields(self._tokens[index + 1 :])) for index in starts]

    def uses(self, name: str, *fields: str) -> bool:
        """Whether it reads this name, or this field of it: `uses("arguments", "order_id")`."""
        return any(path[: len(fields)] == fields for path in self.paths(name))

    @property
    def compared_with(self) -> list[str]:
        """The plain strings that it has after `==`."""
        return [
            token[1:-1]
            for index, token in enumerate(self._tokens)
            if token.startswith('"') and self._tokens[index - 2 : index] == ["=", "="]
        ]

    def compared_to(self, name: str) -> list[str]:
        """List the plain strings that it compares a name to, with `==` or `!=`."""
        found = []
        for index in range(len(self._tokens)):
            match self._tokens[index : index + 4]:
                case [_, "=" | "!", "=", text] if _is_name(self._tokens, index, name):
                    found.append(text)
                case [text, "=" | "!", "=", _] if _is_name(self._tokens, index + 3, name):
                    found.append(text)
        return [text[1:-1] for text in found if text.startswith('"')]

    @property
    def deep_paths(self) -> list[tuple[str, ...]]:
        """Every name and field that it reads, also through an index or a macro's variable.

        `a.b.exists(x, x.c)` gives `("a", "b", EACH, "c")`, after each shorter start of that path.
        """
        pairs = zip(["", *self._tokens], self._tokens, strict=False)
        words = [word for before, word in pairs if word != "?" or before not in (".", "[")]
        return list(dict.fromkeys(_deep_paths(words, {name: (name,) for name in self._names})))

    @property
    def tests_presence(self) -> bool:
        """Whether it provides for a field that is missing, as `has(a.b)` and `a.?b` do."""
        pairs = set(pairwise(self._tokens))
        return bool(pairs & {("has", "("), (".", "?"), ("[", "?"), ("in", "arguments")})

    def value(self, data: Mapping[str, Any]) -> Any:
        if isinstance(arguments := data.get("arguments"), Known):
            self._refuse_to_touch(arguments.pending)
        used = {name: _in_range(value) for name, value in data.items() if name in self._names}
        try:
            result = self._compiled.eval(data=used)
            if result.type() == cel.Type.ERROR:
                raise RuntimeError(result.value())
            return result.plain_value()
        except RuntimeError as error:
            raise EvaluationError(f"{self.where} failed: {_cause(error)}") from None
        except SystemError:  # As the library reports an optional, which Python cannot hold.
            raise EvaluationError(f"{self.where} failed: its value is not JSON") from None

    def _refuse_to_touch(self, pending: Collection[str]) -> None:
        """Fail if it could read a pending argument: by name, or through `arguments` as a whole."""
        paths = self.paths("arguments")
        if len(paths) < self._tokens.count("arguments"):  # CEL also reads `.arguments` as the name.
            paths.append(())
        for path in paths:
            # A name with quotes or escapes left in it could spell any argument.
            if not path or path[0] in pending or set(path[0]) & set('`"\\'):
                name = path[0] if path and path[0] in pending else min(pending)
                why = f"arguments.{name} is not known until an earlier step is applied"
                raise EvaluationError(f"{self.where} failed: {why}")


class Condition(Expression):
    def __init__(self, source: str, names: Collection[str], where: str) -> None:
        super().__init__(source, names, where)
        if self._compiled.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise InvalidInput("must be true or false, as a comparison is", where)

    def holds(self, data: Mapping[str, Any]) -> bool:
        if not isinstance(value := self.value(data), bool):
            raise EvaluationError(f"{self.where} failed: it is neither true nor false")
        return value


def tokens(source: str) -> list[str]:
    """Split an expression so that spaces, comments and the kind of quotes make no difference."""
    found = [token for token in _TOKEN.findall(source) if not token.startswith("//")]
    return [re.sub(r"""^'([^'"\\]*)'$""", r'"\1"', token) for token in found]


def with_lower_case_keys(source: str, name: str) -> str:
    """Put the keys that an expression looks up in one map into lower case, and nothing else."""
    found = [each for each in _TOKEN.finditer(source) if not each[0].startswith("//")]
    words = [each[0] for each in found]
    for index, each in enumerate(found):
        before = index - (3 if words[index - 1] == "?" else 2)
        is_looked_up = _is_name(words, before, name) and words[before + 1] in ".["
        is_tested = words[index + 1 : index + 3] == ["in", name]
        is_a_call = words[index + 1 : index + 2] == ["("]
        if (is_looked_up or is_tested) and not is_a_call and each[0].isascii():
            source = source[: each.start()] + each[0].lower() + source[each.end() :]
    return source


def _is_name(words: list[str], index: int, name: str) -> bool:
    return index >= 0 and words[index] == name and words[index - 1 : index] != ["."]


def _fields(words: list[str]) -> Iterator[str]:
    match [word for word in words if word != "?"]:
        case [".", _, "(", *_]:
            return
        case [".", field, *rest]:
            yield from (field, *_fields(rest))
        case ["[", text, "]", *rest] if text.startswith('"'):
            yield from (text[1:-1], *_fields(rest))


def _deep_paths(
    words: list[str], bound: Mapping[str, tuple[str, ...]]
) -> Iterator[tuple[str, ...]]:
    path: tuple[str, ...] = ()  # Of the value just read. Empty if that is no part of the data.
    index = 0
    while index < len(words):
        match words[index : index + 5]:
            case [".", macro, "(", variable, ","] if macro in _MACROS:
                end = closing(words, index + 2)
                item = path if macro.startswith("opt") else path and (*path, EACH)
                yield from _deep_paths(words[index + 5 : end], {**bound, variable: item})
                path, index = path if macro == "filter" else (), end + 1
            case [".", _, "(", *_]:
                path, index = (), index + 2
            case [".", field, *_]:
                path, index = path and (*path, field), index + 2
            case ["[", text, "]", *_] if path and text.startswith('"'):
                path, index = (*path, text[1:-1]), index + 3
            case ["[", *_] if path:
                end = closing(words, index)
                yield from _deep_paths(words[index + 1 : end], bound)
                path, index = (*path, EACH), end + 1
            case _:
                path, index = bound.get(words[index], ()), index + 1
        if path:
            yield path


def closing(words: list[str], opening: int) -> int:
    """Find the token that closes the bracket at this index."""
    depth = 0
    for index in range(opening, len(words)):
        depth += (words[index] in ("(", "[", "{")) - (words[index] in (")", "]", "}"))
        if depth == 0:
            return index
    return len(words)


@cache
def _environment(names: tuple[str, ...]) -> Any:
    extensions = [ext_strings.ExtStrings(), ext_optional.ExtOptional()]
    return cel.NewEnv(variables=dict.fromkeys(names, cel.Type.DYN), extensions=extensions)


def _in_range(value: Any) -> Any:
    """Turn integers of over 64 bits into text. One of them would make all the data an error."""
    if isinstance(value, Mapping):
        return {key: _in_range(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_in_range(item) for item in value]
    return str(value) if isinstance(value, int) and not -(2**63) <= value < 2**63 else value


def _cause(error: RuntimeError) -> str:
    first_line = str(error).partition("\n")[0]
    return re.sub(r"^(?:[A-Z_]+: )*(?:<input>:[\d:-]+ )?| \(in container ''\)", "", first_line)
