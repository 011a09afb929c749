"""Refuse keys of actions.toml that are each valid, and together make no sense. Pure."""

from approvals.connectors import placeholders
from approvals.connectors.calls import Call
from approvals.connectors.definitions import HttpDefinition, ToolDefinition, WriteKeys
from approvals.connectors.http import HttpCall
from approvals.connectors.templates import check_header_name
from approvals.connectors.upstreams import Upstream
from effects.errors import InvalidInput


def in_a_write(keys: WriteKeys, call: Call, where: str) -> None:
    for key, table in {"facts": keys.facts, "probe": keys.probe, "records": keys.records}.items():
        if table and (table.url is None) == (table.tool is None):
            raise InvalidInput("needs either a url or a tool", f"{where}.{key}")
        if table and (table.arguments if table.url else table.headers or table.auth):
            message = "mixes the keys of a url (headers, auth) with those of a tool (arguments)"
            raise InvalidInput(message, f"{where}.{key}")
    keyless = keys.idempotency and keys.idempotency.header is None
    if keyless and not placeholders.carry_the_key(call.templates):
        raise InvalidInput("needs a header, or {key} in what is sent", f"{where}.idempotency")
    if keys.sets_state and keys.money:
        message = "cannot go with money: a balance that is found does not show who paid"
        raise InvalidInput(message, f"{where}.sets_state")
    if keys.sets_state and not keys.probe:
        raise InvalidInput("needs a probe that looks for the state", f"{where}.sets_state")
    if keys.business_key_exact and not keys.business_key:
        raise InvalidInput("needs a business_key", f"{where}.business_key_exact")


def in_a_tool(upstream: Upstream, definition: ToolDefinition, is_read: bool, where: str) -> None:
    if is_read and definition.content("title", "description", "hide", "at_once"):
        message = "is among the reads, so it takes only title, description, hide and at_once"
        raise InvalidInput(message, where)
    if definition.at_once and upstream.definition.at_once:
        raise InvalidInput("cannot be set for a tool and for its upstream", f"{where}.at_once")
    if definition.idempotency and definition.idempotency.header is not None:
        message = "is for HTTP actions. Put {key} in the tool's arguments"
        raise InvalidInput(message, f"{where}.idempotency.header")
    for name in (definition.money.amount, definition.money.currency) if definition.money else ():
        unchanged = [f"{{{name}{format}}}" for format in ("", ":major", ":major_number")]
        if definition.arguments.get(name, f"{{{name}}}") not in unchanged:
            message = "would send other money than is approved"
            raise InvalidInput(message, f"{where}.arguments.{name}")


def in_a_send(definition: HttpDefinition, call: HttpCall, where: str) -> None:
    here, body = f"{where}.send.body", call.body
    if body and call.format == "none":
        raise InvalidInput('would not be sent, since the format is "none"', here)
    if body and body.is_one_value and not any(template.whole for template in body.templates):
        raise InvalidInput('must be a table, a list or one "{argument}"', here)
    if call.format == "form" and isinstance(definition.send.body, list):
        raise InvalidInput("cannot be a list, which a form has no way to say", here)
    if call.key_header is not None:
        check_header_name(call.key_header, f"{where}.idempotency.header")
        if call.key_header.lower() in call.headers.by_name:
            raise InvalidInput("is also in send.headers", f"{where}.idempotency.header")
    if definition.money and (body or call.format == "none"):
        amount = definition.money.amount
        if amount not in placeholders.arguments_in(call.templates):
            message = f"leaves out {{{amount}}}, so the amount that is approved would not be sent"
            raise InvalidInput(message, here)
