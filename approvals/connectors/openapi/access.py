"""Decide where an operation's requests go, and how they sign in. Pure."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urljoin

from approvals.connectors.openapi.document import Document
from approvals.connectors.openapi.objects import Operation, SecurityScheme, Server
from approvals.connectors.openapi.words import identifier, in_a_path, prose, unused
from approvals.connectors.templates import HEADER_NAME
from effects.errors import InvalidInput

# The ways to sign in, the most preferred first. A key in a query is the likeliest to be logged.
WAYS = (
    *("client credentials", "bearer", "authorization", "basic"),
    *("header", "cookie", "query", "user's token"),
)

_URL = re.compile(r"(https?://(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?)(/[^{}?#]*|)")
_SCOPE = re.compile(r"[!#-\[\]-z|~]+")  # As OAuth2 allows, without braces.


@dataclass
class SignIn:
    headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    auth: str = ""


class Access:
    """Gathers the variables and `[auth]` tables of one import."""

    def __init__(self, document: Document, provider: str) -> None:
        """`provider` begins each variable's name, so it must not come from the document."""
        self.document, self.provider = document, provider
        self.auth: dict[str, dict[str, Any]] = {}
        #: What each variable is to hold.
        self.variables: dict[str, str] = {}
        self.notes: list[str] = []
        self._names: dict[tuple[str, str], str] = {}

    def base_url(self, operation: Operation) -> str:
        first, *others = [_filled(server) for server in operation.servers or [Server()]]
        if others:
            self.notes.append(f"The document also lists {prose(', '.join(others))}.")
        if url := self._absolute(first, self.document.address):
            return url.rstrip("/")
        if re.fullmatch(r"/(?!/)[^{}?#]*", first):
            origin = self._variable("URL", "", "the server's scheme and host")
            return origin + in_a_path(first.rstrip("/"))
        return self._variable("URL", first, f'the API\'s URL, which is given as "{prose(first)}"')

    def sign_in(self, operation: Operation) -> SignIn:
        """Use the most preferred of the operation's alternatives."""
        ranked = []
        for scopes in filter(None, operation.security):
            ways = [_way(self.document.security_scheme(name)) for name in scopes]
            # The other ways each take the one Authorization header.
            if all(ways) and sum(way not in ("header", "cookie", "query") for way in ways) <= 1:
                ranked.append((max(map(WAYS.index, ways)), scopes))
        result = SignIn()
        if ranked:
            for name, needed in min(ranked, key=lambda pair: pair[0])[1].items():
                self._add(result, name, needed or [], operation)
        elif any(p.place == "header" and _is_authorization(p.name) for p in operation.parameters):
            meaning = "the whole Authorization header"
            result.headers["Authorization"] = self._variable("AUTHORIZATION", "", meaning)
        return result

    def _add(self, result: SignIn, name: str, scopes: list[str], operation: Operation) -> None:
        scheme = self.document.security_scheme(name)

        def variable(suffix: str, meaning: str) -> str:
            said = prose(scheme.description, 200)
            return self._variable(
                suffix, name, meaning + (f'. The document says: "{said}"' if said else "")
            )

        match _way(scheme):
            case "client credentials":
                table = {
                    "token_url": self._token_url(name, scheme, operation),
                    "client_id": self._variable("CLIENT_ID", name, "the OAuth2 client's ID"),
                    "client_secret": variable("CLIENT_SECRET", "the OAuth2 client's secret"),
                }
                result.auth = self._auth_name(table | _scope(scopes))
            case "bearer":
                result.headers["Authorization"] = f"Bearer {variable('TOKEN', 'a bearer token')}"
            case "user's token":
                token = variable("TOKEN", "a user's access token, which Counterfoil cannot renew")
                result.headers["Authorization"] = f"Bearer {token}"
            case "basic":
                pair = variable("BASIC", "USER:PASSWORD in Base64")
                result.headers["Authorization"] = f"Basic {pair}"
            case "authorization" | "header":
                key = variable("API_KEY", f"the whole {scheme.name} header")
                result.headers[scheme.name] = key
            case "cookie":
                cookie = f"{scheme.name}={variable('API_KEY', f'the cookie {scheme.name}')}"
                earlier = result.headers.get("Cookie")
                result.headers["Cookie"] = f"{earlier}; {cookie}" if earlier else cookie
            case "query":
                key = variable("API_KEY", f"the query's {quote(scheme.name)}")
                result.query[scheme.name] = key

    def _token_url(self, name: str, scheme: SecurityScheme, operation: Operation) -> str:
        given = scheme.flows.client_credentials.token_url
        server = _filled((operation.servers or [Server()])[0])
        base = self._absolute(server, self.document.address)
        meaning = f'the URL that issues tokens, which is given as "{prose(given)}"'
        return self._absolute(given, base) or self._variable("TOKEN_URL", name, meaning)

    def _auth_name(self, table: dict[str, Any]) -> str:
        known = (name for name, each in self.auth.items() if each == table)
        name = next(known, identifier(self.provider.lower(), self.auth))
        self.auth[name] = table
        return name

    def _absolute(self, url: str, base: str) -> str:
        """Return a URL that needs no editing, or else nothing."""
        try:
            found = _URL.fullmatch(urljoin(base, url))
        except ValueError:
            return ""
        if found and found[1].startswith("http:"):
            self.notes.append(f"{found[1]} is not encrypted.")
        return found[1] + in_a_path(found[2]) if found else ""

    def _variable(self, suffix: str, subject: str, meaning: str) -> str:
        fresh = unused(f"{self.provider}_{suffix}", self.variables)
        name = self._names.setdefault((suffix, subject), fresh)
        self.variables[name] = meaning
        return f"${{{name}}}"


def _way(scheme: SecurityScheme) -> str:
    """Name one of `WAYS`, or nothing for a scheme that an action cannot use."""
    if scheme.type == "http" and scheme.scheme.lower() in ("basic", "bearer"):
        return scheme.scheme.lower()
    if scheme.type == "apiKey" and scheme.place == "query" and scheme.name:
        return "query"
    if scheme.type == "apiKey" and scheme.place in ("header", "cookie"):
        if scheme.place == "header" and _is_authorization(scheme.name):
            return "authorization"
        return scheme.place if HEADER_NAME.fullmatch(scheme.name) else ""
    if scheme.type == "oauth2" and scheme.flows.client_credentials.token_url:
        return "client credentials"
    return "user's token" if scheme.type in ("oauth2", "openIdConnect") else ""


def _is_authorization(header: str) -> bool:
    return header.lower() == "authorization"


def _filled(server: Server) -> str:
    def default(found: re.Match[str]) -> str:
        variable = server.variables.get(found[1])
        return found[0] if variable is None or variable.default is None else variable.default[:200]

    return re.sub(r"\{([^{}]*)\}", default, server.url[:2000].strip())


def _scope(scopes: list[str]) -> dict[str, str]:
    for scope in scopes:
        if not _SCOPE.fullmatch(scope):
            raise InvalidInput(f'"{prose(scope, 80)}" is not an OAuth2 scope.')
    return {"scope": " ".join(sorted(set(scopes)))} if scopes else {}
