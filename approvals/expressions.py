"""Expressions in CEL, the Common Expression Language: no side effects, and bounded work. Pure."""

import re
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_optional, ext_strings

from effects.errors import InvalidInput

MAX_CHARACTERS = 4000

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

    def uses(self, *path: str) -> bool:
        """Whether it reads this name, or this field of it: `uses("arguments", "order_id")`."""
        name, *fields = path
        for index, token in enumerate(self._tokens):
            if token == name and self._tokens[index - 1 : index] != ["."]:
                after = self._tokens[index + 1 : index + 3]
                if all(after in ([".", field], ["[", f'"{field}"']) for field in fields):
                    return True
        return False

    @property
    def strings(self) -> list[str]:
        """The plain string literals in it."""
        return [token[1:-1] for token in self._tokens if token.startswith('"')]

    def value(self, data: Mapping[str, Any]) -> Any:
        used = {name: _in_range(value) for name, value in data.items() if self.uses(name)}
        try:
            result = self._compiled.eval(data=used)
            if result.type() == cel.Type.ERROR:
                raise RuntimeError(result.value())
            return result.plain_value()
        except RuntimeError as error:
            raise EvaluationError(f"{self.where} failed: {_cause(error)}") from None
        except SystemError:  # As the library reports an optional, which Python cannot hold.
            raise EvaluationError(f"{self.where} failed: its value is not JSON") from None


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
