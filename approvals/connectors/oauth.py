"""Access tokens by OAuth2 client credentials. Getting one is never sending."""

import logging
import math
import threading
import time
from base64 import b64encode
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote_plus, urlencode

from approvals import pointers
from approvals.connectors.definitions import Auth
from approvals.connectors.templates import (
    Headers,
    Template,
    Url,
    fits_a_header,
    refuse_placeholders,
)
from approvals.connectors.variables import Variables, hide
from approvals.outbound import json_values
from approvals.tomlfiles import require_known
from effects import redaction
from effects.errors import InvalidInput, NotSent
from effects.text import visible

if TYPE_CHECKING:
    from approvals.outbound.http import Reply

# A token is replaced this long before it expires, or after four fifths of a shorter life.
MARGIN_SECONDS = 60
# A reply can repeat a token that has just been replaced, so this many stay masked.
MASKED_TOKENS = 16

logger = logging.getLogger(__name__)


class Token:
    """The current token of one `[auth]` table, shared by the threads of a process."""

    def __init__(self, name: str, definition: Auth) -> None:
        self.definition, self.where = definition, f"auth.{name}"
        self.variables = variables = Variables()
        self._url = Url(definition.token_url, f"{self.where}.token_url", variables)
        self._fields = {
            key: Template(text, f"{self.where}.{key}", variables)
            for key, text in definition.content("token_url").items()
        }
        refuse_placeholders([*self._url.templates, *self._fields.values()])
        hide(self._fields["client_secret"].fill({}))
        #: The newest token. It may have expired.
        self.value = ""
        self._renew_at = 0.0
        self._masked: deque[str] = deque()
        self._first_way = 0
        self._lock = threading.Lock()

    def get(self, seconds: float) -> str:
        """Return a token that should still be good, or raise `NotSent`."""
        deadline = time.monotonic() + seconds
        if not self._lock.acquire(timeout=seconds):
            raise NotSent(f"{self.where} gave no token within {seconds:g} seconds.")
        try:
            if (now := time.monotonic()) >= self._renew_at:
                self._keep(self._request(deadline), now)
            return self.value
        except NotSent as error:
            logger.warning("%s", visible(str(error)))
            raise
        finally:
            self._lock.release()

    def expire(self, token: str) -> None:
        """Note that a provider turned this token away."""
        if token == self.value:
            self._renew_at = 0.0

    def _request(self, deadline: float) -> "Reply":
        from approvals.outbound import http

        ways = self._ways_to_sign_in()
        for index in sorted(range(len(ways)), key=lambda each: each != self._first_way):
            headers, fields = ways[index]
            headers["content-type"] = "application/x-www-form-urlencoded"
            body = urlencode({"grant_type": "client_credentials", **fields}).encode()
            url, seconds = self._url.fill({}), deadline - time.monotonic()
            try:
                reply = http.request("POST", url, headers, body, seconds)
            except (NotSent, http.NoAnswer) as error:
                raise NotSent(f"{self.where} gave no token. {error}") from None
            if reply.status not in (400, 401, 403, 422):
                self._first_way = index
                break
        return reply

    def _ways_to_sign_in(self) -> list[tuple[dict[str, str], dict[str, str]]]:
        """List headers and fields: as RFC 6749 prefers, as it allows, and as some misread it."""
        fields = {key: template.fill({}) for key, template in self._fields.items()}
        others = {key: text for key, text in fields.items() if not key.startswith("client_")}
        pair = (fields["client_id"], fields["client_secret"])
        basics = []
        for text in dict.fromkeys([":".join(map(quote_plus, pair)), ":".join(pair)]):
            redaction.hide(encoded := b64encode(text.encode()).decode())
            basics.append(({"authorization": f"Basic {encoded}"}, others))
        return [basics[0], ({}, fields), *basics[1:]]

    def _keep(self, reply: "Reply", asked_at: float) -> None:
        document = json_values.parse_loosely(reply.decoded)
        token = pointers.at(document, "/access_token")
        if not (200 <= reply.status <= 299 and isinstance(token, str) and token):
            raise NotSent(f"{self.where} gave no token. {reply}", retry_after=reply.retry_after)
        if not fits_a_header(token):
            raise NotSent(f"{self.where} gave a token that does not fit a header.")
        redaction.hide(token)
        self._masked.append(token)
        if (
            len(self._masked) > MASKED_TOKENS
            and (old := self._masked.popleft()) not in self._masked
        ):
            redaction.forget(old)
        life = _lifetime(document)
        self.value, self._renew_at = token, asked_at + life - min(MARGIN_SECONDS, life / 5)


def named(
    tokens: Mapping[str, Token],
    name: str | None,
    headers: Headers,
    variables: Variables,
    where: str,
) -> Token | None:
    """Return the token that an `auth` key names, and make its variables the definition's own."""
    if name is None:
        return None
    require_known("auth", name, tokens, where)
    if header := headers.by_name.get("authorization"):
        raise InvalidInput("would be replaced by the token from auth", header.where)
    variables.include(tokens[name].variables)
    return tokens[name]


def _lifetime(document: Mapping[str, Any]) -> float:
    """Return the token's seconds. One that has none is kept until it is turned away."""
    text = str(document.get("expires_in"))
    return float(text) if text.replace(".", "", 1).isdecimal() else math.inf
