"""Where an imported action sends, and how it signs in."""

import tomllib
from urllib.parse import parse_qsl

import pytest

from approvals.connectors.catalogue import DefinitionError
from effects.testing import loopback
from tests.approvals.connectors.openapi.documents import api, parameter, query, swagger

BEARER = {"type": "http", "scheme": "Bearer"}
SECRET = "a-long-secret"


def api_key(name, place):
    return {"type": "apiKey", "name": name, "in": place}


def client_credentials(url):
    return {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": url}}}


def secured(*security, parameters=(), **schemes):
    top = {"components": {"securitySchemes": schemes}, "security": security}
    return api(top=top, parameters=parameters)


@pytest.mark.parametrize(
    ("scheme", "variable", "header", "value"),
    [
        (BEARER, "SHOP_TOKEN", "Authorization", f"Bearer {SECRET}"),
        ({"type": "http", "scheme": "basic"}, "SHOP_BASIC", "Authorization", f"Basic {SECRET}"),
        ({"type": "openIdConnect"}, "SHOP_TOKEN", "Authorization", f"Bearer {SECRET}"),
        (api_key("X-Key", "header"), "SHOP_API_KEY", "X-Key", SECRET),
        (api_key("sid", "cookie"), "SHOP_API_KEY", "Cookie", f"sid={SECRET}"),
    ],
)
def test_a_credential_arrives_in_its_header(send, scheme, variable, header, value):
    request = send(secured({"HOME": []}, HOME=scheme), {}, **{variable: SECRET})
    assert request.headers[header] == value


def test_two_keys_are_both_sent_and_neither_is_an_argument(send, load):
    schemes = {"a": api_key("key", "query"), "b": api_key("X-App", "header")}
    repeated = [parameter("key", required=True), parameter("x-app", "header", required=True)]
    document = secured({"a": [], "b": []}, parameters=repeated, **schemes)
    request = send(document, {}, SHOP_API_KEY=SECRET, SHOP_API_KEY_2="another")
    assert (query(request), request.headers["X-App"]) == ([("key", SECRET)], "another")
    assert not load(document).schema().get("properties")


def test_a_header_is_preferred_to_a_query_and_to_no_sign_in(send):
    document = secured({}, {"a": []}, {"b": []}, a=api_key("key", "query"), b=BEARER)
    request = send(document, {}, SHOP_TOKEN=SECRET)
    assert (request.target, request.headers["Authorization"]) == ("/orders", f"Bearer {SECRET}")


@pytest.mark.parametrize("version", [2, 3])
def test_client_credentials_fetch_a_token(send, provider, version):
    url, security = f"{provider.url}/token", {"o": ["write", "read"]}
    document = secured(security, o=client_credentials(url))
    if version == 2:
        scheme = {"type": "oauth2", "flow": "application", "tokenUrl": url}
        document = swagger(security=[security], top={"securityDefinitions": {"o": scheme}})
    provider.replies.append(
        loopback.Reply.of(200, {"access_token": SECRET, "token_type": "Bearer"})
    )

    request = send(document, {}, SHOP_CLIENT_ID="counterfoil", SHOP_CLIENT_SECRET="a-client-secret")

    assert dict(parse_qsl(provider.requests[0].body.decode()))["scope"] == "read write"
    assert request.headers["Authorization"] == f"Bearer {SECRET}"


def test_a_sign_in_cannot_name_a_variable(imported):
    text = imported(secured({"o": []}, o=client_credentials("https://a.example/${HOME}")))
    assert tomllib.loads(text)["auth"]["shop"]["token_url"] == "${SHOP_TOKEN_URL}"
    with pytest.raises(DefinitionError, match="is not an OAuth2 scope"):
        imported(secured({"o": ["${HOME}"]}, o=client_credentials("https://a.example/")))


@pytest.mark.parametrize(
    "document",
    [
        api(),
        secured({"a": []}, a={"type": "mutualTLS"}),
        secured({"undefined": []}),
        secured({"a": [], "b": []}, a=BEARER, b=api_key("authorization", "header")),
    ],
)
def test_without_a_usable_sign_in_the_owner_is_asked(imported, document):
    assert "# Decide: how to sign in" in imported(document)


def served(url, **variables):
    defaults = {name: {"default": value} for name, value in variables.items()}
    return api(top={"servers": [{"url": url, "variables": defaults}]})


@pytest.mark.parametrize(
    ("document", "url"),
    [
        (served("https://a.example/v1/"), "https://a.example/v1/orders"),
        (served("https://{r}.example:{p}", r="eu", p=8443), "https://eu.example:8443/orders"),
        (served("https://{tenant}.example"), "${SHOP_URL}/orders"),
        (served("https://a.example/{v}", v="${HOME}"), "${SHOP_URL}/orders"),
        (served("https://a.example@b.example"), "${SHOP_URL}/orders"),
        (served("/v1"), "${SHOP_URL}/v1/orders"),
        (swagger(top={"host": "a.example", "basePath": "/v1"}), "https://a.example/v1/orders"),
    ],
)
def test_the_server_is_written_out_or_else_left_to_a_variable(imported, document, url):
    assert tomllib.loads(imported(document))["actions"]["it"]["send"]["url"] == url
