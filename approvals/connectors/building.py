"""Build actions from the tables of actions.toml, and refuse keys that contradict each other."""

from collections.abc import Callable, Mapping
from functools import partial

from approvals.connectors import oauth, placeholders, versions
from approvals.connectors.amounts import Amounts
from approvals.connectors.calls import Call
from approvals.connectors.connector import Connector
from approvals.connectors.defined import DefinedAction
from approvals.connectors.definitions import (
    MAX_TIMEOUT_SECONDS,
    Conditions,
    HttpDefinition,
    Lookup,
    ReadDefinition,
    Send,
    ToolDefinition,
    WriteKeys,
)
from approvals.connectors.facts import Facts
from approvals.connectors.http import HttpCall
from approvals.connectors.masks import Mask
from approvals.connectors.probes import Probe
from approvals.connectors.schemas import Schema
from approvals.connectors.templates import Headers, Structure, Url, check_header_name
from approvals.connectors.tools import ToolCall
from approvals.connectors.upstreams import Upstream
from approvals.connectors.variables import Variables
from approvals.connectors.verdicts import Verdicts
from approvals.tomlfiles import require_known
from effects.contracts import CallLimit
from effects.errors import InvalidInput

Tokens = Mapping[str, oauth.Token]
# Where other work waits for a silent call to end, it is given this long, or four timeouts.
MIN_PATIENCE_SECONDS = 30


def http_action(name: str, definition: HttpDefinition, tokens: Tokens) -> DefinedAction:
    where, variables = f"actions.{name}", Variables()
    schema = Schema(definition.arguments, f"{where}.schema")
    schema.check_for_mistakes()
    mask = Mask(definition.hide, f"{where}.hide")
    request = partial(_request, tokens, variables, mask, definition.timeout_seconds)
    call = _send(definition, request(definition.send, f"{where}.send"), variables, where)

    def lookup(table: Lookup, here: str) -> Call:
        if table.tool is not None:
            raise InvalidInput("is for the tools of an upstream. Give a url", f"{here}.tool")
        own = request(table, here)
        own.share_credentials(call, has_a_plan=table is definition.probe)
        return own

    conditions = {f"{where}.send": definition.send}
    limit = _limit(where, definition.at_once)
    connector = _connector(name, definition, call, conditions, lookup, variables, limit, where)
    action = DefinedAction(name, "http", definition, schema, connector, where)
    _require_the_amount(definition, call, where)
    versions.assign(action, [definition], versions.as_first_released(definition), tokens)
    return action


def http_read(name: str, definition: ReadDefinition, tokens: Tokens) -> DefinedAction:
    where, variables = f"reads.{name}", Variables()
    schema = Schema(definition.arguments, f"{where}.schema", whole_floats=True)
    schema.check_for_mistakes()
    mask = Mask(definition.hide, f"{where}.hide")
    call = _request(tokens, variables, mask, definition.timeout_seconds, definition, where)
    call.format = "query"
    for template in filter(placeholders.need_a_plan, call.templates):
        raise InvalidInput("is in a read, which has no key and no facts", template.where)
    limit = _limit(where, definition.at_once)
    connector = Connector(call, Verdicts(name, {}, call.NAMES), variables, limit)
    keys = WriteKeys(title=definition.title, description=definition.description)
    action = DefinedAction(name, "http", keys, schema, connector, where)
    action.read_only = True
    versions.assign(action, [definition], None, tokens)
    return action


def check_upstream(upstream: Upstream, tokens: Tokens) -> list[str]:
    """Raise for any mistake that can be found without its tools. Return its variables' faults."""
    Verdicts("", {upstream.where: upstream.definition}, ToolCall.NAMES)
    connectors = [_tool_connector(upstream, tool, tokens) for tool in upstream.definition.tools]
    return upstream.variables.faults + [f for each in connectors for f in each.variables.faults]


def _tool_connector(upstream: Upstream, tool: str, tokens: Tokens) -> Connector:
    server, where = upstream.definition, f"{upstream.where}.tools.{tool}"
    definition, is_read = server.tools.get(tool, ToolDefinition()), tool in server.reads
    _check_tool(upstream, definition, is_read, where)
    variables = Variables()
    variables.include(upstream.variables)
    mask = Mask(definition.hide, f"{where}.hide", credentials=not is_read)
    limit = _limit(upstream.where, server.at_once) or _limit(where, definition.at_once)
    arguments = Structure(definition.arguments, f"{where}.arguments", variables)
    call = ToolCall(upstream, tool, mask, arguments, True, rejected_on=definition.rejected_on)
    least = MIN_PATIENCE_SECONDS if limit or definition.sets_state else MAX_TIMEOUT_SECONDS
    call.patience_seconds = max(4 * server.timeout_seconds, least)

    def lookup(table: Lookup, here: str) -> Call:
        if table.tool is None:
            return _request(tokens, variables, mask, server.timeout_seconds, table, here)
        if table.tool not in server.reads:
            raise InvalidInput(f"must be among {upstream.where}.reads", f"{here}.tool")
        filled = Structure(table.arguments, f"{here}.arguments", variables)
        return ToolCall(upstream, table.tool, mask, filled)

    conditions = {upstream.where: server, where: definition}
    return _connector(tool, definition, call, conditions, lookup, variables, limit, where)


def tool_action(upstream: Upstream, tool: str, tokens: Tokens) -> DefinedAction:
    server, where = upstream.definition, f"{upstream.where}.tools.{tool}"
    definition = server.tools.get(tool, ToolDefinition())
    connector = _tool_connector(upstream, tool, tokens)
    for lookup in (definition.facts, definition.probe):
        if lookup and lookup.tool and lookup.tool not in upstream.tools:
            raise InvalidInput(f"needs {lookup.tool}, which the server does not list", where)
    document = listed = upstream.tools[tool]["inputSchema"]
    reserved = definition.arguments.keys() - placeholders.arguments_in(connector.call.templates)
    if reserved:
        document = listed | {
            "properties": {
                k: v for k, v in listed.get("properties", {}).items() if k not in reserved
            },
            "required": [name for name in listed.get("required", ()) if name not in reserved],
        }
    schema = Schema(document, f"{where}.schema", whole_floats=True)
    name = f"{upstream.name}_{tool}"
    action = DefinedAction(name, "mcp", definition, schema, connector, where, reserved)
    # The approver reads the title, so the server does not get to choose it.
    action.title = action.title or f"{tool.replace('_', ' ').capitalize()} ({upstream.name})"
    action.description = action.description or upstream.tools[tool]["description"]
    action.read_only = tool in server.reads
    dump = versions.as_first_released
    first_release = [dump(server, "reads", "tools"), tool, dump(definition), listed]
    versions.assign(action, [server, definition], first_release, tokens)
    return action


def _request(
    tokens: Tokens,
    variables: Variables,
    mask: Mask,
    seconds: float,
    table: Send | Lookup | ReadDefinition,
    where: str,
) -> HttpCall:
    url = Url(table.url or "", f"{where}.url", variables)
    headers = Headers(table.headers, f"{where}.headers", variables)
    token = oauth.named(tokens, table.auth, headers, variables, f"{where}.auth")
    return HttpCall(url, headers, token, mask, seconds)


def _send(definition: HttpDefinition, call: HttpCall, variables: Variables, where: str) -> HttpCall:
    send, here = definition.send, f"{where}.send.body"
    call.method, call.format, call.rejected_on = send.method, send.format, send.rejected_on
    if send.body is not None:
        if send.format == "none":
            raise InvalidInput('would not be sent, since the format is "none"', here)
        call.body = Structure(send.body, here, variables, as_written=send.format == "form")
        if not isinstance(send.body, dict | list):
            call.body.require_all()
            if not any(template.whole for template in call.body.templates):
                raise InvalidInput('must be a table, a list or one "{argument}"', here)
    if definition.idempotency and (header := definition.idempotency.header) is not None:
        check_header_name(header, f"{where}.idempotency.header")
        if header.lower() in call.headers.by_name:
            raise InvalidInput("is also in send.headers", f"{where}.idempotency.header")
        call.key_header = header
    return call


def _connector(
    name: str,
    keys: WriteKeys,
    call: Call,
    conditions: Mapping[str, Conditions],
    lookup: Callable[[Lookup, str], Call],
    variables: Variables,
    limit: CallLimit | None,
    where: str,
) -> Connector:
    _check_write(keys, call, where)
    verdicts = Verdicts(name, conditions, call.NAMES)
    amounts = Amounts(keys.money, f"{where}.money") if keys.money else None
    facts = probe = None
    if keys.facts:
        here = f"{where}.facts"
        facts = Facts(keys.facts, lookup(keys.facts, here), here)
    if keys.probe:
        here = f"{where}.probe"
        probe = Probe(keys.probe, keys, lookup(keys.probe, here), verdicts, variables, here)
    connector = Connector(call, verdicts, variables, limit, amounts, facts, probe)
    for template in connector.templates:
        for text in template.placeholders:
            if (fact := text.removeprefix(placeholders.FACT)) != text:
                require_known("fact", fact, facts.values if facts else (), template.where)
    return connector


def _check_write(keys: WriteKeys, call: Call, where: str) -> None:
    for key, table in {"facts": keys.facts, "probe": keys.probe}.items():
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


def _check_tool(upstream: Upstream, definition: ToolDefinition, is_read: bool, where: str) -> None:
    if is_read and definition.content("title", "description", "hide", "at_once"):
        message = "is among the reads, so it takes only title, description, hide and at_once"
        raise InvalidInput(message, where)
    if definition.at_once and upstream.definition.at_once:
        raise InvalidInput("cannot be set for a tool and for its upstream", f"{where}.at_once")
    if definition.idempotency and definition.idempotency.header is not None:
        message = "is for HTTP actions. Put {key} in the tool's arguments"
        raise InvalidInput(message, f"{where}.idempotency.header")
    for name in (definition.money.amount, definition.money.currency) if definition.money else ():
        if definition.arguments.get(name, f"{{{name}}}") not in _whole(name):
            message = "would send other money than is approved"
            raise InvalidInput(message, f"{where}.arguments.{name}")


def _whole(name: str) -> list[str]:
    return [f"{{{name}{format}}}" for format in ("", ":major", ":major_number")]


def _require_the_amount(definition: HttpDefinition, call: HttpCall, where: str) -> None:
    sends_every_argument = call.body is None and call.format != "none"
    if definition.money and not sends_every_argument:
        amount = definition.money.amount
        if amount not in placeholders.arguments_in(call.templates):
            message = f"leaves out {{{amount}}}, so the amount that is approved would not be sent"
            raise InvalidInput(message, f"{where}.send.body")


def _limit(destination: str, at_once: int | None) -> CallLimit | None:
    return CallLimit(destination, at_once) if at_once else None
