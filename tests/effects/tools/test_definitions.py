import pytest

from effects import InvalidInput, ToolDefinition


def test_a_tool_keeps_its_dialect_behind_a_reference_to_the_root():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"child": {"$ref": "#"}},
        "dependencies": {"amount": ["currency"]},
    }
    with pytest.raises(InvalidInput, match="'currency' is a dependency"):
        ToolDefinition("pay", schema, print).validate({"child": {"amount": 1}})


def test_a_mistake_in_a_tools_schema_is_quoted():
    with pytest.raises(InvalidInput, match="'strng' is not valid") as refusal:
        ToolDefinition("pay", {"properties": {"payee": {"type": "strng"}}}, print)
    assert refusal.value.field == "input_schema"
