"""The objects of the OpenAPI specification that an import reads. Other fields are ignored."""

from typing import Any

import pydantic
from pydantic.alias_generators import to_camel

_SEPARATORS = {
    "csv": "commas",
    "ssv": "spaces",
    "tsv": "tabs",
    "pipes": "|",
    "simple": "commas",
    "spaceDelimited": "spaces",
    "pipeDelimited": "|",
}


class Object(pydantic.BaseModel):
    """Base for an object that may be given as a `$ref`. The document is the validation context."""

    model_config = pydantic.ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _resolve(cls, node: Any, info: pydantic.ValidationInfo) -> Any:
        node = info.context.resolve(node) if info.context else node
        if isinstance(node, dict):
            return cls.prepared({key: value for key, value in node.items() if value is not None})
        return {} if node is None else node

    @classmethod
    def prepared(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return fields


class Encoding(Object):
    """How a list or an object is written in a URL, a header or a form."""

    style: str = "form"
    explode: bool | None = None

    @property
    def separator(self) -> str | None:
        """Name what stands between a list's values, if they are joined into one text."""
        if self.style == "form":
            return "commas" if self.explode is False else None
        return None if self.explode and self.style != "simple" else _SEPARATORS.get(self.style)


class Parameter(Encoding):
    name: str
    place: str = pydantic.Field(alias="in")
    description: str = ""
    required: bool = False
    value: Any = pydantic.Field(alias="schema")
    content: dict[str, Any] = {}

    @classmethod
    def prepared(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if "schema" in fields or "content" in fields:
            style = "simple" if fields.get("in") in ("path", "header") else "form"
            return {"style": style, "schema": {}, **fields}
        # In Swagger 2, a parameter is its own schema.
        return {"style": fields.get("collectionFormat", "csv"), "schema": fields, **fields}


class Media(Object):
    value: Any = pydantic.Field({}, alias="schema")
    encoding: dict[str, Encoding] = {}


class Body(Object):
    required: bool = False
    content: dict[str, Media] = {}


class ServerVariable(Object):
    default: str | None = None


class Server(Object):
    url: str = "/"
    variables: dict[str, ServerVariable] = {}


class Flow(Object):
    token_url: str = ""


class Flows(Object):
    client_credentials: Flow = Flow()


class SecurityScheme(Object):
    type: str = ""
    description: str = ""
    scheme: str = ""
    name: str = ""
    place: str = pydantic.Field("", alias="in")
    flows: Flows = Flows()

    @classmethod
    def prepared(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Rewrite what Swagger 2 calls `basic` and `application`."""
        if fields.get("type") == "basic":
            return {**fields, "type": "http", "scheme": "basic"}
        if fields.get("flow") == "application":
            return {**fields, "flows": {"clientCredentials": fields}}
        return fields


class Operation(Object):
    """An operation, with what it inherits from its path and from the document."""

    method: str
    path: str
    operation_id: str = ""
    summary: str = ""
    description: str = ""
    deprecated: bool = False
    parameters: list[Parameter] = []
    request_body: Body | None = None
    responses: dict[str, Any] = {}
    servers: list[Server] = []
    security: list[dict[str, list[str] | None]] = []
    # Swagger 2 has these in place of `servers` and a body's `content`.
    host: str = ""
    base_path: str = ""
    schemes: list[str] = []
    consumes: list[str] = []
