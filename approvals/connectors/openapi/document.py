"""Find the operations of a document, and follow its references. Pure."""

import difflib
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import unquote

import pydantic

from approvals import pointers
from approvals.connectors.openapi.objects import (
    Body,
    Encoding,
    Media,
    Object,
    Operation,
    SecurityScheme,
    Server,
)
from effects import validation
from effects.errors import InvalidInput

FORM = "application/x-www-form-urlencoded"
METHODS = ("get", "put", "post", "delete", "patch", "head", "options", "trace")
# No real document has a longer chain of references, so a longer one is taken for a loop.
MAX_REFERENCES = 50

Kind = TypeVar("Kind", bound=Object)


class Document:
    def __init__(self, root: Any, address: str) -> None:
        """`address` is the URL that the document came from, or empty for a file."""
        if not isinstance(root, dict) or not root.keys() & {"openapi", "swagger"}:
            raise InvalidInput('It has no "openapi" or "swagger" field, so it is neither.')
        version = str(root.get("openapi", root.get("swagger")))
        if not re.match(r"2(\.0)?$|3\.[01](\.|$)", version):
            raise InvalidInput(f"Its version is {version[:20]}. Only 2.0, 3.0 and 3.1 are read.")
        self.root, self.address = root, address
        self.is_swagger = version.startswith("2")
        self.ignores_rules_beside_references = not version.startswith("3.1")

    def at(self, pointer: str) -> Any:
        found = pointers.at(self.root, pointer)
        return None if found is pointers.ABSENT else found

    def target(self, reference: object) -> Any:
        if not isinstance(reference, str) or not reference.startswith("#/"):
            raise InvalidInput(
                f"The $ref {reference!s:.200} is not a pointer into this document, and is not "
                "followed. Bundle the document into one file."
            )
        if (found := self.at(unquote(reference[1:]))) is None:
            raise InvalidInput(f"The $ref {reference:.200} points to nothing.")
        return found

    def resolve(self, node: Any) -> Any:
        """Follow a `$ref`. Fields beside it replace those of its target."""
        for _ in range(MAX_REFERENCES):
            if not isinstance(node, dict) or "$ref" not in node:
                return node
            beside = {key: value for key, value in node.items() if key != "$ref"}
            node = self.target(node["$ref"])
            node = node | beside if beside and isinstance(node, dict) else node
        raise InvalidInput("A $ref leads back to itself.")

    def security_scheme(self, name: str) -> SecurityScheme:
        schemes = self.at("/components/securitySchemes") or self.at("/securityDefinitions")
        return self._read(SecurityScheme, schemes.get(name) if isinstance(schemes, dict) else None)

    def operation(self, wanted: str) -> Operation:
        """Find an operation by its ID, or by its method and path."""
        known: dict[str, list[tuple[str, str, dict[str, Any]]]] = {}
        for method, path, item in self._operations():
            for name in {f"{method.upper()} {path}", str(item[method].get("operationId", ""))}:
                known.setdefault(name, []).append((method, path, item))
        known.pop("", None)
        if wanted not in known:
            raise InvalidInput(f"The document has no such operation. {_hint(wanted, list(known))}")
        if len(known[wanted]) > 1:
            routes = " or ".join(f'"{m.upper()} {path:.200}"' for m, path, _ in known[wanted][:5])
            raise InvalidInput(f"Several operations have this ID. Name one as {routes}.")
        return self._complete(*known[wanted][0])

    def _operations(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        paths = self.root.get("paths")
        for path, item in paths.items() if isinstance(paths, dict) else ():
            with suppress(InvalidInput):  # A path in another file must not stop the others.
                item = self.resolve(item)
            for method in METHODS:
                if isinstance(item, dict) and isinstance(item.get(method), dict):
                    yield method, path, item

    def _complete(self, method: str, path: str, item: dict[str, Any]) -> Operation:
        route = {"method": method.upper(), "path": path}
        keys = ("servers", "security", "host", "basePath", "schemes", "consumes")
        inherited = {key: self.root.get(key) for key in keys}
        operation = self._read(Operation, inherited | item[method] | route)
        shared = self._read(Operation, {key: item.get(key) for key in ("parameters",)} | route)
        servers = item[method].get("servers") or item.get("servers") or self.root.get("servers")
        operation.servers = self._read(Operation, {"servers": servers} | route).servers
        by_name = {
            (each.place, each.name.lower() if each.place == "header" else each.name): each
            for each in [*shared.parameters, *operation.parameters]
        }
        operation.parameters = list(by_name.values())
        if self.is_swagger:
            operation.servers = [self._swagger_server(operation)]
        _move_body_out_of_parameters(operation)
        return operation

    def _swagger_server(self, operation: Operation) -> Server:
        path = "/" + operation.base_path.lstrip("/")
        if not operation.host:
            return Server(url=path)
        schemes = operation.schemes or [self.address.partition(":")[0]]
        scheme = "http" if "http" in schemes and "https" not in schemes else "https"
        return Server(url=f"{scheme}://{operation.host.rstrip('/')}{path}")

    def _read(self, kind: type[Kind], node: Any) -> Kind:
        try:
            return kind.model_validate(node, context=self)
        except pydantic.ValidationError as error:
            fault = validation.first_fault(error, model_type="must be an object")
        raise InvalidInput(f"{fault}".rstrip(".") + ".")


def _move_body_out_of_parameters(operation: Operation) -> None:
    """Rewrite Swagger 2's `body` and `formData` parameters as a request body."""
    fields = [each for each in operation.parameters if each.place == "formData"]
    for whole in (each for each in operation.parameters if each.place == "body"):
        media = Media.model_construct(value=whole.value)
        content = dict.fromkeys(operation.consumes or ["application/json"], media)
        operation.request_body = Body.model_construct(required=whole.required, content=content)
    if fields:
        required = [each.name for each in fields if each.required]
        schema = {"properties": {each.name: each.value for each in fields}, "required": required}
        encoding: dict[str, Encoding] = {each.name: each for each in fields}
        forms = [kind for kind in operation.consumes if "form" in kind] or [FORM]
        content = dict.fromkeys(forms, Media.model_construct(value=schema, encoding=encoding))
        operation.request_body = Body.model_construct(required=bool(required), content=content)
    operation.parameters = [p for p in operation.parameters if p.place not in ("body", "formData")]


def _hint(wanted: str, known: list[str]) -> str:
    by_folded = {name[:200].casefold(): name[:200] for name in known}
    near = difflib.get_close_matches(wanted.casefold(), by_folded, n=3)
    near = near or [name for name in by_folded if wanted.casefold() in name][:3]
    if near:
        return f"Did you mean {' or '.join(by_folded[name] for name in near)}?"
    return 'Give an operationId, or a method and a path such as "POST /pets".'
