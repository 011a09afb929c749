"""The variables and credentials that a definition names: which are secrets, which an address."""

import logging
import os
import re
from base64 import b64decode, b64encode
from contextlib import suppress
from enum import Enum, auto
from urllib.parse import unquote

from effects import redaction
from effects.errors import NotSent

# A part of a path as long as this is more likely a webhook's token than a word.
TOKEN_CHARACTERS = 16
# These loggers write URLs, headers or a server's replies, so their records are masked.
CLIENT_LOGGERS = (
    *("httpx", "httpcore.http11", "httpx2", "httpcore2.http11"),
    *("client", "mcp.client.streamable_http", "mcp.shared.jsonrpc_dispatcher"),
)

_SCHEMES = ("basic", "bearer", "token")
_URL = re.compile(
    r"(?P<scheme>[A-Za-z][\w+.-]*://)(?:(?P<user>[^/?#]*)@)?"
    r"(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)"
)
# Text under one of these names is a credential.
_CREDENTIAL_NAME = re.compile(r"(?i)(?:authorization|cookie|secret|passw(?:or)?d|api[-_]?key)$")
# Under these it is one if it looks like a token: a `signature` can end a letter.
_DOUBTFUL_NAME = re.compile(r"(?i)(?:token|key|credentials?|signature|(?<![a-z])(?:auth|pat|sig))$")
_TOKEN = re.compile(r"(?:\w+ )?(?:\S{12,}|(?=\S*\d)\S{8,})")


class Place(Enum):
    """Where a variable is used. Everywhere but in `CREDENTIAL`, it says where a request goes."""

    HOST = auto()
    PATH = auto()
    COMMAND = auto()
    CREDENTIAL = auto()


class Variables:
    """The variables of one definition, read once so that a request goes where its version says.

    A variable that is missing is noted and not raised: most commands never send anything.
    """

    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        #: The values that go into the action's version. None of them is a credential.
        self.addresses: dict[str, str] = {}
        self.faults: list[str] = []

    def read(self, name: str, place: Place, where: str) -> None:
        value = self.values[name] = os.environ.get(name, "").strip()
        if not value:
            self.faults.append(f"{where}: the environment variable {name} is not set")
            return
        if not value.isprintable() and place is not Place.CREDENTIAL:
            self.values[name] = ""
            self.faults.append(f"{where}: the environment variable {name} has a control character")
            return
        if url := _URL.fullmatch(value):
            self.addresses[name] = url["scheme"] + url["host"] + url["path"]
            hide_credentials(value)
            for part in [*url["path"].split("/"), *re.split("[?&=#]", url["query"])]:
                if len(part) >= TOKEN_CHARACTERS:
                    hide(unquote(part))
            if url["query"]:
                hide(url["query"][1:])
        elif place is not Place.CREDENTIAL:
            self.addresses[name] = value
        a_folder = place is Place.COMMAND and value.startswith("/")
        if place is Place.CREDENTIAL or not (url or a_folder or place is Place.HOST):
            hide(value)

    def include(self, other: "Variables") -> None:
        """Depend on another definition's variables too, as a tool does on its server's."""
        self.values |= other.values
        self.addresses |= other.addresses
        self.faults += other.faults

    def masks(self) -> dict[str, str]:
        """Stand-ins for the variables that are credentials, to fill a request that is shown."""
        return {f"${name}": redaction.MASK for name in self.values.keys() - self.addresses.keys()}

    def require(self) -> None:
        if self.faults:
            raise NotSent(f"{self.faults[0]}.")


def hide_credentials(address: str) -> None:
    """Hide a URL's user and password, also as the Basic header that a client makes of them."""
    if (url := _URL.fullmatch(address)) and url["user"]:
        user, _, password = map(unquote, url["user"].partition(":"))
        hide(password or user)
        hide(b64encode(os.fsencode(f"{user}:{password}")).decode())


def hide_if_named(name: str, text: str) -> None:
    """Hide text that is written in the file under a name such as `Authorization` or `api_key`."""
    if _CREDENTIAL_NAME.search(name) or (_DOUBTFUL_NAME.search(name) and _TOKEN.fullmatch(text)):
        hide(text)
    hide_credentials(text)


def hide(secret: str) -> None:
    secret = os.fsencode(secret).decode(errors="replace")
    redaction.hide(secret)
    # Of "Bearer TOKEN" or "Token token=TOKEN", a provider may repeat the token alone.
    scheme, _, token = secret.partition(" ")
    for part in (token, *re.split(r'[\s=;,"]+', secret)):
        if _TOKEN.fullmatch(part) or (part == token and scheme.lower() in _SCHEMES):
            redaction.hide(part)
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = b64decode(token).decode().partition(":")
            redaction.hide(password or user)
    for name in CLIENT_LOGGERS:
        logging.getLogger(name).addFilter(_without_secrets)


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redaction.clean(record.getMessage()), ()
    if error := record.exc_info and record.exc_info[1]:
        record.exc_info, record.exc_text = None, redaction.trace(error)
    return True
