"""An action that is one HTTP request, with an optional second one to look for its effect."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

from approvals.connectors.base import GRACE_SECONDS, DefinedAction
from approvals.connectors.definitions import HttpDefinition, Probe
from approvals.connectors.schemas import Schema
from approvals.connectors.templates import (
    KEY,
    Headers,
    Structure,
    Template,
    Url,
    Values,
    check_header_name,
)
from approvals.connectors.variables import Variables
from approvals.outbound import json_values
from approvals.plans import PlanDocument
from effects import canonical
from effects.contracts import OutcomeProbeResult, ProbeStatus
from effects.errors import EffectPending, EffectRejected, InvalidInput

CONTENT_TYPES = {"json": "application/json", "form": "application/x-www-form-urlencoded"}


def build(name: str, definition: HttpDefinition) -> "HttpAction":
    action = (
        ProbedHttpAction(name, definition, definition.probe)
        if definition.probe
        else HttpAction(name, definition)
    )
    action.set_version(definition.content())
    return action


class HttpAction(DefinedAction):
    source = "http"

    def __init__(self, name: str, definition: HttpDefinition) -> None:
        where, send = f"actions.{name}", definition.send
        schema = Schema(definition.arguments, f"{where}.schema")
        schema.check_for_mistakes()
        super().__init__(name, definition, schema, Variables(), where)
        self.definition = definition
        self.timeout_seconds = definition.timeout_seconds + GRACE_SECONDS
        self.settle_within_seconds = definition.settle_within_seconds

        self.url = Url(send.url, f"{where}.send.url", self.variables)
        self.headers = Headers(send.headers, f"{where}.send.headers", self.variables)
        self.check_placeholders([*self.url.templates, *self.headers.templates])
        self.body = None
        if send.body is not None:
            self.body = Structure(send.body, f"{where}.send.body", self.variables)
            self.check_placeholders(self.body.templates, may_be_absent=True)
            sent = [*self.url.templates, *self.headers.templates, *self.body.templates]
            if self.money and not any(self.money[0] in each.arguments for each in sent):
                raise InvalidInput(
                    f"leaves out {{{self.money[0]}}}, so the amount that is approved would not "
                    "be sent",
                    f"{where}.send.body",
                )

        if idempotency := definition.idempotency:
            check_header_name(idempotency.header, f"{where}.idempotency.header")
            if idempotency.header.lower() in self.headers.by_name:
                raise InvalidInput("is also in send.headers", f"{where}.idempotency.header")
            self.provider_idempotency_guaranteed = True
            self.key_lifetime_seconds = idempotency.lifetime_seconds

    def check_placeholders(
        self, templates: Iterable[Template], may_be_absent: bool = False
    ) -> None:
        for template in templates:
            optional = may_be_absent and template.whole_argument is not None
            for name in template.arguments:
                if name != KEY:
                    self.require_argument(name, template.where, always=not optional)
                elif KEY in self.arguments.properties:
                    message = "{key} is the idempotency key, so no argument can be named key"
                    raise InvalidInput(message, template.where)

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        checked = super().validate(arguments)
        # What could not be sent is refused now, before anybody is asked to approve it.
        self.check_sendable(checked)
        return checked

    def check_sendable(self, arguments: Values) -> None:
        self.request(arguments, KEY)

    def request(self, arguments: Values, key: str) -> tuple[str, dict[str, str], bytes]:
        send, given = self.definition.send, {**arguments, KEY: key}
        headers = {"content-type": CONTENT_TYPES[send.format], **self.headers.fill(given)}
        if self.definition.idempotency:
            headers[self.definition.idempotency.header] = key
        body = self.body.fill(given) if self.body else arguments
        text = urlencode([*_fields(body, ())]) if send.format == "form" else canonical.encode(body)
        return self.url.fill(given), headers, text.encode()

    async def send(self, plan: PlanDocument, idempotency_key: str) -> Any:
        from approvals.outbound import http  # Most commands have no need of httpx.

        self.variables.require()
        send = self.definition.send
        url, headers, body = self.request(plan.arguments, idempotency_key)
        seconds = self.definition.timeout_seconds
        reply = await http.request(send.method, url, headers, body, seconds)
        if reply.status == 202:
            raise EffectPending(str(reply), retry_after=reply.retry_after)
        if 200 <= reply.status <= 299:
            return reply.value()
        if reply.status in send.rejected_on:
            raise _Refusal(str(reply), reply.status, reply.retry_after)
        raise http.NoAnswer(str(reply), reply.retry_after)


class ProbedHttpAction(HttpAction):
    def __init__(self, name: str, definition: HttpDefinition, probe: Probe) -> None:
        super().__init__(name, definition)
        where = f"actions.{name}.probe"
        self.probe_url = Url(probe.url, f"{where}.url", self.variables)
        self.probe_headers = Headers(probe.headers, f"{where}.headers", self.variables)
        self.match = Structure(probe.match, f"{where}.match", self.variables)
        self.items = probe.items
        self.check_placeholders(
            [*self.probe_url.templates, *self.probe_headers.templates, *self.match.templates]
        )
        for key, pointers in {"match": probe.match, "items": [probe.items or ""]}.items():
            if not all(map(json_values.is_pointer, pointers)):
                raise InvalidInput('takes JSON pointers, such as "/data"', f"{where}.{key}")
        used = {name for template in self.match.templates for name in template.arguments}
        if KEY not in used and not (self.business_key and used >= set(self.business_key)):
            raise InvalidInput(
                "must use {key} or the whole business_key, or else an earlier effect could "
                "confirm a lost one",
                f"{where}.match",
            )

    def check_sendable(self, arguments: Values) -> None:
        super().check_sendable(arguments)
        self.probe_request(arguments, KEY)

    def probe_request(
        self, arguments: Values, key: str
    ) -> tuple[str, dict[str, str], dict[str, Any]]:
        given = {**arguments, KEY: key}
        # The send's credentials go to the send's host, and to no other.
        headers = self.headers.fill(given) if self.probe_url.base == self.url.base else {}
        headers.pop("content-type", None)
        headers |= self.probe_headers.fill(given)
        return self.probe_url.fill(given), headers, self.match.fill(given)

    async def probe(self, plan: PlanDocument, idempotency_key: str) -> OutcomeProbeResult:
        from approvals.outbound import http

        self.variables.require()
        url, headers, match = self.probe_request(plan.arguments, idempotency_key)
        reply = await http.request("GET", url, headers, None, self.definition.timeout_seconds)
        if reply.status == 404:
            return OutcomeProbeResult(ProbeStatus.UNKNOWN, evidence={"status": 404})
        if reply.status != 200 or reply.unread:
            raise http.NoAnswer(reply.unread or str(reply), reply.retry_after)
        document = json_values.parse(reply.body)
        candidates = [document] if self.items is None else json_values.at(document, self.items)
        if not isinstance(candidates, list):
            raise http.NoAnswer(f'The reply has no list at "{self.items}".')
        found = [
            candidate
            for candidate in candidates
            if all(
                json_values.same(json_values.at(candidate, at), value)
                for at, value in match.items()
            )
        ]
        evidence = {"status": 200, "looked_for": match, "matches": len(found)}
        if not found:
            return OutcomeProbeResult(ProbeStatus.UNKNOWN, evidence=evidence)
        return OutcomeProbeResult(ProbeStatus.COMMITTED, found[0], evidence=evidence)


class _Refusal(EffectRejected):
    def __init__(self, message: str, status: int, retry_after: float | None) -> None:
        super().__init__(message, evidence={"status": status})
        self.retry_after = retry_after


def _fields(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield form fields, nested as Stripe, Rails and PHP read them: `lines[0][price]`."""
    field = ".".join(["arguments", *path])
    if value is None:
        raise InvalidInput("cannot be null, which a form has no way to say", field)
    if isinstance(value, Mapping | list):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if name == "" or {"[", "]"} & set(str(name)):
                raise InvalidInput("has a field whose name is empty or holds a bracket", field)
            yield from _fields(item, (*path, str(name)))
    else:
        name = path[0] + "".join(f"[{step}]" for step in path[1:])
        yield name, value if isinstance(value, str) else json.dumps(value)
