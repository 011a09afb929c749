"""Text with `{argument}` and `${VARIABLE}` in it, and the URLs and headers made of such text.

A template is parsed once, when the file is read. The values that fill it are never parsed.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from approvals.connectors.variables import Place, Variables, hide_credentials
from effects.errors import InvalidInput

#: Stands for the idempotency key.
KEY = "key"
# Servers commonly refuse a request line or a header of over 8 KiB.
MAX_VALUE_CHARACTERS = 2000

Values = Mapping[str, Any]

_PIECE = re.compile(
    r"\$\{(?P<variable>[A-Za-z_][A-Za-z0-9_]*)\}|(?<!\$)\{(?P<argument>[^{}]+)\}"
    r"|(?P<brace>\{\{|\}\})|(?P<text>[^{}])|(?P<stray>.)"
)
_URL = re.compile(
    r"(?:(?P<scheme>(?i:https?)://)(?:(?P<user>[^/?#]*)@)?|(?=\$\{))"
    r"(?P<host>[^/?#\s]+)(?P<path>[^?#\s]*)(?P<query>[^#\s]*)"
)
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_MANAGED_HEADERS = {"accept-encoding", "connection", "content-length", "host", "transfer-encoding"}


class Template:
    def __init__(
        self, text: str, where: str, variables: Variables, place: Place = Place.CREDENTIAL
    ) -> None:
        self.where, self.variables = where, variables
        self.pieces = [
            (str(found.lastgroup), found[found.lastindex or 0]) for found in _PIECE.finditer(text)
        ]
        if self.named("stray"):
            raise InvalidInput(
                "has a brace that is neither {argument} nor ${VARIABLE}. Double a plain one", where
            )
        self.arguments = self.named("argument")
        for name in self.named("variable"):
            variables.read(name, place, where)

    def named(self, kind: str) -> list[str]:
        return [text for each, text in self.pieces if each == kind]

    def fill(
        self,
        values: Values,
        argument: Callable[[str, str], str] = lambda name, text: text,
        variable: Callable[[str], str] = str,
    ) -> str:
        def filled(kind: str, text: str) -> str:
            if kind == "argument":
                return argument(text, _as_text(text, values.get(text)))
            return variable(self.variables.values[text]) if kind == "variable" else text[0]

        return "".join(filled(*piece) for piece in self.pieces)

    @property
    def whole_argument(self) -> str | None:
        """Return the name in a template that is only `{name}`. That value keeps its type."""
        return self.arguments[0] if self.arguments and len(self.pieces) == 1 else None


class Structure:
    """A TOML value whose strings are templates."""

    def __init__(self, value: Any, where: str, variables: Variables) -> None:
        self.templates: list[Template] = []
        self.value = self._compiled(value, where, variables)

    def _compiled(self, value: Any, where: str, variables: Variables) -> Any:
        if isinstance(value, dict):
            return {
                name: self._compiled(item, f"{where}.{name}", variables)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self._compiled(item, where, variables) for item in value]
        if isinstance(value, str):
            self.templates.append(value := Template(value, where, variables))
        return value

    def fill(self, values: Values) -> Any:
        """Fill every template. Leave out a member whose optional argument was not given."""

        def present(item: Any) -> bool:
            return getattr(item, "whole_argument", None) in (None, *values)

        def filled(item: Any) -> Any:
            if isinstance(item, dict):
                return {name: filled(each) for name, each in item.items() if present(each)}
            if isinstance(item, list):
                return [filled(each) for each in item if present(each)]
            if isinstance(item, Template):
                return values[item.whole_argument] if item.whole_argument else item.fill(values)
            return item

        return filled(self.value)


class Url:
    """A URL template. An argument stays in one path segment or query value, never the host."""

    def __init__(self, text: str, where: str, variables: Variables) -> None:
        if not (text.isprintable() and (parts := _URL.fullmatch(text))):
            raise InvalidInput(
                "must start with https://, http:// or ${VARIABLE}, and have no space or #", where
            )
        faults = len(variables.faults)
        user = Template(parts["user"] or "", where, variables)
        host = Template(parts["host"], where, variables, Place.HOST)
        if user.arguments or host.arguments:
            raise InvalidInput("has an argument in its host. Put a / before the argument", where)
        credentials = f"{user.fill({}, variable=_encoded)}@" if user.pieces else ""
        self.base = f"{parts['scheme'] or ''}{credentials}{host.fill({})}"
        hide_credentials(self.base)
        if len(variables.faults) == faults and not _is_address(self.base):
            if not host.named("variable"):
                raise InvalidInput("has no valid host and port", where)
            variables.faults.append(f"{where}: its variables do not make an http or https URL")
        self.segments = [
            Template(segment, where, variables, Place.PATH)
            for segment in parts["path"].split("/")[1:]
        ]
        self.query = Template(parts["query"], where, variables)
        self.templates = [*self.segments, self.query]

    def fill(self, values: Values) -> str:
        path = ""
        for segment in self.segments:
            text = segment.fill(values, _in_a_url)
            if segment.arguments and unquote(text) in (".", ".."):
                raise InvalidInput("cannot be . or ..", f"arguments.{segment.arguments[0]}")
            path += f"/{text}"
        base = self.base.rstrip("/") if path else self.base
        return base + path + self.query.fill(values, _in_a_url, _encoded)


class Headers:
    def __init__(self, headers: Mapping[str, str], where: str, variables: Variables) -> None:
        self.by_name: dict[str, Template] = {}
        for name, text in headers.items():
            here = f"{where}.{name}"
            check_header_name(name, here)
            if name.lower() in self.by_name:
                raise InvalidInput("is given twice", here)
            if not _fits_a_header(text):
                raise InvalidInput("must be printable ASCII, with no space at either end", here)
            if re.search(r"(?:^|\s)\$[A-Z_][A-Z0-9_]*$", text):
                raise InvalidInput("needs braces round its variable, as in ${NAME}", here)
            template = self.by_name[name.lower()] = Template(text, here, variables)
            for variable in template.named("variable"):
                if not _fits_a_header(variables.values[variable]):
                    variables.faults.append(f"{here}: {variable} must be printable ASCII")

    @property
    def templates(self) -> Iterator[Template]:
        yield from self.by_name.values()

    def fill(self, values: Values) -> dict[str, str]:
        return {name: each.fill(values, _in_a_header) for name, each in self.by_name.items()}


def check_header_name(name: str, where: str) -> None:
    if not _HEADER_NAME.fullmatch(name) or name.lower() in _MANAGED_HEADERS:
        raise InvalidInput("is not a header that an action can set", where)


def _as_text(name: str, value: object) -> str:
    if not isinstance(value, str | int):
        raise InvalidInput("must be text, a whole number, true or false", f"arguments.{name}")
    return value if isinstance(value, str) else json.dumps(value)


def _in_a_url(name: str, text: str) -> str:
    if not 0 < len(text) <= MAX_VALUE_CHARACTERS:
        message = f"must have 1 to {MAX_VALUE_CHARACTERS:,} characters"
        raise InvalidInput(message, f"arguments.{name}")
    return _encoded(text)


def _in_a_header(name: str, text: str) -> str:
    if not (0 < len(text) <= MAX_VALUE_CHARACTERS and _fits_a_header(text)):
        raise InvalidInput(
            f"must be 1 to {MAX_VALUE_CHARACTERS:,} printable ASCII characters, "
            "with no space at either end",
            f"arguments.{name}",
        )
    return text


def _encoded(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")


def _fits_a_header(text: str) -> bool:
    return text.isascii() and text.isprintable() and text == text.strip()


def _is_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        reachable = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return reachable and not re.search(r"[#\s]", text)
