"""Work out one operation's arguments, and the request that carries them. Pure."""

import re
from typing import Any
from urllib.parse import parse_qsl, quote

from approvals.connectors.openapi.access import Access
from approvals.connectors.openapi.document import FORM, Document
from approvals.connectors.openapi.objects import Body, Encoding, Media, Operation, Parameter
from approvals.connectors.openapi.schemas import Part, Schemas, stated_types
from approvals.connectors.openapi.words import argument_name, in_a_path, prose, unused
from approvals.connectors.placeholders import KEYS
from approvals.connectors.templates import HEADER_NAME, check_header_name
from effects.errors import InvalidInput

JSON = "application/json"
#: A name like this suggests an idempotency key. Whether the provider honours it, it does not say.
KEY_NAME = re.compile(r"idempoten|request[-_]?id$", re.IGNORECASE)

_JSON_TYPE = re.compile(r"(application|text)/([\w.-]+\+)?json(;[\w .;=-]*\w)?", re.ASCII | re.I)
# OpenAPI says to ignore parameters for these headers.
_IGNORED_HEADERS = ("accept", "authorization", "content-type")


class Draft:
    def __init__(self, document: Document, operation: Operation, access: Access) -> None:
        if operation.method not in ("GET", "POST", "PUT", "PATCH", "DELETE"):
            raise InvalidInput(f"An action cannot send {operation.method}.")
        self.operation, self.is_read = operation, operation.method == "GET"
        self.notes = ["The document calls this deprecated."] if operation.deprecated else []
        #: The header that looks as if it takes an idempotency key.
        self.key_header = ""
        self._schemas = Schemas(document, self.notes)
        self._properties: dict[str, Part] = {}
        self._required: list[str] = []

        url = access.base_url(operation)
        sign_in = access.sign_in(operation)
        self.signs_in = bool(sign_in.headers or sign_in.query or sign_in.auth)
        self._headers, self._query = sign_in.headers, sign_in.query
        url += self._path()
        for parameter in operation.parameters:
            self._add_parameter(parameter)
        body = self._body(operation.request_body or Body())
        if self._query:
            url += "?" + "&".join(f"{quote(k, safe='')}={v}" for k, v in self._query.items())

        self.request = _filled(url=url, auth=sign_in.auth, headers=self._headers)
        if not self.is_read:
            self.request = {"method": operation.method, **self.request, **body}
        self.schema = _filled(type="object", required=self._required, properties=self._properties)
        self.schema |= _filled(**{"$defs": self._schemas.finish()})

    def _argument(self, name: str, place: str, schema: Part, required: bool) -> str:
        """Declare an argument, and return its placeholder."""
        name = argument_name(name)
        if name in KEYS or name in self._properties:
            name = unused(f"{place}_{name}", self._properties)
        self._properties[name] = schema
        self._required += [name] if required else []
        return f"{{{name}}}"

    def _leave_out(self, name: str, required: bool, reason: str) -> None:
        if required:
            raise InvalidInput(f'It requires "{prose(name, 80)}", which {reason}.')
        self.notes.append(f'Left out: "{prose(name, 80)}", which {reason}.')

    def _path(self) -> str:
        # Some documents add a fragment, to list one path twice, or a query that never changes.
        path, _, query = self.operation.path.partition("#")[0].partition("?")
        if not path.startswith("/"):
            raise InvalidInput("Its path does not begin with /.")
        for name, value in parse_qsl(query, keep_blank_values=True):
            if not re.fullmatch(r"\{.*\}", value):
                self._query.setdefault(name, quote(value, safe=""))
        declared = {each.name: each for each in self.operation.parameters if each.place == "path"}
        pieces = re.split(r"\{([^{}]+)\}", path)
        placeholders = {
            name: self._in_path(name, declared.get(name)) for name in dict.fromkeys(pieces[1::2])
        }
        pieces[::2] = map(in_a_path, pieces[::2])
        pieces[1::2] = [placeholders[name] for name in pieces[1::2]]
        return "".join(pieces)

    def _in_path(self, name: str, parameter: Parameter | None) -> str:
        schema = self._as_text(parameter) if parameter else {"type": "string"}
        if schema is None or (parameter and parameter.style in ("label", "matrix")):
            raise InvalidInput(f'It requires "{prose(name, 80)}", which a path cannot carry.')
        return self._argument(name, "path", schema, required=True)

    def _add_parameter(self, parameter: Parameter) -> None:
        name, place, required = parameter.name, parameter.place, parameter.required
        taken = (*_IGNORED_HEADERS, *map(str.lower, self._headers))
        if place == "header" and name.lower() not in taken:
            self._add_header(parameter)
        elif place == "query" and name not in self._query:
            if (schema := self._as_text(parameter)) is None:
                self._leave_out(name, required, "is too complex for a query")
                return
            as_list = parameter.style == "deepObject" and schema.get("type") == "array"
            sent_as = name.removesuffix("[]") + "[]" if as_list else name
            self._query[sent_as] = self._argument(name, place, schema, required)
        elif place not in ("path", "header", "query"):
            self._leave_out(name, required, f'goes in "{prose(place, 20)}"')

    def _add_header(self, parameter: Parameter) -> None:
        name, required = parameter.name, parameter.required
        try:
            check_header_name(name, "")
        except InvalidInput as error:
            # The HTTP client sets a header such as Content-Length itself.
            self._leave_out(name, required and not HEADER_NAME.fullmatch(name), error.message)
            return
        if KEY_NAME.search(name) and not (self.is_read or self.key_header):
            self.key_header = name
            self._headers |= {name: "{key}"} if required else {}
        elif (schema := self._as_text(parameter)) is None:
            self._leave_out(name, required, "is too complex for a header")
        else:
            self._headers[name] = self._argument(name, "header", schema, required)

    def _as_text(self, parameter: Parameter) -> Part | None:
        """Convert the schema of a value that travels as text, or return None if it cannot."""
        description = prose(parameter.description)
        if parameter.content:
            kind = prose(next(iter(parameter.content)), 80)
            return {"type": "string", "description": f"{description} (Written as {kind}.)".strip()}
        parts = self._schemas.parts(parameter.value)
        if "array" not in stated_types(parts):
            return self._scalar(parts, description)
        if parameter.separator:
            return _joined(description, parameter.separator)
        item = self._scalar(self._schemas.items(parts))
        if item is None:
            return None
        return {"type": "array", "items": item} | _filled(description=description)

    def _scalar(self, parts: list[Part], description: str = "") -> Part | None:
        """Convert a schema, without those of its alternatives that are lists or objects."""
        branches = self._schemas.branches(parts)
        scalars = [each for each in branches if not _is_nested(each)]
        if _is_nested(parts) or (branches and not scalars):
            return None
        if len(scalars) == len(branches):
            return self._schemas.convert(parts, description)
        choice = [self._schemas.convert(each) for each in scalars]
        return {"anyOf": choice} | _filled(description=description)

    def _body(self, body: Body) -> dict[str, Any]:
        """Return the keys of `send` that describe the body."""
        if self.is_read and body.required:
            raise InvalidInput("It requires a body, which a read cannot have.")
        if self.is_read or not body.content:
            return {"format": "none"}
        kind, media = _sendable(body)
        if kind not in (JSON, FORM):
            self._headers["Content-Type"] = kind
        result = {"format": "form"} if kind == FORM else {}
        parts = self._schemas.parts(media.value)
        fields, required = self._schemas.fields(parts)
        if not (self._is_only_fields(parts) or (kind == FORM and fields)):
            whole = self._argument("body", "request", self._schemas.convert(parts), required=True)
            return result | {"body": whole}
        table = {}
        for name, each in fields.items():
            encoding = media.encoding.get(name, Encoding())
            schema = self._in_form(each, encoding) if kind == FORM else self._schemas.convert(each)
            if schema is None:
                self._leave_out(name, name in required, "is too complex for a form")
            else:
                table[name] = self._argument(name, "body", schema, name in required)
        return result | {"body": table} if table or body.required else {"format": "none"}

    def _is_only_fields(self, parts: list[Part]) -> bool:
        """Whether a body can have each of its fields as an argument, and lose no rule by it."""
        others = [part["additionalProperties"] for part in parts if "additionalProperties" in part]
        closed = False in others if others else any(part.get("properties") for part in parts)
        rules = self._schemas.keywords(parts) - {"type", "required", "additionalProperties"}
        return closed and rules <= {"properties"}

    def _in_form(self, parts: list[Part], encoding: Encoding) -> Part | None:
        """Convert a form's field. An action nests with brackets, which is `deepObject`."""
        if encoding.style == "deepObject":
            return self._schemas.convert(parts)
        if "array" not in stated_types(parts):
            return self._scalar(parts)
        description = prose(parts[0].get("description"))
        if encoding.separator:
            return _joined(description, encoding.separator)
        # The provider expects the field once for each value, and an action sends it once.
        return self._scalar(self._schemas.items(parts), f"{description} (One value.)".strip())


def _sendable(body: Body) -> tuple[str, Media]:
    """Choose a media type: plain JSON, another kind of JSON, or else a form."""
    plain = {kind.partition(";")[0].strip().lower(): each for kind, each in body.content.items()}
    if JSON in plain:
        return JSON, plain[JSON]
    for kind, media in body.content.items():
        if _JSON_TYPE.fullmatch(kind):
            return kind, media
    for kind in (FORM, "application/*+json", "application/*", "*/*"):
        if kind in plain:
            return FORM if kind == FORM else JSON, plain[kind]
    raise InvalidInput(
        f"Its body is {prose(' or '.join(body.content), 200)}, and actions.toml sends only JSON "
        "and URL-encoded forms. Write this action in Python."
    )


def _is_nested(parts: list[Part]) -> bool:
    if {"array", "object", "file"} & {*stated_types(parts), *(str(p.get("type")) for p in parts)}:
        return True
    return any(part.keys() & {"properties", "items"} for part in parts)


def _joined(description: str, separator: str) -> Part:
    advice = f"(Separate the values with {separator}.)"
    return {"type": "string", "description": f"{description} {advice}".strip()}


def _filled(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}
