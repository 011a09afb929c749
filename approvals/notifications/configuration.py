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
    return [
        each
        for each in SWITCHES
        if (conf.settings.SENDS_MAIL if each is Channel.MAIL else url(each))
    ]


def url(channel: Channel) -> str:
    settings = conf.settings
    return str((settings.SLACK_URL if channel is Channel.SLACK else settings.WEBHOOK_URL) or "")


def secrets() -> list[str]:
    """More than one while a secret is being replaced."""
    return str(conf.settings.WEBHOOK_SECRET).split()


def fault(channel: Channel) -> str | None:
    """What is wrong with the channel's settings. It never repeats a value."""
    if channel is not Channel.MAIL and not _is_address(url(channel)):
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


def _is_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(whole) and text.isprintable() and " " not in text
