import pytest

from approvals.connectors.schemas import Schema

TEXT, NULL = {"type": "string"}, {"type": "null"}
ONE, TWO = ({"properties": {"n": {"default": n}}} for n in (1, 2))
DEFINITIONS = {
    "text": TEXT,
    "line": {"type": "object", "properties": {"n": {"type": "integer", "default": 1}}},
    "tree": {"properties": {"next": {"$ref": "#/$defs/tree"}}},
    "with_default": {"default": 1},
}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def meaning(part, root=(), **options):
    document = {"type": "object", "$defs": DEFINITIONS, "properties": {"v": part}, **dict(root)}
    return Schema(document, "schema", **options).meaning


@pytest.mark.parametrize(
    "spellings",
    [
        [TEXT, TEXT | {"title": "T", "description": "D", "examples": ["a"], "x-hint": 1}],
        [TEXT, ref("text"), {"allOf": [ref("text")]}, {"type": ["string"], "minLength": 0}],
        [TEXT, TEXT | {"default": None}, TEXT | {"format": "textarea"}],
        [TEXT | {"maxLength": 3}, ref("text") | {"maxLength": 3.0}],
        [{"required": ["a", "b"]}, {"required": ["b", "a"]}],
        [
            {"enum": ["a", "b"]},
            TEXT | {"enum": ["b", "a"]},
            {"oneOf": [{"const": c} for c in "ab"]},
        ],
        [{"type": ["null", "string"]}, {"anyOf": [TEXT, NULL]}, {"oneOf": [NULL, ref("text")]}],
        [{"enum": ["a", None]}, {"anyOf": [TEXT | {"const": "a"}, NULL]}],
        [DEFINITIONS["line"] | {"type": ["object", "null"]}, {"anyOf": [NULL, ref("line")]}],
        [{"anyOf": [TEXT, ref("line"), NULL]}, {"anyOf": [NULL, {"anyOf": [ref("line"), TEXT]}]}],
        [{"additionalProperties": True}, {"additionalProperties": {}}],
        [{"type": "array"}, {"type": "array", "items": {}, "uniqueItems": False}],
        [{"prefixItems": [TEXT], "items": False}, {"items": [TEXT], "additionalItems": False}],
        [{"exclusiveMinimum": 1}, {"minimum": 1, "exclusiveMinimum": True}],
        [ref("tree"), {"properties": {"next": {"properties": {"next": ref("tree")}}}}],
    ],
)
def test_equal_schemas_mean_the_same(spellings):
    assert len({meaning(part) for part in spellings}) == 1


@pytest.mark.parametrize(
    "root",
    [
        {"$schema": "http://json-schema.org/draft-07/schema#"},
        {"additionalProperties": False},
        {"required": [], "$defs": {}},
    ],
)
def test_the_top_may_be_spelled_differently_too(root):
    assert meaning(TEXT, root) == meaning(TEXT)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (TEXT, TEXT | {"default": "a"}),
        (TEXT, TEXT | {"format": "date"}),
        (TEXT, {"type": ["string", "null"]}),
        ({"default": 1}, {"default": 1.0}),
        ({"default": 1}, ref("with_default")),
        ({"const": 1}, {"const": True}),
        ({"const": {"title": "a"}}, {"const": {"title": "b"}}),
        ({"properties": {"title": TEXT}}, {"properties": {"description": TEXT}}),
        (ONE, ONE | {"additionalProperties": True}),
        ({"anyOf": [ONE, TWO]}, {"anyOf": [TWO, ONE]}),
        ({"anyOf": [{"minimum": 1}, NULL]}, {"oneOf": [{"minimum": 1}, NULL]}),
        ({"type": ["string", "null"], "enum": ["a"]}, {"enum": ["a", None]}),
        ({"prefixItems": [TEXT, NULL]}, {"prefixItems": [NULL, TEXT]}),
        (ONE | {"additionalProperties": False}, {"allOf": [ONE], "additionalProperties": False}),
    ],
)
def test_a_change_to_what_is_accepted_or_to_a_default_changes_the_meaning(first, second):
    assert meaning(first) != meaning(second)


def test_the_digest_stays_the_same_because_versions_rest_on_it():
    assert meaning({"anyOf": [ref("line"), ref("tree"), NULL]}).startswith("2385b75eae3cbfc6")
