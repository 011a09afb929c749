"""Build actions from the tables of actions.toml."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from approvals.connectors import contradictions, oauth, placeholders, versions
from approvals.connectors.amounts import Amounts
from approvals.connectors.calls import Call
from approvals.connectors.connector import Connector
from approvals.connectors.defined import DefinedAction
from approvals.connectors.definitions import (
    MAX_TIMEOUT_SECONDS,
    Conditions,
    HttpDefinition,
    Lookup,
    ProbeDefinition,
    ReadDefinition,
    RecordsDefinition,
    Send,
    ToolDefinition,
    WriteKeys,
)
from approvals.connectors.facts import Facts
from approvals.connectors.http import HttpCall
from approvals.connectors.listings import Listing
from approvals.connectors.masks import Mask
from approvals.connectors.probes import Probe
from approvals.connectors.schemas import Schema
from approvals.connectors.templates import Headers, Structure, Template, Url
from approvals.connectors.tools import ToolCall
from approvals.connectors.upstreams import Upstream
from approvals.connectors.variables import Variables
from approvals.connectors.verdicts import Verdicts
from approvals.hints import FACT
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
    seconds = definition.timeout_seconds
    get = _request(tokens, variables, mask, seconds, definition.send, f"{where}.send")
    call = _send(definition, get, variables, where)

    def lookup(table: Lookup, here: str, variables: Variables) -> Call:
        if table.tool is not None:
            raise InvalidInput("is for the tools of an upstream. Give a url", f"{here}.tool")
        own = _request(tokens, variables, mask, seconds, table, here)
        own.share_credentials(call, partial(_can_fill, table))
        return own

    conditions = {f"{where}.send": definition.send}
    limit = _limit(where, definition.at_once)
    connector = _connector(name, definition, call, conditions, lookup, variables, limit, where)
    action = DefinedAction(name, "http", definition, schema, connector, where)
    contradictions.in_a_send(definition, call, where)
    versions.assign(action, [definition], versions.as_first_released(definition), tokens)
    return action


def http_read(name: str, definition: ReadDefinition, tokens: Tokens) -> DefinedAction:
    where, variables = f"reads.{name}", Variables()
    schema = Schema(definition.arguments, f"{where}.schema", whole_floats=True)
    schema.check_for_mistakes()
    mask = Mask(definition.hide, f"{where}.hide")
    get = _request(tokens, variables, mask, definition.timeout_seconds, definition, where)
    call = replace(get, format="query")
    if template := next(filter(placeholders.need_a_plan, call.templates), None):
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
    return upstream.variables.faults + [f for each in connectors for f in each.faults]


def _tool_connector(upstream: Upstream, tool: str, tokens: Tokens) -> Connector:
    server, where = upstream.definition, f"{upstream.where}.tools.{tool}"
    definition, is_read = server.tools.get(tool, ToolDefinition()), tool in server.reads
    contradictions.in_a_tool(upstream, definition, is_read, where)
    variables = Variables()
    variables.include(upstream.variables)
    mask = Mask(definition.hide, f"{where}.hide", credentials=not is_read)
    limit = _limit(upstream.where, server.at_once) or _limit(where, definition.at_once)
    arguments = Structure(definition.arguments, f"{where}.arguments", variables)
    least = MIN_PATIENCE_SECONDS if limit or definition.sets_state else MAX_TIMEOUT_SECONDS
    call = ToolCall(
        upstream,
        tool,
        mask,
        arguments,
        forwards=True,
        patience_seconds=max(4 * server.timeout_seconds, least),
        rejected_on=definition.rejected_on,
    )

    def lookup(table: Lookup, here: str, variables: Variables) -> Call:
        if table.tool is None:
            return _request(tokens, variables, mask, server.timeout_seconds, table, here)
        if table.tool not in server.reads:
            raise InvalidInput(f"must be among {upstream.where}.reads", f"{here}.tool")
        filled = Structure(table.arguments, f"{here}.arguments", variables)
        return ToolCall(upstream, table.tool, mask, filled)

    conditions = {upstream.where: server, where: definition.conditions}
    return _connector(tool, definition, call, conditions, lookup, variables, limit, where)


def tool_action(upstream: Upstream, tool: str, tokens: Tokens) -> DefinedAction:
    server, where = upstream.definition, f"{upstream.where}.tools.{tool}"
    definition = server.tools.get(tool, ToolDefinition())
    connector = _tool_connector(upstream, tool, tokens)
    for lookup in (definition.facts, definition.probe, definition.records):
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


def _can_fill(table: Lookup, template: Template) -> bool:
    """A probe has the whole plan, facts have its arguments, and a listing has neither."""
    if isinstance(table, RecordsDefinition):
        return not template.placeholders
    return isinstance(table, ProbeDefinition) or not placeholders.need_a_plan(template)


def _send(definition: HttpDefinition, get: HttpCall, variables: Variables, where: str) -> HttpCall:
    send, body = definition.send, None
    if send.body is not None:
        as_written = send.format == "form"
        body = Structure(send.body, f"{where}.send.body", variables, as_written=as_written)
    return replace(
        get,
        method=send.method,
        format=send.format,
        body=body,
        key_header=definition.idempotency.header if definition.idempotency else None,
        rejected_on=send.rejected_on,
    )


def _connector(
    name: str,
    keys: WriteKeys,
    call: Call,
    conditions: Mapping[str, Conditions],
    lookup: Callable[[Lookup, str, Variables], Call],
    variables: Variables,
    limit: CallLimit | None,
    where: str,
) -> Connector:
    contradictions.in_a_write(keys, call, where)
    verdicts = Verdicts(name, conditions, call.NAMES)
    amounts = Amounts(keys.money, f"{where}.money") if keys.money else None
    facts = probe = listing = None
    if keys.facts:
        here = f"{where}.facts"
        facts = Facts(keys.facts, lookup(keys.facts, here, variables), here)
    if keys.probe:
        here = f"{where}.probe"
        look = lookup(keys.probe, here, variables)
        probe = Probe(keys.probe, keys, look, verdicts, variables, here)
    if keys.records:
        here, own = f"{where}.records", Variables()
        listing = Listing(keys.records, keys, lookup(keys.records, here, own), amounts, own, here)
    connector = Connector(call, verdicts, variables, limit, amounts, facts, probe, listing)
    for template in connector.templates:
        for text in template.placeholders:
            if (fact := text.removeprefix(FACT)) != text:
                require_known("fact", fact, facts.values if facts else (), template.where)
    return connector


def _limit(destination: str, at_once: int | None) -> CallLimit | None:
    return CallLimit(destination, at_once) if at_once else None
