import jsonschema
import pytest

import approvals
from approvals.agents import ActionInfo
from approvals.agents.tools import ActionTool
from effects import InvalidInput


class Line(approvals.Arguments):
    quantity: int


class Order(approvals.Arguments):
    line: Line


class Clashing(Order):
    operation_id: int


class Tree(approvals.Arguments):
    below: list["Tree"]


ROOTED = {
    "type": "object",
    "properties": {"below": {"type": "array", "items": {"$ref": "#"}}},
    "additionalProperties": False,
}


def tool_for(schema):
    action = ActionInfo(
        name="a", version="1", title="A", description="", read_only=False, arguments_schema=schema
    )
    return ActionTool(action, {"operation_id": {"type": "string"}})


@pytest.mark.parametrize(
    ("schema", "flat", "good", "bad"),
    [
        (Order.model_json_schema(), True, {"line": {"quantity": 1}}, {"line": {"quantity": "1"}}),
        (
            Clashing.model_json_schema(),
            False,
            {"operation_id": 7, "line": {"quantity": 1}},
            {"operation_id": 7, "line": {"quantity": "1"}},
        ),
        (Tree.model_json_schema(), False, {"below": [{"below": []}]}, {"below": [{"x": 1}]}),
        (ROOTED, False, {"below": [{"below": []}]}, {"below": [{"operation_id": "one"}]}),
        ({"type": "object", "maxProperties": 1}, False, {"a": 1}, {"a": 1, "b": 2}),
    ],
)
def test_a_tool_takes_what_its_action_takes_and_an_id(schema, flat, good, bad):
    tool = tool_for(schema)
    validator = jsonschema.Draft202012Validator(tool.schema)

    def call(arguments):
        return {"operation_id": "one"} | (arguments if flat else {"arguments": arguments})

    assert validator.is_valid(call(good))
    assert not validator.is_valid(call(bad))
    assert tool.split(call(good)) == (good, {"operation_id": "one"})


def test_a_field_beside_nested_arguments_does_not_vanish():
    with pytest.raises(InvalidInput, match="below"):
        tool_for(ROOTED).split({"operation_id": "one", "arguments": {}, "below": []})
