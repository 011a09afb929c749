"""For any arguments that a schema accepts, the provider gets exactly those, or nothing."""

import json
import random
import re
from urllib.parse import parse_qsl

import pytest

from approvals import actions, plans
from approvals.connectors import catalogue
from effects import canonical
from effects.errors import InvalidInput
from effects.testing import loopback

CASES = 150
SCHEMA = {
    "type": "object",
    "properties": {
        "map": {"type": "object"},
        "list": {"type": "array"},
        "text": {"type": "string"},
        "number": {"type": "number"},
        "flag": {"type": "boolean"},
    },
}
FILE = """
[actions.json]
send.url = "${URL}/json"
schema.type = "object"
schema.properties = PROPERTIES

[actions.form]
send = { url = "${URL}/form", format = "form" }
schema.type = "object"
schema.properties = PROPERTIES

[upstreams.mcp]
url = "${URL}/mcp"
""".replace(
    "PROPERTIES",
    "{" + ", ".join(f'{k}.type = "{v["type"]}"' for k, v in SCHEMA["properties"].items()) + "}",
)
WORDS = [
    *("", " ", "a", "b", "Z", "0", "1", "10", "a b", "a+b", "a&b=c", "a[b]", "a.b", "a/b", "~0"),
    *("%41", "{key}", "${URL}", "null", "true", "_meta", "\r\n", "\t", '"\\', "\u2028", "\x7f"),
    *("é", "e\u0301", "ß", "\u202e", "\ufeff", "🧾", "\x00", "\ud800"),
]
NUMBERS = [0, -1, 1, 2**53 + 1, 2**64, -(10**30), 0.1, 1.0, -0.0, 1e-7, 1e22, 5e-324, 1250.5]


def any_value(dice, kind=None, depth=0):
    kind = kind or dice.choice(["string", "string", "number", "boolean", "null", "object", "array"])
    size = 0 if depth > 2 else dice.choice([0, *[1, 2, 3] * 4])
    match kind:
        case "object":
            keys = dice.sample(WORDS[:-2], size)
            return {key: any_value(dice, depth=depth + 1) for key in keys}
        case "array":
            return [any_value(dice, depth=depth + 1) for _ in range(size)]
    return dice.choice(
        {"string": WORDS, "number": NUMBERS, "boolean": [True, False]}.get(kind, [None])
    )


def from_form(body):
    """Decode as PHP and Rails do. A form has only text, and numbered fields make a list."""

    def with_lists(value):
        if not isinstance(value, dict):
            return value
        items = {key: with_lists(item) for key, item in value.items()}
        numbers = [str(index) for index in range(len(items))]
        return [items[each] for each in numbers] if items and items.keys() == {*numbers} else items

    root = {}
    for name, text in parse_qsl(body.decode(), keep_blank_values=True):
        *path, last = re.split(r"\]\[|\[", name.removesuffix("]"))
        place = root
        for step in path:
            place = place.setdefault(step, {})
        assert last not in place
        place[last] = text
    return with_lists(root)


def as_text(value):
    if isinstance(value, dict):
        return {key: as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_text(item) for item in value]
    assert value is not None
    return value if isinstance(value, str) else json.dumps(value)


@pytest.fixture
def received(define):
    received = []

    def answer(request):
        message = request.json
        if request.path != "/mcp":
            received.append(message if request.path == "/json" else from_form(request.body))
            return loopback.Reply.of(200, {})
        if not (message and "id" in message):
            return loopback.Reply(202 if message else 405, b"", ())
        if message["method"] == "tools/call":
            received.append(message["params"]["arguments"])
        defaults = {"archived": {"type": "boolean", "default": True}}
        schema = SCHEMA | {"properties": SCHEMA["properties"] | defaults}
        info = {"name": "recorder", "version": "1"}
        result = {
            "initialize": {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info},
            "tools/list": {"tools": [{"name": "tool", "inputSchema": schema}]},
            "tools/call": {"content": []},
        }[message["method"]]
        return loopback.Reply.of(200, {"jsonrpc": "2.0", "id": message["id"], "result": result})

    with loopback.serving(answer, lambda: None) as url:
        define(FILE, URL=url)
        assert catalogue.prepare() == []
        yield received


@pytest.mark.parametrize("name", ["json", "form", "mcp_tool"])
def test_what_arrives_decodes_to_the_arguments_or_the_proposal_is_refused(received, name):
    action, dice, sent = actions.named(name), random.Random(20261229), 0
    for _ in range(CASES):
        fields = dice.sample(sorted(SCHEMA["properties"]), dice.randint(0, 3))
        arguments = {f: any_value(dice, SCHEMA["properties"][f]["type"]) for f in fields}
        try:
            checked = action.validate(arguments)
        except InvalidInput as refusal:
            assert re.match(rf"arguments\.({'|'.join(fields)})", refusal.field)
            assert name == "form" or re.search(r"\\u0000|\\ud800", json.dumps(arguments))
            continue
        document = plans.PlanDocument(name, "1", checked, {}, {}, action.order_of(arguments))
        text = plans.freeze(document)
        action.send(plans.thaw(text, canonical.digest(text)), "cf-1")
        [arrived], received[:] = received, []
        expected = as_text(arguments) if name == "form" else arguments
        assert arrived.keys() == expected.keys()
        for field in fields:  # As text, so that the order of keys and the type of a number count.
            assert json.dumps(arrived[field]) == json.dumps(expected[field])
        sent += 1
    assert sent > CASES / 3
