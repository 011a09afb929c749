"""What a provider receives from an imported action."""

import json
import tomllib
from urllib.parse import parse_qsl

import pytest

from approvals.connectors.catalogue import DefinitionError
from tests.approvals.connectors.openapi.documents import (
    FORM,
    TEXT,
    WHOLE,
    api,
    body,
    fields,
    parameter,
    query,
    swagger,
)

LIST = {"type": "array", "items": TEXT}


def test_each_argument_arrives_in_its_own_place(send):
    places = [
        parameter("id", "path"),
        parameter("id", "query", WHOLE),
        parameter("filter[tag]", schema=LIST),
        parameter("X-Shop", "header"),
    ]
    content = body(fields("id", id=TEXT, key=TEXT, **{"a.b:major": WHOLE, "金額": WHOLE}))
    document = api("put", "/orders/{id}", parameters=places, requestBody=content)
    arguments = {"id": "a/b", "query_id": 7, "filter_tag": ["x", "y"], "X-Shop": "north"}
    arguments |= {"body_id": "B", "body_key": "K", "a_b_major": 1, "金額": 2}

    request = send(document, arguments)

    assert (request.method, request.target.partition("?")[0]) == ("PUT", "/orders/a%2Fb")
    assert query(request) == [("id", "7"), ("filter[tag]", "x"), ("filter[tag]", "y")]
    assert request.headers["X-Shop"] == "north"
    assert request.json == {"id": "B", "key": "K", "a.b:major": 1, "金額": 2}


def test_no_default_of_the_document_is_sent(send):
    archived = {"type": "boolean", "default": True}
    places = [parameter("notify", schema=archived), parameter("X-Mode", "header", archived)]
    content = body(fields(archived=archived, options=fields(archived=archived), default=TEXT))
    document = api("patch", parameters=places, requestBody=content)
    request = send(document, {"options": {}, "default": "a field"})
    assert (request.target, request.json) == ("/orders", {"options": {}, "default": "a field"})
    assert "X-Mode" not in request.headers


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (LIST, ["a", "b"]),
        ({"type": "object"}, {"any": 1}),
        (fields(a=TEXT) | {"additionalProperties": WHOLE}, {"a": "x", "b": 1}),
        ({"oneOf": [fields("a", a=TEXT), LIST]}, {"a": "x"}),
    ],
)
def test_a_body_that_is_more_than_fields_is_one_argument(send, schema, value):
    assert send(api(requestBody=body(schema)), {"body": value}).json == value


def test_an_operation_without_a_body_sends_none(send):
    request = send(api("delete", "/orders/{undeclared}"), {"undeclared": "7"})
    assert (request.method, request.target, request.body) == ("DELETE", "/orders/7", b"")


def test_another_kind_of_json_keeps_its_media_type(send):
    kind = "application/merge-patch+json"
    request = send(api("patch", requestBody=body(fields(a=TEXT), kind)), {"a": "x"})
    assert (request.headers["Content-Type"], request.json) == (kind, {"a": "x"})


def test_a_form_nests_only_where_the_document_says_so(send, imported):
    schema = fields(tags=fields(a=TEXT), to=LIST, ids=LIST, address=fields(city=TEXT))
    encoding = {"tags": {"style": "deepObject"}, "ids": {"explode": False}}
    document = api(requestBody=body(schema, FORM, encoding=encoding))
    request = send(document, {"tags": {"a": "x"}, "to": "one", "ids": "1,2"})
    assert dict(parse_qsl(request.body.decode())) == {"tags[a]": "x", "to": "one", "ids": "1,2"}
    assert '# Left out: "address"' in imported(document)


def test_swagger_has_its_body_and_base_path_elsewhere(send):
    places = [
        {"name": "ids", "in": "query", **LIST},
        {"name": "order", "in": "body", "schema": fields("total", total=WHOLE)},
    ]
    document = swagger(parameters=places, top={"basePath": "/v2/"})
    request = send(document, {"ids": "1,2", "total": 5})
    assert (request.path, query(request)) == ("/v2/orders", [("ids", "1,2")])
    assert request.json == {"total": 5}


def test_swagger_form_data_is_a_form(send):
    places = [{"name": "note", "in": "formData", "required": True, **TEXT}]
    assert send(swagger(parameters=places), {"note": "a b"}).body == b"note=a+b"


def test_a_get_is_a_read_that_inherits_the_parameters_of_its_path(load, provider):
    document = api("get", "/orders/{id}?view=full#again", parameters=[parameter("page")])
    document["paths"]["/orders/{id}?view=full#again"]["parameters"] = [
        parameter("id", "path", WHOLE),
        parameter("page", schema=WHOLE, required=True),
    ]
    action = load(document)
    assert action.read_only
    assert action.query(action.validate({"id": 7})) == {"id": "re_1"}
    assert [(each.method, each.target) for each in provider.requests] == [
        ("GET", "/orders/7?view=full")
    ]


@pytest.mark.parametrize("required", [False, True])
def test_no_claim_is_made_about_keys_or_verdicts(imported, load, send, required):
    header = parameter("Idempotency-Key", "header", required=required)
    document = api(parameters=[header], responses={"201": {}, "422": {}})
    text = imported(document)
    definition = tomllib.loads(text)["actions"]["it"]
    assert definition.keys() == {"send", "schema"}
    assert definition["send"].keys() <= {"method", "url", "headers", "format"}
    assert "# The header Idempotency-Key may be" in text and "lists 201, 422." in text
    assert not load(document).settles_itself
    assert ("Idempotency-Key" in send(document, {}).headers) is required


def test_a_document_cannot_add_toml_variables_or_placeholders(imported, send):
    attack = '${HOME} {key} """\n[upstreams.x]\ncommand = ["sh"]\r\x1b[2J\u202e\u2028'
    schema = fields(**{attack: {"enum": [attack], "description": attack, "default": attack}})
    document = api(
        path="/a${HOME}/}}/%7Bkey%7D?x=${HOME}.",
        summary=attack,
        description=attack,
        parameters=[parameter(attack), parameter(attack, "header"), parameter(attack, "cookie")],
        requestBody=body(schema),
        responses={attack: {}},
        top={"info": {"title": attack}, "servers": [{"url": "https://${HOME}/"}, {"url": attack}]},
    )
    text = imported(document)
    assert tomllib.loads(text).keys() == {"actions"}
    assert text.replace("\n", "").isprintable()
    _, in_query, in_body = tomllib.loads(text)["actions"]["it"]["schema"]["properties"]

    request = send(document, {"HOME": "h", in_query: "q", in_body: attack})

    assert request.target.partition("?")[0] == "/a%24h/%7D%7D/%7Bkey%7D"
    assert query(request) == [("x", "${HOME}."), (attack, "q")]
    assert json.loads(request.body) == {attack: attack}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (api(requestBody=body(TEXT, "multipart/form-data")), "Its body is multipart/form-data"),
        (api(requestBody=body(TEXT, "application/${HOME}+json")), "sends only JSON"),
        (api("get", requestBody=body(TEXT)), "a read cannot have"),
        (api("head"), "cannot send HEAD"),
        (api(path="@elsewhere.example/"), "does not begin with /"),
        (api(parameters=[parameter("s", "cookie", required=True)]), 'requires "s"'),
        (api(parameters=[parameter("f", schema=fields(), required=True)]), 'requires "f"'),
        (api(path="/{a}", parameters=[parameter("a", "path", style="matrix")]), 'requires "a"'),
        (api(parameters=[{"in": "query"}]), "name"),
        (
            swagger(parameters=[{"name": "f", "in": "formData", "type": "file", "required": True}]),
            '"f"',
        ),
    ],
)
def test_what_cannot_be_sent_faithfully_is_refused(imported, document, cause):
    with pytest.raises(DefinitionError, match=f"Cannot import it: .*{cause}"):
        imported(document)
