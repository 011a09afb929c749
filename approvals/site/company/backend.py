"""The authentication backend. It adds discovery and claim checks to mozilla-django-oidc."""

from typing import Any

import requests
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import User
from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest
from mozilla_django_oidc.auth import OIDCAuthenticationBackend

from approvals.site.company import configuration, identities

# A provider that hangs must not block a web thread for long.
TIMEOUT_SECONDS = 10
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
    methods = metadata.get("token_endpoint_auth_methods_supported", ())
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
        "OIDC_TOKEN_USE_BASIC_AUTH": "client_secret_post" not in methods,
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

    def verify_token(self, token: str, **options: Any) -> dict[str, Any]:
        """Check the claims. The library checks only the signature, the nonce and any expiry."""
        claims: dict[str, Any] = super().verify_token(token, **options)
        provider = configuration.current()
        if claims.get("iss") != provider.issuer:
            raise SuspiciousOperation("The ID token is from another issuer.")
        ours = claims.get("aud") in (provider.client_id, [provider.client_id])
        if not ours or claims.get("azp", provider.client_id) != provider.client_id:
            raise SuspiciousOperation("The ID token is for another audience.")
        if not (claims.get("exp") and claims.get("sub")):
            raise SuspiciousOperation("The ID token has no expiry, or no subject.")
        return claims

    def get_or_create_user(self, access_token: str, id_token: str, claims: dict[str, Any]) -> User:
        provider = configuration.current()
        self.request.authenticated_at = claims.get("auth_time")
        if provider.groups_claim not in claims and self.OIDC_OP_USER_ENDPOINT:
            more = self.get_userinfo(access_token, id_token, claims)
            if more["sub"] != claims["sub"]:
                raise ValueError("The user information is about another subject.")
            claims = more | claims
        return identities.sync_person(provider, claims)
