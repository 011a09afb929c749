"""System checks of the settings that `approvals` needs. `effects` has its own."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning
from django.urls import NoReverseMatch, reverse
from django.utils.module_loading import import_string

from approvals import actions, conf, hints
from approvals.connectors import catalogue
from effects.databases import is_routed_elsewhere
from effects.errors import InvalidInput

MIDDLEWARE = (
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
)
ROUTES = {
    "approvals:inbox": 'path("counterfoil/", include("approvals.urls"))',
    "effects:desk": 'path("counterfoil/desk/", include("effects.urls"))',
}


def project(**kwargs: Any) -> list[CheckMessage]:
    return [*_url_and_installation_id(), *_database()]


def pages(**kwargs: Any) -> list[CheckMessage]:
    return [*_routes(), *_middleware()]


def connectors(**kwargs: Any) -> list[CheckMessage]:
    """Warn, but never fail: `migrate` runs the checks too, and needs no provider's secret."""
    found = {"approvals.W001": catalogue.loaded.errors, "approvals.W002": catalogue.loaded.warnings}
    return [
        Warning(problem, obj=catalogue.FILE, id=code)
        for code, problems in found.items()
        for problem in problems
    ]


def hints_of_actions(**kwargs: Any) -> list[CheckMessage]:
    found: list[CheckMessage] = []
    for action in actions.current().values():
        for key in hints.declared_by(action):
            try:
                actions.check_hint(action, key, key)
            except InvalidInput as error:
                advice = f"If {key} is not meant as a hint, rename it or silence this check."
                found.append(Warning(str(error), advice, action.name, id="approvals.W003"))
    return found


def _url_and_installation_id() -> Iterator[CheckMessage]:
    if not _is_origin(getattr(conf.settings, "URL", None)):
        yield Error(
            "Links for approvers need the site's public address.",
            hint='Set COUNTERFOIL_URL, with no path or last slash: "https://shop.example.com".',
            id="approvals.E001",
        )
    installation = getattr(conf.settings, "INSTALLATION_ID", None)
    if not (isinstance(installation, str) and installation.strip()):
        yield Error(
            "Provider keys need a name for this installation.",
            hint="Set COUNTERFOIL_INSTALLATION_ID to text that no other installation has, "
            "staging included, and never change it.",
            id="approvals.E002",
        )


def _database() -> Iterator[CheckMessage]:
    if is_routed_elsewhere("approvals"):
        yield Error(
            "Plans and approvals must be in the ledger's database, to share its commits.",
            hint='Have DATABASE_ROUTERS answer "default" for the app "approvals".',
            id="approvals.E003",
        )


def _routes() -> Iterator[CheckMessage]:
    for name, pattern in ROUTES.items():
        try:
            reverse(name)
        except (AttributeError, NoReverseMatch):  # AttributeError: there is no ROOT_URLCONF.
            hint = f"Add to urlpatterns: {pattern}."
            yield Error("Some of the pages have no address.", hint=hint, id="approvals.E004")


def _middleware() -> Iterator[CheckMessage]:
    installed = [each for each in map(import_string, settings.MIDDLEWARE) if isinstance(each, type)]
    if missing := [
        name
        for name in MIDDLEWARE
        if not any(issubclass(each, import_string(name)) for each in installed)
    ]:
        yield Error(
            "The pages on which people approve need other middleware.",
            hint=f"Add to MIDDLEWARE: {', '.join(missing)}.",
            id="approvals.E005",
        )


def _is_origin(value: object) -> bool:
    try:
        url = urlsplit(value if isinstance(value, str) else "")
    except ValueError:
        return False
    plain = value == f"{url.scheme}://{url.netloc}" and url.username is None
    return plain and url.scheme in ("http", "https") and bool(url.hostname)
