"""Reading a document, and finding operations in it."""

import io
import json
import tomllib

import pytest
from django.core.management import CommandError, call_command

from approvals.connectors import openapi
from approvals.connectors.catalogue import DefinitionError
from approvals.connectors.openapi import sources
from effects.testing import loopback
from tests.approvals.connectors.openapi.documents import api

YAML = """\
openapi: 3.0.3
paths:
  /orders:
    post:
      operationId: it
      summary: Café
      responses: {201: {description: Made}}
      parameters:
        - &country {name: on, in: query, schema: {enum: [NO, 2024-01-31, 12:30, 010, 7, true]}}
        - {<<: *country, name: other}
"""
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
LOOP = {"components": {"a": {"$ref": "#/components/b"}, "b": {"$ref": "#/components/a"}}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_is_read_as_openapi_asks_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "shop.yml").write_text(YAML, encoding, newline="\r\n")
    action = tomllib.loads(openapi.definitions(str(path), ["it"]))["actions"]["it"]
    values = {"enum": ["NO", "2024-01-31", "12:30", "010", 7, True]}
    assert (action["title"], action["schema"]["properties"]) == (
        "Café",
        {"on": values, "other": values},
    )


def test_a_large_document_at_a_url_supplies_its_server_but_not_its_credentials(define, provider):
    document = api(top={"servers": [{"url": "../v1"}], "x-padding": "x" * 2_000_000})
    provider.replies.append(loopback.Reply.of(200, document))
    source = provider.url.replace("//", "//reader:hunter2@") + "/docs/api.json?token=hunter2"
    text = openapi.definitions(source, ["it"])
    assert tomllib.loads(text)["actions"]["it"]["send"]["url"] == f"{provider.url}/v1/orders"
    assert "hunter2" not in text and "is not encrypted" in text


def test_neither_a_redirect_nor_a_reference_is_fetched(define, imported, provider):
    provider.replies.append(loopback.Reply.of(302, {}, ("Location", f"{provider.url}/other")))
    with pytest.raises(DefinitionError, match="answered 302"):
        openapi.definitions(provider.url, ["it"])
    with pytest.raises(DefinitionError, match="is not followed"):
        imported(api(requestBody={"$ref": f"{provider.url}/body"}))
    assert len(provider.requests) == 1


def test_operations_whose_names_would_clash_are_all_kept(imported):
    paths = {"/a": {"post": {"operationId": "a.b"}, "put": {"operationId": "a/b"}, "get": {}}}
    text = imported(api(top={"paths": paths}), "a.b", "a/b", "GET /a", "a.b", "POST /a")
    tables = tomllib.loads(text)
    assert (list(tables["actions"]), list(tables["reads"])) == (["a_b", "a_b_2"], ["get_a"])


@pytest.mark.parametrize(
    ("wanted", "advice"),
    [
        ("createorder", "Did you mean createOrder"),
        ("post /orders", "Did you mean POST /orders"),
        ("zzz", "Give an operationId"),
        ("twice", 'Name one as "GET /orders" or "PUT /orders"'),
    ],
)
def test_an_unknown_operation_gets_advice(imported, wanted, advice):
    twice = {"operationId": "twice"}
    paths = {"/orders": {"post": {"operationId": "createOrder"}, "get": twice, "put": twice}}
    with pytest.raises(DefinitionError, match=advice):
        imported(api(top={"paths": paths}), wanted)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("", 'no "openapi" or "swagger" field'),
        ("<!doctype html>", "It is HTML"),
        ('{"openapi": "3.0.0",}', "not valid JSON.*line 1"),
        ("openapi: [", "not valid YAML.*line"),
        ("openapi: !!python/name:os.getcwd ''", "not valid YAML"),
        ({"swagger": "1.2"}, "Its version is 1.2"),
        pytest.param(ALIASES, "aliases make it too large", id="aliases"),
        ("a: &a [*a]", "names nothing that ends before it"),
        pytest.param("- " * 100_000, "nested too deeply", id="deep YAML"),
        pytest.param('{"a": ' + "[" * 100_000, "nested too deeply", id="deep JSON"),
        (api(requestBody={"$ref": "#/components/a"}, top=LOOP), "leads back to itself"),
        (api(path="/?\ud800"), "broken"),
    ],
)
def test_a_bad_document_is_refused_with_its_cause(imported, document, cause):
    with pytest.raises(DefinitionError, match=cause):
        imported(document)


def test_a_huge_document_is_refused(define, imported, provider, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 1000)
    document = api(description="x" * 1000)
    with pytest.raises(DefinitionError, match="longer than 1,000 bytes"):
        imported(document)
    provider.replies.append(loopback.Reply.of(200, document))
    with pytest.raises(DefinitionError, match="longer than 1,000 bytes"):
        openapi.definitions(provider.url, ["it"])


@pytest.mark.parametrize("url", ["http://", "http://127.0.0.1:port/api.json"])
def test_a_mistyped_url_is_refused(define, url):
    with pytest.raises(DefinitionError, match="could not be fetched"):
        openapi.definitions(url, ["it"])


def test_the_command_prints_what_check_accepts(db, define, tmp_path, capsys):
    document = api()
    document["paths"]["/orders"]["get"] = {"operationId": "orders"}
    (path := tmp_path / "shop.json").write_text(json.dumps(document))
    call_command("actions", "import", path, "--operation=it", "--operation=orders")
    define(capsys.readouterr().out, SHOP_URL="https://shop.example.com")
    call_command("actions", "check", "--json")
    rows = {row["name"]: row["lost_reply"] for row in json.loads(capsys.readouterr().out)}
    assert (rows["it"], rows["orders"]) == ("goes to an operator", "only reads")
    with pytest.raises(CommandError, match="No such file"):
        call_command("actions", "import", tmp_path / "missing.json", "--operation=it")


def test_the_command_prints_utf8_whatever_the_locale_is(tmp_path):
    (path := tmp_path / "shop.yaml").write_text(YAML, encoding="utf-8")
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    call_command("actions", "import", path, "--operation=it", stdout=pipe)
    assert tomllib.loads(pipe.buffer.getvalue().decode())["actions"]["it"]["title"] == "Café"
