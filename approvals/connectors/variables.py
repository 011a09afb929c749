"""The environment variables that a definition names: which are secrets, and which an address."""

import json
import logging
import os
import re
from base64 import b64encode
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

_URL = re.compile(
    r"(?P<scheme>[A-Za-z][\w+.-]*://)(?:(?P<user>[^/?#]*)@)?"
    r"(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)"
)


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
                    _hide(unquote(part))
            if url["query"]:
                _hide(url["query"][1:])
        elif place is not Place.CREDENTIAL:
            self.addresses[name] = value
        a_folder = place is Place.COMMAND and value.startswith("/")
        if place is Place.CREDENTIAL or not (url or a_folder or place is Place.HOST):
            _hide(value)

    def require(self) -> None:
        if self.faults:
            raise NotSent(f"{self.faults[0]}.")


def hide_credentials(address: str) -> None:
    """Hide a URL's user and password, also as the Basic header that a client makes of them."""
    if (url := _URL.fullmatch(address)) and url["user"]:
        user, _, password = map(unquote, url["user"].partition(":"))
        _hide(password or user)
        _hide(b64encode(os.fsencode(f"{user}:{password}")).decode())


def _hide(secret: str) -> None:
    secret = os.fsencode(secret).decode(errors="replace")
    # Of "Bearer TOKEN", a provider may repeat the token alone.
    for part in (secret, secret.rpartition(" ")[2]):
        in_json = json.dumps(part)[1:-1]
        for form in (part, in_json, in_json.replace("/", "\\/")):  # The last, as PHP writes it.
            redaction.hide(form)
    for name in CLIENT_LOGGERS:
        logging.getLogger(name).addFilter(_without_secrets)


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redaction.clean(record.getMessage()), ()
    if error := record.exc_info and record.exc_info[1]:
        record.exc_info, record.exc_text = None, redaction.trace(error)
    return True
