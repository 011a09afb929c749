import json

import pytest

from approvals.connectors.schemas import Schema, in_order
from effects import canonical
from effects.errors import InvalidInput

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
LINE = {"type": "object", "properties": {"n": {"type": "integer", "default": 1}}}
CARD = {"properties": {"by": {"const": "card"}, "last4": {"type": "string"}}}
BANK = {"properties": {"by": {"const": "bank"}, "iban": {"type": "string"}}, "required": ["iban"]}
ORDER = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"line": LINE},
    "required": ["id"],
    "properties": {
        "id": {"type": "string", "pattern": "^[A-Z]+$"},
        "count": {"type": "integer", "minimum": 1},
        "weight": {"type": "number"},
        "size": {"enum": [1, 2]},
        "day": {"type": "string", "format": "date"},
        "note": {"type": "string", "default": None},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
        "extra": {"anyOf": [{"$ref": "#/$defs/line"}, {"type": "null"}]},
        "both": {"allOf": [LINE, {"properties": {"m": {}}}]},
        "payment": {"oneOf": [CARD, BANK]},
        "by_name": {"type": "object", "additionalProperties": LINE},
        "loose": {**LINE, "additionalProperties": True},
        "shut": {**LINE, "additionalProperties": False},
        "anything": {"type": "object"},
        "parent": {"$ref": "#"},
    },
}


def of(part, root=(), **options):
    """A schema with one property, `v`."""
    return Schema({"type": "object", "properties": {"v": part}, **dict(root)}, "schema", **options)


def refusal(schema, arguments):
    with pytest.raises(InvalidInput) as raised:
        schema.validate(arguments)
    return str(raised.value)


def test_arguments_come_back_as_given_and_defaults_are_added_only_on_request():
    schema = Schema(ORDER, "schema")
    given = {"lines": [{}], "id": "A", "extra": {}, "both": {"m": 2}, "by_name": {"a": {}}}
    text = json.dumps(given)
    assert json.dumps(schema.validate(given)) == text
    assert schema.with_defaults(given) == {
        "id": "A",
        "lines": [{"n": 1}],
        "extra": {"n": 1},
        "both": {"m": 2, "n": 1},
        "by_name": {"a": {"n": 1}},
    }
    assert json.dumps(given) == text


def test_a_required_argument_with_a_default_may_be_left_out():
    assert of({"default": 1}, {"required": ["v"]}).validate({}) == {}


def test_a_default_that_would_be_sent_cannot_get_round_a_condition():
    document = {
        "type": "object",
        "properties": {"instant": {"default": True}, "amount": {}},
        "if": {"required": ["instant"], "properties": {"instant": {"const": True}}},
        "then": {"properties": {"amount": {"maximum": 100}}},
    }
    assert "amount: must be at most 100" in refusal(Schema(document, "s"), {"amount": 101})
    assert Schema(document, "s", whole_floats=True).validate({"amount": 101}) == {"amount": 101}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 1.0}, 'count: must be of type "integer"'),
        ({"count": True}, 'count: must be of type "integer"'),
        ({"count": 0}, "count: must be at least 1"),
        ({"size": 1.0}, "size: must be one of [1, 2]"),
        ({"id": "A\n"}, 'id: must match "^[A-Z]+$"'),
        ({"id": "A\x00"}, "id: contains a NUL"),
        ({"day": "2026-02-30"}, "day: must have the format"),
        ({"parent": {"id": "B", "count": 1.0}}, "parent.count: must be of type"),
        ({"parent": {}}, "parent.id: is required"),
        ({"parent": {"ID": "B"}}, "parent.ID: is not a field"),
        ({"extra": {"n": "1"}}, "extra.n: must be of type"),
        ({"payment": {"by": "bank"}}, "payment.iban: is required"),
        ({"payment": {"iban": "X"}}, "payment: fits more than one"),
        ({"payment": {"by": "cash"}}, "payment: fits none"),
        ({"other": 1}, "other: is not a field"),
        ({"lines": [{}, {"x": 1}]}, "lines.1.x: is not a field"),
        ({"extra": {"x": 1}}, "extra.x: is not a field"),
        ({"both": {"x": 1}}, "both.x: is not a field"),
        ({"by_name": {"a": {"x": 1}}}, "by_name.a.x: is not a field"),
        ({"shut": {"x": 1}}, "shut.x: is not a field"),
        ({"payment": {"by": "card", "iban": "X"}}, "payment.iban: is not a field"),
    ],
)
def test_a_refusal_names_the_field(arguments, message):
    said = refusal(Schema(ORDER, "schema"), {"id": "A", **arguments})
    assert said.startswith(f"arguments.{message}")


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ({**LINE, "additionalProperties": True}, {"x": {"y": 1}}),
        ({"items": {**LINE, "additionalProperties": {}}}, [{"x": 1}]),
        ({"allOf": [LINE], "unevaluatedProperties": True}, {"x": 1}),
        ({"type": "object", "properties": {}}, {"x": 1}),
        ({**LINE, "required": ["x"]}, {"x": 1}),
        ({**LINE, "dependentSchemas": {"n": {"properties": {"x": {}}}}}, {"n": 1, "x": 1}),
        ({"anyOf": [LINE, {"type": "object"}]}, {"x": 1}),
        ({"anyOf": [{"type": "integer"}, {"type": "number"}]}, 1.0),
        ({"enum": [1.0]}, 1),
        ({"multipleOf": 0.01}, 19.99),
        ({"format": "date-time"}, "2026-03-01 12:00"),
        ({"format": "email"}, "Accounts <accounts@example.com>"),
    ],
)
def test_what_the_schema_allows_is_accepted(part, value):
    assert of(part).validate({"v": value}) == {"v": value}


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^[\p{L}\p{N} ]+$", "Müller 株式会社 2", "a.b"),
        (r"^(?<twice>.)\k<twice>$", "aa", "ab"),
        (r"^(?!x)\u{1F600}$", "😀", "😀\n"),
        (r"^[^]$", "\n", "ab"),
        (r"^[^\w]$", "é", "e"),
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^{a}$", "{a}", "a"),
        # As Python reads them.
        (r"^\w+$", "Müller", "a b"),
        (r"^.+$", "a\rb", "a\nb"),
        (r"\A(?P<twice>a{,2})-(?P=twice)\Z", "aa-aa", "aa-a"),
        (r"(?m)\Ab$", "b\nc", "a\nb"),
        (r"^[]a]+$", "]a", "b"),
        (r"(?im)^(?!x)b$", "a\nB\nc", "ab"),
    ],
)
def test_a_pattern_holds_for_values_and_for_names(pattern, good, bad):
    values = of({"pattern": pattern})
    names = of({"patternProperties": {pattern: {}}, "additionalProperties": False})
    assert values.validate({"v": good}) == {"v": good}
    assert names.validate({"v": {good: 1}}) == {"v": {good: 1}}
    assert refusal(values, {"v": bad}) == f"arguments.v: must match {json.dumps(pattern)}"
    assert "is not a field" in refusal(names, {"v": {bad: 1}})


@pytest.mark.parametrize(
    ("root", "part", "good", "bad"),
    [
        ({"$schema": DRAFT_4}, {"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({}, {"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({}, {"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"$schema": DRAFT_7}, {"dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
        (
            {"$schema": DRAFT_7, "definitions": {"n": {"type": "integer"}}},
            {"$ref": "#/definitions/n", "maximum": 1},
            2,
            "2",
        ),
        ({"$defs": {"n": {"$anchor": "n", "type": "integer"}}}, {"$ref": "#n"}, 2, "2"),
        ({"$defs": {"n": {"$id": "n.json", "type": "integer"}}}, {"$ref": "n.json"}, 2, "2"),
        ({"components": {"a/b c": {"type": "integer"}}}, {"$ref": "#/components/a~1b%20c"}, 2, "2"),
    ],
)
def test_each_draft_and_kind_of_reference_is_read_as_it_was_meant(root, part, good, bad):
    schema = of(part, root)
    assert schema.validate({"v": good}) == {"v": good}
    assert refusal(schema, {"v": bad}).startswith("arguments.v")


def test_a_whole_float_becomes_an_integer_only_where_one_is_asked_for():
    schema = Schema(ORDER, "schema", whole_floats=True)
    given = {"id": "A", "count": 1.0, "size": 2.0, "weight": 3.0, "extra": {"n": 4.0}}
    assert json.dumps(schema.validate(given)) == json.dumps(
        {"id": "A", "count": 1, "size": 2, "weight": 3.0, "extra": {"n": 4}}
    )
    for inexact in (1.5, 1e23):
        assert "count: must be of type" in refusal(schema, {"id": "A", "count": inexact})


# Each of these takes hours if it is checked naively, so the suite's timeout is what fails them.
@pytest.mark.extended
@pytest.mark.parametrize(
    ("part", "value", "message"),
    [
        ({"pattern": "^([A-Za-z0-9]+ ?)+$"}, "a" * 44 + ".", "must match"),
        ({"pattern": r"(?=.*[A-Z])(?=.*\d).{8,}"}, "a" * 1_000_000, "takes too long"),
        ({"not": {"pattern": r"^(a+)+\1$"}}, "a" * 60 + ".", "takes too long"),
        ({"uniqueItems": True}, [{"a": n % 20_000} for n in range(20_001)], "same item twice"),
        ({"uniqueItems": True}, [2**70 + n % 40_000 for n in range(40_001)], "same item twice"),
    ],
    ids=["nested repeats", "lookahead", "under not", "objects", "large integers"],
)
def test_a_costly_check_ends_in_a_refusal(part, value, message):
    assert message in refusal(of(part), {"v": value})


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf", "allOf"])
def test_branches_at_every_level_of_a_deep_value_are_not_tried_in_every_combination(keyword):
    node = {"type": "object", "properties": {"a": {"$ref": "#/properties/v"}}}
    value = "not an object"
    for _ in range(30):
        value = {"a": value}
    schema = of({keyword: [{**node, "maxProperties": n} for n in (1, 2, 3)]})
    assert refusal(schema, {"v": value}).startswith("arguments.v")


def test_defaults_that_never_end_refuse_the_arguments():
    assert "cannot be checked" in refusal(of({"$ref": "#", "default": {}}), {})


def test_only_the_order_of_undeclared_keys_is_recorded_and_it_can_be_restored():
    given = {
        "id": "A",
        "count": 1,
        "by_name": {"a": {}, "b": {}},
        "loose": {"z": 1, "n": 1, "y": 1},
        "anything": {"a/b": [{"tenant": 1, "created": -1}]},
    }
    order = Schema(ORDER, "schema").order_of(given)
    assert order == {"/loose": ["z", "y"], "/anything/a~1b/0": ["tenant", "created"]}
    restored = in_order(json.loads(json.dumps(given, sort_keys=True)), order)
    assert list(restored["anything"]["a/b"][0]) == ["tenant", "created"]


def test_a_schema_without_properties_takes_no_arguments():
    schema = Schema({"type": "object"}, "schema")
    assert schema.published()["additionalProperties"] is False
    assert "is not a field" in refusal(schema, {"a": 1})


@pytest.mark.parametrize(
    "root", [{"additionalProperties": True}, {"allOf": [{"properties": {"x": {}}}]}]
)
def test_the_published_schema_forbids_nothing_that_is_accepted(root):
    schema = of({}, root)
    assert schema.validate({"x": 1}) == {"x": 1}
    assert schema.published() == schema.document


def test_a_remote_reference_is_refused_and_never_fetched(provider):
    with pytest.raises(InvalidInput, match="not a pointer into this same schema"):
        of({"$ref": f"{provider.url}/a.json"})
    with pytest.raises(InvalidInput, match="not a pointer into this same schema"):
        of({"$ref": "a.json"}, {"$id": f"{provider.url}/"})
    assert of({}, {"$schema": f"{provider.url}/meta"}).validate({"v": 1}) == {"v": 1}
    assert provider.requests == []


def test_a_reference_that_goes_round_in_a_circle_demands_nothing():
    assert Schema({"type": "object", "$ref": "#"}, "schema").validate({}) == {}


def test_a_mistake_in_a_schema_is_named_by_its_path_and_not_by_its_value():
    with pytest.raises(InvalidInput) as raised:
        of({"minimum": "secret"})
    assert str(raised.value) == 'schema.properties.v.minimum: must be of type "number"'


def test_the_name_of_a_dialect_must_be_text():
    with pytest.raises(InvalidInput, match=r"\$schema"):
        Schema({"type": "object", "$schema": 7}, "schema")


def test_a_rounded_number_in_a_replay_or_a_read_is_checked_as_a_number():
    schema = Schema({"type": "object", "properties": {"n": {"type": "number", "maximum": 60}}}, "s")
    assert schema.validate(canonical.parse(b'{"n": 52.520008000000004123}')) == {
        "n": 52.520008000000004
    }
    with pytest.raises(InvalidInput, match=r"arguments\.n"):
        schema.validate(canonical.parse(b'{"n": 62.520008000000004123}'))
