"""What the schema of an imported action accepts."""

import pytest

from approvals.connectors.catalogue import DefinitionError
from effects.errors import InvalidInput
from tests.approvals.connectors.openapi.documents import TEXT, WHOLE, fields, named, with_schemas

SCHEMAS = {
    "Tree": fields("name", name=TEXT, children={"type": "array", "items": named("Tree")}),
    "Record": fields("id", "name", id={"readOnly": True}, name=TEXT),
    "Code": {"type": "string", "maxLength": 3},
}


@pytest.mark.parametrize(
    ("version", "schema", "good", "bad"),
    [
        ("3.0.3", TEXT | {"nullable": True}, None, 1),
        ("3.0.3", {"enum": ["a", None], "nullable": True}, None, "b"),
        ("3.1.0", {"type": ["string", "null"]}, None, 1),
        ("3.1.0", {"const": None}, None, "a"),
        ("3.0.3", WHOLE | {"minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ("3.1.0", WHOLE | {"exclusiveMinimum": 0}, 1, 0),
        ("3.0.3", TEXT | {"example": "a", "xml": {}, "pattern": "("}, "a", 1),
        ("3.0.3", named("Code") | WHOLE, "abc", "abcd"),
        ("3.1.0", named("Code") | {"minLength": 2}, "ab", "a"),
        ("3.0.3", named("Record"), {"name": "a"}, {"name": "a", "id": 1}),
        ("3.0.3", {"allOf": [named("Record"), fields(n=WHOLE)]}, {"name": "a", "n": 1}, {"n": 1}),
        (
            "3.0.3",
            named("Tree"),
            {"name": "a", "children": [{"name": "b", "children": []}]},
            {"name": "a", "children": [{"name": "b", "children": [{}]}]},
        ),
        (
            "3.0.3",
            {"oneOf": [fields(a=TEXT), fields(a=TEXT, b=TEXT)], "discriminator": {}},
            {"a": "x"},
            {"a": 1},
        ),
    ],
)
def test_a_schema_keeps_its_meaning(load, version, schema, good, bad):
    action = load(with_schemas(fields(x=schema), version, **SCHEMAS))
    assert action.validate({"x": good}) == {"x": good}
    with pytest.raises(InvalidInput, match=r"arguments\.x"):
        action.validate({"x": bad})


def test_a_body_that_holds_itself_loads(load):
    tree = {"name": "a", "children": [{"name": "b"}]}
    assert load(with_schemas(named("Tree"), **SCHEMAS)).validate(tree) == tree


def test_a_rule_that_is_dropped_is_named(imported):
    text = imported(with_schemas(fields(x=TEXT | {"pattern": "("})))
    assert '# Not checked: pattern "(".' in text


def test_references_that_multiply_are_written_once(imported, load):
    levels = {f"L{n}": fields(a=named(f"L{n + 1}"), b=named(f"L{n + 1}")) for n in range(40)}
    document = with_schemas(named("L0"), **levels, L40=TEXT)
    assert len(imported(document)) < 20_000
    assert load(document).validate({"a": {"b": {}}}) == {"a": {"b": {}}}


def test_a_schema_may_lie_deeper_than_the_file_may_nest(load):
    schema = TEXT
    for _ in range(30):
        schema = fields(a=schema)
    assert load(with_schemas(schema)).validate({"a": {}}) == {"a": {}}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (named("Missing"), "points to nothing"),
        ({"$ref": "other.json#/Order"}, "Bundle the document into one file"),
        ({"allOf": [TEXT, WHOLE]}, "two types at once"),
        (fields(x="string"), "A schema is not an object"),
        (fields(**{f"field{n}": {"description": "word " * 80} for n in range(700)}), "too large"),
        (fields(**{f"field{n}": {"enum": ["x" * 1000]} for n in range(700)}), "too large"),
    ],
)
def test_a_schema_that_cannot_be_used_is_refused(imported, schema, cause):
    with pytest.raises(DefinitionError, match=cause):
        imported(with_schemas(schema))
