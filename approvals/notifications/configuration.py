"""Which channels are switched on, and whether their settings can work."""

import re
from typing import Any
from urllib.parse import urlsplit

from django.core.checks import CheckMessage, Error

from approvals import conf
from approvals.models import Channel

SWITCHES = {
    Channel.MAIL: "COUNTERFOIL_SENDS_MAIL",
    Channel.SLACK: "COUNTERFOIL_SLACK_URL",
    Channel.WEBHOOK: "COUNTERFOIL_WEBHOOK_URL",
}
# Base64 of 24 to 64 bytes, as Standard Webhooks asks.
_SECRET = re.compile(r"whsec_(?:[A-Za-z0-9+/]{4}){8,21}(?:[A-Za-z0-9+/]{2,3}={0,2})?")


def channels() -> list[Channel]:
    mail = [Channel.MAIL] if conf.settings.SENDS_MAIL else []
    return mail + [each for each in (Channel.SLACK, Channel.WEBHOOK) if url(each)]


def url(channel: Channel) -> str:
    settings = conf.settings
    return str((settings.SLACK_URL if channel is Channel.SLACK else settings.WEBHOOK_URL) or "")


def secrets() -> list[str]:
    """Return the webhook's signing secrets. There are several while one is being rotated."""
    return str(conf.settings.WEBHOOK_SECRET).split()


def fault(channel: Channel) -> str | None:
    """Say what is wrong with the channel's settings, without quoting any value."""
    if channel is not Channel.MAIL and not _is_http_url(url(channel)):
        return f"{SWITCHES[channel]} must be an http or https address."
    if channel is Channel.WEBHOOK and not (secrets() and all(map(_SECRET.fullmatch, secrets()))):
        return (
            "COUNTERFOIL_WEBHOOK_SECRET must be whsec_ and then 24 to 64 bytes in base64, "
            "such as `openssl rand -base64 32` prints."
        )
    return None


def check(**kwargs: Any) -> list[CheckMessage]:
    faults = [fault(channel) for channel in channels()]
    hint = "Correct the setting, or switch the channel off."
    return [Error(each, hint=hint, id="approvals.E006") for each in faults if each]


def _is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        complete = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(complete) and text.isprintable() and " " not in text
