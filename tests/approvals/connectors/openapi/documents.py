"""Small API documents, each with the one operation `it`."""

from urllib.parse import parse_qsl, urlsplit

TEXT = {"type": "string"}
WHOLE = {"type": "integer"}
FORM = "application/x-www-form-urlencoded"


def api(method="post", path="/orders", *, top=None, **operation):
    paths = {path: {method: {"operationId": "it", **operation}}}
    return {"openapi": "3.0.3", "paths": paths, **(top or {})}


def swagger(method="post", path="/orders", *, top=None, **operation):
    document = api(method, path, top={"swagger": "2.0", **(top or {})}, **operation)
    del document["openapi"]
    return document


def body(schema, kind="application/json", **media):
    return {"required": True, "content": {kind: {"schema": schema, **media}}}


def fields(*required, **properties):
    return {"type": "object", "required": list(required), "properties": properties}


def parameter(name, place="query", schema=TEXT, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def named(name):
    return {"$ref": f"#/components/schemas/{name}"}


def with_schemas(schema, version="3.0.3", **schemas):
    top = {"openapi": version, "components": {"schemas": schemas}}
    return api(requestBody=body(schema), top=top)


def query(request):
    return parse_qsl(urlsplit(request.target).query)
