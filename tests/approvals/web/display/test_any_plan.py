"""For any plan and any hints, every value is drawn, and none becomes markup."""

import json
import re
from collections import Counter
from html import unescape

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from approvals import actions
from approvals.lifecycle import propose
from approvals.web import display
from approvals.web.display.text import lines_of
from effects.text import visible
from tests.approvals.web.display.reading import parsed, unsaved
from tests.fixtures.displays import Tool

TAGS = """b bdi code data dd del details div dl dt ins li mark meter ol p pre q span strong summary
table tbody td tfoot th thead tr"""
ATTRIBUTES = """aria-hidden class colspan data-end data-label data-line dir max scope start tabindex
value"""
# Few names, so that hints, pairs and tables meet the values often.
NAMES = ["a", "b", "old", "new", "lines", "price", "sql", "path", "currency", "x_minor", "", "*"]
PIECES = [
    *("<x-evil onload=1>", "</pre>", "<!--", '"><x-evil>', "'", "&lt;", "{{ 7 }}", "\\u202E"),
    *(
        "\n",
        "\r\n",
        "\r",
        "\t",
        " ",
        "\u202e",
        "\u200b",
        "\u2028",
        "\x1b",
        "👩\u200d💻",
        "ب\u200cب",
    ),
    *("DROP TABLE t;", "SELECT '", "/*", "-- c\n", "def f():", "x.py", "x.sql", "EUR", "12.50"),
]
texts = st.lists(
    st.sampled_from(PIECES) | st.text(st.characters(min_codepoint=1, codec="utf-8"), max_size=6),
    max_size=8,
).map("".join)
names = st.sampled_from(NAMES) | texts
scalars = texts | st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e9, 1e9)


def containers(inner):
    alike = st.lists(names, min_size=1, max_size=3).flatmap(
        lambda keys: st.lists(st.fixed_dictionaries(dict.fromkeys(keys, inner)), max_size=3)
    )
    pair = st.fixed_dictionaries({"old": texts, "new": texts})
    return st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=4) | alike | pair


objects = st.dictionaries(names, st.recursive(scalars, containers, max_leaves=8), max_size=5)
pointers = st.lists(st.sampled_from([*NAMES, "*", "*", "0"]), min_size=1, max_size=3).map(
    lambda steps: "/" + "/".join(steps)
)
languages = st.sampled_from(["sql", "mysql", "python", "html", "markdown", "pycon", "text"])
others = pointers | st.sampled_from(NAMES).map("facts.{}".format)
displays = st.fixed_dictionaries(
    {"money": st.sampled_from([True, "JPY"]) | pointers}
) | st.fixed_dictionaries({}, optional={"code": languages, "diff": others})
members = st.fixed_dictionaries(
    {"display": st.dictionaries(pointers, displays, max_size=6), "title": texts},
    optional={
        "lines": st.fixed_dictionaries(
            {"at": st.sampled_from(["/lines", "/a"]), "price": st.sampled_from(NAMES)}
        ),
        "headline": st.sampled_from(["{a}", "{facts.a} <x-evil>"]),
    },
)
examples = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def install(declared):
    """Put an action with these hints in place, whether or not they fit any schema."""
    titled = {name: {"title": declared["title"]} for name in ("a", "price")}
    schema = {"type": "object", "properties": titled | {"lines": {"items": {"properties": titled}}}}
    extra = {"money": ("total", "EUR"), "schema": lambda self: schema}
    actions.registered["tool"] = {"1": type("Hinted", (Tool,), declared | extra)()}


def parts(value):
    """Yield every key, and every value that holds no other."""
    if isinstance(value, dict) and value:
        for key, member in value.items():
            yield "key", key
            yield from parts(member)
    elif isinstance(value, list) and value:
        for item in value:
            yield from parts(item)
    else:
        yield "value", value


def assert_only_our_markup(root):
    for element in root.all():
        assert element.tag in TAGS.split()
        assert element.attributes.keys() <= set(ATTRIBUTES.split())
    assert visible(root.text, multiline=True) == root.text


def assert_all_drawn(values, root):
    """Each single value has an element of its own. Each line of a text is there too."""
    literals = Counter(root.texts("code") + [each.attributes["value"] for each in root.all("data")])
    pieces = [each.text for each in root.all()]
    everything = root.text
    for kind, value in parts(values):
        if kind == "key":
            assert visible(value) in everything or value.replace("_", " ") in everything.lower()
        elif not isinstance(value, str):
            assert literals[json.dumps(value)] > 0, value
            literals[json.dumps(value)] -= 1
        elif json.dumps(value) not in literals:  # Unless it is drawn as money.
            # SQL is cut where a statement ends, and a diff between lines.
            for piece in (p for line in lines_of(value) for p in re.split("(?<=;)", line)):
                assert any(visible(piece, multiline=True) in each for each in pieces), piece


@pytest.mark.extended
@settings(examples, max_examples=300)
@given(objects, objects, members)
@example({"a": [{}, {"a": None}]}, {}, {"display": {}, "title": ""})
def test_every_value_is_drawn_and_none_becomes_markup(arguments, facts, declared):
    install(declared)
    arguments = {**arguments, "total": 1000}
    contents = display.contents(unsaved(arguments, facts))
    for values, html in ((arguments, contents.arguments), (facts, contents.facts)):
        assert_only_our_markup(root := parsed(html))
        if values:
            assert_all_drawn(values, root)


@pytest.mark.extended
@settings(examples, max_examples=100)
@given(objects, members, st.integers(0, 12))
def test_past_the_budget_the_rest_is_there_as_plain_text(arguments, declared, elements):
    install(declared)
    root = parsed(display.contents(unsaved(arguments), elements).arguments)
    assert_only_our_markup(root)
    everything = root.text + "".join(each.attributes["value"] for each in root.all("data"))
    for kind, value in parts(arguments) if arguments else ():
        for word in re.findall(
            "[A-Za-z0-9]+", value if isinstance(value, str) else json.dumps(value)
        ):
            assert word in (everything.lower() if kind == "key" and word in NAMES else everything)


@pytest.mark.extended
@settings(examples, max_examples=150)
@given(objects, objects, members)
def test_an_amendment_shows_a_difference_exactly_if_there_is_one(old, new, declared):
    install(declared)
    before, after = unsaved(old), unsaved({**old, **new})
    html = display.changed_arguments(before, after)
    assert_only_our_markup(root := parsed(html))
    assert bool(html) == (before.digest != after.digest) == any(root.all("del", "ins", "pre", "tr"))


@pytest.mark.extended
@pytest.mark.django_db(transaction=True)
@settings(examples, max_examples=15)
@given(objects, members)
def test_the_page_has_the_drawing_and_the_bytes(scenes, approver, arguments, declared):
    install(declared)
    scenes.count += 1
    given = {**arguments, "total": 1000}
    plan = propose.propose(scenes.gateway.agent, f"p{scenes.count}", "tool", given)[0]
    page = approver.get(plan.get_absolute_url()).text
    assert display.contents(plan).arguments in page
    assert visible(plan.canonical) in unescape(re.sub("</?mark[^>]*>", "", page))
    assert "<x-evil" not in page
