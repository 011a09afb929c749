"""Text with `{argument}` and `${VARIABLE}` in it, and the URLs and headers made of such text.

A template is parsed once, when the file is read. The values that fill it are never parsed.
"""

import copy
import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from approvals.connectors.variables import (
    TOKEN_CHARACTERS,
    Place,
    Variables,
    hide,
    hide_credentials,
    hide_if_named,
)
from effects.errors import InvalidInput

# Servers commonly refuse a request line or a header of over 8 KiB.
MAX_VALUE_CHARACTERS = 2000

#: By the text between a placeholder's braces. `$NAME` stands in for a variable.
Values = Mapping[str, Any]

_PIECE = re.compile(
    r"\$\{(?P<variable>[A-Za-z_][A-Za-z0-9_]*)\}|(?<!\$)\{(?P<argument>[^{}]+)\}"
    r"|(?P<brace>\{\{|\}\})|(?P<text>[^{}])|(?P<stray>.)"
)
_URL = re.compile(
    r"(?:(?P<scheme>(?i:https?)://)(?:(?P<user>[^/?#]*)@)?|(?=\$\{))"
    r"(?P<host>[^/?#\s]+)(?P<path>[^?#\s]*)(?P<query>[^#\s]*)"
)
_WEBHOOK_TOKEN = re.compile(rf"(?=.*[A-Z0-9])[\w-]{{{TOKEN_CHARACTERS},}}")
#: What HTTP allows as the name of a header or a cookie.
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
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
        self.placeholders = self.named("argument")
        #: In a template that is only `{name}`, that name. Its value keeps its type.
        self.whole = self.placeholders[0] if self.placeholders and len(self.pieces) == 1 else None
        #: Whether it is left out when its argument is.
        self.optional = False
        for name in self.named("variable"):
            variables.read(name, place, where)

    @classmethod
    def member(cls, name: str, text: str, where: str, variables: Variables) -> "Template":
        """Parse the value of a header, a query parameter or a field, which may be left out."""
        template = cls(text, where, variables)
        template.optional = template.whole is not None
        if template.is_literal:
            hide_if_named(name, template.fill({}))
        return template

    @property
    def is_literal(self) -> bool:
        return not (self.placeholders or self.named("variable"))

    def named(self, kind: str) -> list[str]:
        return [text for each, text in self.pieces if each == kind]

    def is_left_out(self, values: Values) -> bool:
        return self.optional and self.whole not in values

    def fill(
        self,
        values: Values,
        argument: Callable[[str, str], str] = lambda name, text: text,
        variable: Callable[[str], str] = str,
    ) -> str:
        def filled(kind: str, text: str) -> str:
            if kind == "argument":
                return argument(text, _as_text(text, values.get(text)))
            if kind == "variable":
                return values.get(f"${text}") or variable(self.variables.values[text])
            return text[0]

        return "".join(filled(*piece) for piece in self.pieces)


class Structure:
    """A TOML value whose strings are templates. Its tables are sorted unless `as_written`."""

    def __init__(
        self, value: Any, where: str, variables: Variables, *, as_written: bool = False
    ) -> None:
        self.templates: list[Template] = []
        self._variables, self._as_written = variables, as_written
        self._value = self._compiled("", value, where)
        self.is_one_value = not isinstance(value, dict | list)
        if self.is_one_value:
            self.require_all()

    def _compiled(self, name: str, value: Any, where: str) -> Any:
        if isinstance(value, dict):
            names = value if self._as_written else sorted(value)
            return {each: self._compiled(each, value[each], f"{where}.{each}") for each in names}
        if isinstance(value, list):
            return [self._compiled(name, item, where) for item in value]
        if isinstance(value, str):
            self.templates.append(value := Template.member(name, value, where, self._variables))
        return value

    def require_all(self) -> None:
        for template in self.templates:
            template.optional = False

    def fill(self, values: Values) -> Any:
        """Fill every template. Leave out a member whose optional argument was not given."""

        def present(item: Any) -> bool:
            return not (isinstance(item, Template) and item.is_left_out(values))

        def filled(item: Any) -> Any:
            if isinstance(item, dict):
                return {name: filled(each) for name, each in item.items() if present(each)}
            if isinstance(item, list):
                return [filled(each) for each in item if present(each)]
            if isinstance(item, Template):
                return values[item.whole] if item.whole else item.fill(values)
            return item

        return filled(self._value)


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
        if user.placeholders or host.placeholders:
            raise InvalidInput("has an argument in its host. Put a / before the argument", where)
        credentials = f"{user.fill({}, variable=_encoded)}@" if user.pieces else ""
        self.base = f"{parts['scheme'] or ''}{credentials}{host.fill({})}"
        hide_credentials(self.base)
        if len(variables.faults) == faults and not _is_address(self.base):
            if not host.named("variable"):
                raise InvalidInput("has no valid host and port", where)
            variables.faults.append(f"{where}: its variables do not make an http or https URL")

        steps = parts["path"].split("/")[1:]
        self._segments = [Template(step, where, variables, Place.PATH) for step in steps]
        if steps and "hook" in text.lower() and _WEBHOOK_TOKEN.fullmatch(steps[-1]):
            hide(steps[-1])
        pairs = parts["query"][1:].split("&") if parts["query"] else []
        self._query = [
            (Template(name + sign, where, variables), Template.member(name, rest, where, variables))
            for name, sign, rest in (pair.partition("=") for pair in pairs)
        ]
        self.templates = [*self._segments, *(each for pair in self._query for each in pair)]

    def replaced_by(self, address: str) -> "Url":
        """Return a URL that is this very address. Nothing in it is read as a template."""
        url = copy.copy(self)
        url.base, url._segments, url._query, url.templates = address, [], [], []
        return url

    def fill(self, values: Values, more: Values | None = None) -> str:
        """Return the URL. The arguments in `more` are added to its query."""
        path = ""
        for segment in self._segments:
            text = segment.fill(values, _in_a_url)
            if segment.placeholders and unquote(text) in (".", ".."):
                raise InvalidInput("cannot be . or ..", field_of(segment.placeholders[0]))
            path += f"/{text}"
        query = []
        for name, value in self._query:
            start = name.fill(values, _in_a_url, _encoded)
            if not value.whole:
                query.append(start + value.fill(values, _in_a_url, _encoded))
            elif not value.is_left_out(values):
                query += [start + text for text in _repeated(value.whole, values[value.whole])]
        fixed = [*self.base.partition("?")[2].split("&"), *query]
        for argument, given in (more or {}).items():
            if _parameter(argument) in map(_parameter, filter(None, fixed)):
                raise InvalidInput("is already in the URL", field_of(argument))
            query += [f"{_encoded(argument)}={text}" for text in _repeated(argument, given)]
        url = (self.base.rstrip("/") if path else self.base) + path
        return f"{url}{'&' if '?' in url else '?'}{'&'.join(query)}" if query else url


class Headers:
    def __init__(self, headers: Mapping[str, str], where: str, variables: Variables) -> None:
        self.by_name: dict[str, Template] = {}
        for name, text in headers.items():
            here = f"{where}.{name}"
            check_header_name(name, here)
            if name.lower() in self.by_name:
                raise InvalidInput("is given twice", here)
            if not fits_a_header(text):
                raise InvalidInput("must be printable ASCII, with no space at either end", here)
            if re.search(r"(?:^|\s)\$[A-Z_][A-Z0-9_]*$", text):
                raise InvalidInput("needs braces round its variable, as in ${NAME}", here)
            template = self.by_name[name.lower()] = Template.member(name, text, here, variables)
            for variable in template.named("variable"):
                if not fits_a_header(variables.values[variable]):
                    variables.faults.append(f"{here}: {variable} must be printable ASCII")

    @property
    def templates(self) -> list[Template]:
        return [*self.by_name.values()]

    def fill(self, values: Values) -> dict[str, str]:
        return {
            name: template.fill(values, _in_a_header)
            for name, template in self.by_name.items()
            if not template.is_left_out(values)
        }


def refuse_placeholders(templates: list[Template]) -> None:
    """Refuse `{name}` where there is no proposal to take it from."""
    for template in templates:
        if template.placeholders:
            message = "cannot take an argument. Write a variable as ${NAME}, and { as {{"
            raise InvalidInput(message, template.where)


def field_of(placeholder: str) -> str:
    """Name what a placeholder stands for, as an error does."""
    named = placeholder.startswith(("arguments.", "facts."))
    return placeholder if named else f"arguments.{placeholder}"


def check_header_name(name: str, where: str) -> None:
    if not HEADER_NAME.fullmatch(name) or name.lower() in _MANAGED_HEADERS:
        raise InvalidInput("is not a header that an action can set", where)


def _as_text(name: str, value: object) -> str:
    if not isinstance(value, str | int | float):
        raise InvalidInput("must be text, a number, true or false", field_of(name))
    return value if isinstance(value, str) else json.dumps(value)


def _repeated(name: str, value: object) -> list[str]:
    """Return the values of a query parameter. A list gives one for each item."""
    if value == []:
        raise InvalidInput("cannot be an empty list, which a URL has no way to say", field_of(name))
    items = value if isinstance(value, list) else [value]
    texts = [_in_a_url(name, _as_text(name, item)) for item in items]
    if len(texts) > 1 and sum(len(name) + len(text) for text in texts) > MAX_VALUE_CHARACTERS:
        raise InvalidInput("has too many items for a URL", field_of(name))
    return texts


def _parameter(pair: str) -> str:
    """Name a query parameter as the most lenient of servers would."""
    return re.split(r"[=\[]", unquote(pair))[0].strip().lower()


def _in_a_url(name: str, text: str) -> str:
    if not 0 < len(text) <= MAX_VALUE_CHARACTERS:
        message = f"must have 1 to {MAX_VALUE_CHARACTERS:,} characters"
        raise InvalidInput(message, field_of(name))
    return _encoded(text)


def _in_a_header(name: str, text: str) -> str:
    if not (0 < len(text) <= MAX_VALUE_CHARACTERS and fits_a_header(text)):
        raise InvalidInput(
            f"must be 1 to {MAX_VALUE_CHARACTERS:,} printable ASCII characters, "
            "with no space at either end",
            field_of(name),
        )
    return text


def _encoded(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")


def fits_a_header(text: str) -> bool:
    return text.isascii() and text.isprintable() and text == text.strip()


def _is_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        reachable = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return reachable and not re.search(r"[#\s]", text)
