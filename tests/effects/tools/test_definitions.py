import pytest

from effects import json_schema
from effects.errors import InvalidInput


def test_an_integer_stays_strict_behind_a_reference_to_the_root():
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "properties": {"count": {"type": "integer"}, "child": {"$ref": "#"}},
    }
    validator = json_schema.validator(schema, "schema")
    assert validator.is_valid({"child": {"count": 5}})
    assert not validator.is_valid({"child": {"count": 5.0}})


def test_a_mistake_in_a_schema_is_named_by_its_path_and_not_by_its_value():
    with pytest.raises(InvalidInput) as refusal:
        json_schema.validator({"properties": {"count": {"minimum": "secret"}}}, "schema")
    assert str(refusal.value) == 'schema.properties.count.minimum: must be of type "number"'
