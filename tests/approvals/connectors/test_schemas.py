import pytest

from approvals.connectors.schemas import Schema
from effects.errors import InvalidInput

LINE = {"type": "object", "properties": {"n": {"type": "integer", "default": 1}}}
ORDER = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"line": LINE},
    "required": ["id"],
    "properties": {
        "id": {"type": "string", "pattern": "^[A-Z]+$"},
        "count": {"type": "integer", "minimum": 1},
        "size": {"enum": [1, 2]},
        "day": {"type": "string", "format": "date"},
        "note": {"type": "string", "default": None},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
        "extra": {"anyOf": [{"$ref": "#/$defs/line"}, {"type": "null"}]},
        "both": {"allOf": [LINE, {"properties": {"m": {}}}]},
        "by_name": {"type": "object", "additionalProperties": LINE},
        "loose": {**LINE, "additionalProperties": True},
        "anything": {"type": "object"},
        "parent": {"$ref": "#"},
    },
}


def validate(**arguments):
    schema = Schema(ORDER, "schema")
    return schema.with_defaults(schema.validate({"id": "A", **arguments}))


def test_defaults_are_applied_at_every_level():
    given = {"lines": [{}], "extra": {}, "both": {"m": 2}, "by_name": {"a": {}}}
    assert validate(**given, anything={"a": 1}) == {
        "id": "A",
        "lines": [{"n": 1}],
        "extra": {"n": 1},
        "both": {"m": 2, "n": 1},
        "by_name": {"a": {"n": 1}},
        "anything": {"a": 1},
    }
    assert given["lines"] == [{}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 1.0}, 'count: must be of type "integer"'),
        ({"count": True}, 'count: must be of type "integer"'),
        ({"count": 0}, "count: must be at least 1"),
        ({"size": 1.0}, "size: must be one of [1, 2]"),
        ({"id": "A\n"}, "id: must match"),
        ({"id": "A\x00"}, "id: contains a NUL"),
        ({"day": "2026-02-30"}, "day: must have the format"),
        ({"parent": {"id": "B", "count": 1.0}}, "parent.count: must be of type"),
        ({"parent": {}}, "parent.id: is required"),
        ({"other": 1}, "other: is not a field"),
        ({"lines": [{}, {"x": 1}]}, "lines.1.x: is not a field"),
        ({"extra": {"x": 1}}, "extra.x: is not a field"),
        ({"both": {"x": 1}}, "both.x: is not a field"),
        ({"by_name": {"a": {"x": 1}}}, "by_name.a.x: is not a field"),
    ],
)
def test_a_refusal_names_the_field(arguments, message):
    with pytest.raises(InvalidInput) as raised:
        validate(**arguments)
    assert str(raised.value).startswith(f"arguments.{message}")


def test_a_schema_without_properties_takes_no_arguments():
    schema = Schema({"type": "object"}, "schema")
    assert schema.published()["additionalProperties"] is False
    with pytest.raises(InvalidInput, match="is not a field"):
        schema.validate({"a": 1})


def test_a_remote_reference_is_refused_and_never_fetched(provider):
    document = {"type": "object", "properties": {"a": {"$ref": f"{provider.url}/a.json"}}}
    with pytest.raises(InvalidInput, match="not a pointer into this same schema"):
        Schema(document, "schema")
    assert provider.requests == []


def test_a_reference_that_goes_round_in_a_circle_demands_nothing():
    assert Schema({"type": "object", "$ref": "#"}, "schema").validate({}) == {}


def test_a_mistake_in_a_schema_is_named_by_its_path_and_not_by_its_value():
    with pytest.raises(InvalidInput) as refusal:
        Schema({"type": "object", "properties": {"count": {"minimum": "secret"}}}, "schema")
    assert str(refusal.value) == 'schema.properties.count.minimum: must be of type "number"'


def test_the_name_of_a_dialect_must_be_text():
    with pytest.raises(InvalidInput, match=r"\$schema"):
        Schema({"type": "object", "$schema": 7}, "schema")
