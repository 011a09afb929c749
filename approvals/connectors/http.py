"""A call that is one HTTP request."""

import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from approvals.connectors import forms
from approvals.connectors.calls import Call, Form, Reply, form_of_error
from approvals.connectors.masks import Mask
from approvals.connectors.oauth import Token
from approvals.connectors.placeholders import Inputs, arguments_in
from approvals.connectors.templates import Headers, Structure, Template, Url
from approvals.hints import FACT
from approvals.outbound import json_values
from effects import redaction
from effects.errors import InvalidInput

if TYPE_CHECKING:
    from approvals.outbound import http

CONTENT_TYPES = {"json": "application/json", "form": "application/x-www-form-urlencoded"}
_WARNINGS = {
    203: "a 203 comes from a proxy or a sign-in page, not from the provider",
    207: "a 207 has a status for each of its parts",
}
# These say nothing about the arguments of a read.
_NOT_THE_AGENTS_FAULT = (401, 407, 408, 429)


@dataclass
class HttpCall(Call):
    NAMES = ("status", "headers", "body", "text")
    STATUS = "status"

    url: Url
    headers: Headers
    token: Token | None
    mask: Mask
    timeout_seconds: float
    method: str = "GET"
    #: How the arguments travel: in a `json` or `form` body, in the `query`, or `none` of them.
    format: str = "none"
    #: What is sent in place of the arguments.
    body: Structure | None = None
    key_header: str | None = None
    rejected_on: Collection[int] = ()

    @property
    def templates(self) -> list[Template]:
        in_body = self.body.templates if self.body else []
        return [*self.url.templates, *self.headers.templates, *in_body]

    @property
    def destination(self) -> str:
        host = self.url.base.partition("://")[2].partition("/")[0].rpartition("@")[2]
        return host.lower()

    @property
    def selecting(self) -> list[Template]:
        return self.url.templates

    @property
    def seconds(self) -> float:
        return self.timeout_seconds * (2 if self.token else 1)

    @property
    def has_a_precondition(self) -> bool:
        headers = [self.headers.by_name.get(name) for name in ("if-match", "if-unmodified-since")]
        return any(text.startswith(FACT) for each in headers if each for text in each.placeholders)

    def share_credentials(self, send: "HttpCall", can_fill: Callable[[Template], bool]) -> None:
        """Take on a send's headers and token. They go to the send's host, and to no other."""
        if self.url.base != send.url.base:
            return
        if "authorization" not in self.headers.by_name:
            self.token = self.token or send.token
        for name, template in send.headers.by_name.items():
            is_for_a_write = name.startswith(("content-", "if-"))
            if not is_for_a_write and can_fill(template):
                self.headers.by_name.setdefault(name, template)

    def at(self, address: str, inputs: Inputs) -> "HttpCall":
        """Return this call for an address that its reply gave. Credentials go to no other host."""
        import httpx

        here = httpx.URL(self.url.fill(inputs.values))
        try:
            there = here.join(address)
        except (httpx.InvalidURL, ValueError):
            raise InvalidInput("The next page's address is not a URL.") from None
        if (there.scheme, there.host, there.port) != (here.scheme, here.host, here.port):
            raise InvalidInput("The next page is on another scheme, host or port.")
        there = there.copy_with(userinfo=here.userinfo, fragment=None)
        return replace(self, url=self.url.replaced_by(str(there)))

    def payload(self, inputs: Inputs) -> Any:
        return self.body.fill(inputs.values) if self.body else inputs.arguments

    def check(self, inputs: Inputs) -> None:
        if self.format == "form" and self.body is None:
            forms.check(inputs.arguments, (), is_the_form=True)
        elif self.format == "form" and self.body:
            for name in (each.whole for each in self.body.templates):
                if name is not None and name in inputs.values:
                    forms.check(inputs.values[name], (name,), is_the_form=self.body.is_one_value)
        self._request(inputs)

    def text(self, inputs: Inputs) -> str:
        url, headers, body = self._request(inputs)
        if self.token:
            headers["authorization"] = f"Bearer {redaction.MASK}"
        url = re.sub(r"(?<=://)[^/?#]*@", f"{redaction.MASK}@", url, count=1)
        lines = [f"{self.method} {url}", *(f"{name}: {text}" for name, text in headers.items())]
        return "\n".join([*lines, "", body] if body else lines)

    def make(self, inputs: Inputs) -> Reply:
        from approvals.outbound import http  # Most commands have no need of httpx.

        url, headers, body = self._request(inputs)
        if self.token:
            token = self.token.get(self.timeout_seconds)
            headers["authorization"] = f"Bearer {token}"
        content = None if body is None else body.encode()
        reply = self._read(http.request(self.method, url, headers, content, self.timeout_seconds))
        if self.token and reply.form is Form.TOKEN_REFUSED:
            self.token.expire(token)
        return reply

    def pasted(self, text: bytes) -> Reply:
        from approvals.outbound import http

        return self._read(http.parse_reply(text))

    def answer(self, reply: Reply) -> Any:
        from approvals.outbound.http import NoAnswer, TooLong

        status, body = reply.data["status"], reply.data.get("body")
        if 400 <= status <= 499 and status not in _NOT_THE_AGENTS_FAULT:
            raise InvalidInput(reply.summary)
        if reply.too_long:
            raise TooLong(reply.summary)
        if reply.form is not Form.SUCCESS or status == 203 or "text" not in reply.data:
            raise NoAnswer(reply.summary)
        return {"status": status, "text": reply.data["text"]} if body is None else reply.result

    def _request(self, inputs: Inputs) -> tuple[str, dict[str, str], str | None]:
        headers, body, unplaced = self.headers.fill(inputs.values), None, {}
        if self.key_header:
            headers[self.key_header] = inputs.values["key"]
        if self.format in CONTENT_TYPES:
            headers.setdefault("content-type", CONTENT_TYPES[self.format])
            body = (forms.encode if self.format == "form" else _json)(self.payload(inputs))
        elif self.format == "query":
            placed = arguments_in(self.templates)
            unplaced = {name: v for name, v in inputs.arguments.items() if name not in placed}
        return self.url.fill(inputs.values, unplaced), headers, body

    def _read(self, reply: "http.Reply") -> Reply:
        status, text = reply.status, reply.decoded
        shown = redaction.clean(self.mask.value(text)).strip()
        data: dict[str, Any] = {"status": status, "headers": dict(reply.headers)}
        result: Any = {"status": status, "text": shown}
        if reply.unread:  # A condition on the body must fail, and not read it as empty.
            result, shown = {"status": status, "unread": reply.unread}, reply.unread
        else:
            data |= {"body": json_values.parse_loosely(text), "text": text}
            with suppress(ValueError):
                result = self.mask.value(json_values.parse(reply.body))
        return Reply(
            self._form(status),
            data,
            result,
            reply.describe(shown),
            listed=status in self.rejected_on,
            warning=_WARNINGS.get(status),
            answers=status == 200 and not reply.unread,
            missing=status in (404, 410),
            too_long=reply.too_long,
            retry_after=reply.retry_after,
        )

    def _form(self, status: int) -> Form:
        if 200 <= status <= 299:
            return Form.ACCEPTED if status == 202 else Form.SUCCESS
        return Form.TOKEN_REFUSED if status == 401 and self.token else form_of_error(status)


def _json(value: Any) -> str:
    """Write JSON as a plan does, but with keys in the order in which they come."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
