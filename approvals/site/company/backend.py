"""The authentication backend. It adds discovery and claim checks to mozilla-django-oidc."""

from typing import Any
from urllib.parse import quote

import jwt
import requests
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import User
from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest
from mozilla_django_oidc.auth import OIDCAuthenticationBackend

from approvals.site.company import configuration, identities
from effects.errors import Refused

# A provider that hangs must not block a web thread for long.
TIMEOUT_SECONDS = 10
# How far the provider's clock may be from ours.
LEEWAY_SECONDS = 60
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")


def discover() -> dict[str, Any]:
    """Fetch the provider's metadata. Done at each sign-in, so the site starts while it is down."""
    issuer = configuration.current().issuer
    response = requests.get(
        f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        timeout=TIMEOUT_SECONDS,
        allow_redirects=False,
    )
    response.raise_for_status()
    metadata = dict(response.json())
    if metadata["issuer"] != issuer:
        raise SuspiciousOperation(f"The provider calls itself {metadata['issuer']}, not {issuer}.")
    urls = [*(metadata[name] for name in _ENDPOINTS), metadata.get("userinfo_endpoint", issuer)]
    if not all(map(configuration.is_secure_url, urls)):
        raise SuspiciousOperation("The provider names an endpoint that is not https.")
    return metadata


def library_setting(name: str, *default: Any, metadata: dict[str, Any]) -> Any:
    """Return a setting of mozilla-django-oidc, from our configuration or the metadata."""
    provider = configuration.current()
    values = {
        "OIDC_AUTHENTICATION_CALLBACK_URL": "company_callback",
        "OIDC_OP_AUTHORIZATION_ENDPOINT": metadata.get("authorization_endpoint"),
        "OIDC_OP_JWKS_ENDPOINT": metadata.get("jwks_uri"),
        "OIDC_OP_TOKEN_ENDPOINT": metadata.get("token_endpoint"),
        "OIDC_OP_USER_ENDPOINT": metadata.get("userinfo_endpoint"),
        "OIDC_RP_CLIENT_ID": provider.client_id,
        "OIDC_RP_CLIENT_SECRET": provider.client_secret,
        "OIDC_RP_SCOPES": provider.scopes,
        "OIDC_RP_SIGN_ALGO": "RS256",
        "OIDC_TIMEOUT": TIMEOUT_SECONDS,
        "OIDC_USE_PKCE": True,
    }
    return values[name] if name in values else default[0]


class Backend(ModelBackend):
    """Django makes one for every request, so the provider is asked only in `authenticate`."""

    def authenticate(  # type: ignore[override]
        self, request: HttpRequest, *, nonce: str, code_verifier: str
    ) -> User | None:
        person: User | None = _CodeExchange(discover()).authenticate(
            request, nonce=nonce, code_verifier=code_verifier
        )
        return person


class _CodeExchange(OIDCAuthenticationBackend):  # type: ignore[misc]
    def __init__(self, metadata: dict[str, Any]) -> None:
        self.metadata = metadata
        super().__init__()

    def get_settings(self, name: str, *default: Any) -> Any:
        return library_setting(name, *default, metadata=self.metadata)

    def get_token(self, payload: dict[str, str]) -> Any:
        """Exchange the code, presenting the client's secret in each way until one is accepted.

        The metadata lists the ways that the provider knows, but it may hold a client to just one.
        """
        client = {name: payload.pop(name) for name in ("client_id", "client_secret")}
        plain = tuple(client.values())
        # RFC 6749 has both percent-encoded in the header, but not every provider decodes them.
        encoded = tuple(quote(each, safe="") for each in plain)
        ways: list[dict[str, Any]] = [
            {"data": payload, "auth": pair} for pair in dict.fromkeys([encoded, plain])
        ]
        listed = self.metadata.get("token_endpoint_auth_methods_supported", ())
        ways.insert(0 if "client_secret_post" in listed else len(ways), {"data": payload | client})
        for way in ways:
            response = requests.post(self.OIDC_OP_TOKEN_ENDPOINT, timeout=TIMEOUT_SECONDS, **way)
            if not _refuses_client(response):
                self.raise_token_response_error(response)
                return response.json()
        raise Refused(
            "invalid_client",
            "Your company's provider does not accept this site's client ID and secret. "
            "Tell an admin.",
        )

    def get_payload_data(self, token: str, key: jwt.PyJWK) -> dict[str, Any]:
        """Check the signature and the claims. The library finds the key, and checks the nonce."""
        provider = configuration.current()
        try:
            claims: dict[str, Any] = jwt.decode(
                token,
                key,
                algorithms=[self.OIDC_RP_SIGN_ALGO],
                audience=provider.client_id,
                issuer=[provider.issuer],
                leeway=LEEWAY_SECONDS,
                options={"require": ["exp", "sub"]},
            )
        except (jwt.ExpiredSignatureError, jwt.ImmatureSignatureError):
            raise Refused(
                "clocks_differ",
                "The provider's answer has expired, or is dated in the future. If that happens "
                "again, ask an admin to compare this server's clock with the provider's.",
            ) from None
        # Among several audiences, `azp` names the one that the token was issued to.
        alone = claims["aud"] in (provider.client_id, [provider.client_id])
        if claims.get("azp", provider.client_id if alone else None) != provider.client_id:
            raise SuspiciousOperation("The ID token was issued to another client.")
        return claims

    def get_or_create_user(self, access_token: str, id_token: str, claims: dict[str, Any]) -> User:
        provider = configuration.current()
        self.request.authenticated_at = claims.get("auth_time")
        if identities.claim(claims, provider.groups_claim) is None and self.OIDC_OP_USER_ENDPOINT:
            more = self.get_userinfo(access_token, id_token, claims)
            if more["sub"] != claims["sub"]:
                raise ValueError("The user information is about another subject.")
            claims = more | claims
        return identities.sync_person(provider, claims)


def _refuses_client(response: requests.Response) -> bool:
    return response.status_code == 401 or (
        response.status_code == 400 and "invalid_client" in response.text
    )
