"""Reads the configuration of company sign-in from the environment, for the settings module."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from approvals.conf import environment
from effects import canonical
from effects.errors import InvalidInput, UsageError

if TYPE_CHECKING:
    from effects.web.roles import Role

PREFIX = "COUNTERFOIL_OIDC_"
MAX_IDENTIFIER_CHARACTERS = 255


@dataclass(frozen=True)
class Grant:
    roles: frozenset["Role"]
    groups: frozenset[str]


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    scopes: str
    groups_claim: str
    grants: Mapping[str, Grant]  # By the provider's name for a group.


def read() -> Provider | None:
    if not any(environment.text(name) for name in os.environ if name.startswith(PREFIX)):
        return None
    issuer, client_id, secret, groups = map(
        _required, ("ISSUER", "CLIENT_ID", "CLIENT_SECRET", "GROUPS")
    )
    if not is_secure_url(issuer) or len(issuer) > MAX_IDENTIFIER_CHARACTERS:
        raise ImproperlyConfigured(f"{PREFIX}ISSUER must be an https address.")
    if not find_spec("mozilla_django_oidc"):
        raise ImproperlyConfigured(f"{PREFIX}ISSUER needs Counterfoil's `oidc` extra.")
    wanted = environment.text(f"{PREFIX}SCOPES", "profile email").split()
    scopes = " ".join(dict.fromkeys(["openid", *wanted]))
    claim = environment.text(f"{PREFIX}GROUPS_CLAIM", "groups")
    return Provider(issuer, client_id, secret, scopes, claim, _grants(groups))


def current() -> Provider:
    provider: Provider | None = getattr(settings, "COUNTERFOIL_OIDC", None)
    if provider is None:
        raise UsageError(f"Company sign-in is not set up: {PREFIX}ISSUER is not set.")
    return provider


def is_secure_url(address: str) -> bool:
    """Tell whether a secret can safely be sent there: over https, or to this machine."""
    try:
        url = urlsplit(address)
    except ValueError:
        return False
    local = url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")
    return (local or url.scheme == "https") and bool(url.hostname) and url.username is None


def _required(name: str) -> str:
    if value := environment.text(PREFIX + name):
        return value
    raise ImproperlyConfigured(f"Company sign-in also needs {PREFIX}{name}.")


def _grants(text: str) -> dict[str, Grant]:
    try:
        table = canonical.parse(os.fsencode(text))
        if not (isinstance(table, dict) and table):
            raise InvalidInput("It names no group.")
        return {name: _grant(name, value) for name, value in table.items()}
    except InvalidInput as error:
        example = '{"Finance": {"roles": ["approver"], "groups": ["finance"]}}'
        raise ImproperlyConfigured(f"{PREFIX}GROUPS must look like {example}. {error}") from None


def _grant(name: str, value: Any) -> Grant:
    from effects.web.roles import Role  # Imports much of Django that most commands never need.

    if not isinstance(value, dict) or value.keys() - {"roles", "groups"}:
        raise InvalidInput(f"{name!r} may have only roles and groups.")
    roles, groups = value.get("roles", []), value.get("groups", [])
    for names in (roles, groups):
        if not (isinstance(names, list) and all(isinstance(each, str) for each in names)):
            raise InvalidInput(f"The roles and groups of {name!r} must be lists of names.")
    if unknown := [role for role in roles if role not in tuple(Role)]:
        raise InvalidInput(f"{unknown[0]!r} is not one of the roles {', '.join(Role)}.")
    if bad := [each for each in groups if not each.strip() or set(each) & set(":,")]:
        raise InvalidInput(f"The group {bad[0]!r} is empty, or has a colon or a comma.")
    return Grant(frozenset(map(Role, roles)), frozenset(each.strip() for each in groups))
