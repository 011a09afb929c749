"""What a person is told about a value that the schema refuses."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

import pydantic
import pytest
from django.http import QueryDict
from pydantic import Field

import approvals
from approvals.connectors.schemas import Schema
from approvals.web.plan.amend_form import AmendForm
from effects.errors import InvalidInput

IDENTIFIER = r"^[A-Za-z0-9_-]{1,8}$"
IBAN = r"^[A-Z]{2}\d{2}[A-Z0-9]{4,30}$"


def with_model(annotation):
    model = pydantic.create_model("Model", __base__=approvals.Arguments, v=(annotation, ...))
    return type("Sample", (approvals.Action,), {"Arguments": model})()


def with_schema(declared):
    schema = Schema({"type": "object", "properties": {"v": {"title": "V", **declared}}}, "schema")
    methods = {"schema": lambda _: schema.published(), "validate": lambda _, a: schema.validate(a)}
    return type("Sample", (approvals.Action,), methods)()


def amend(action, value, typed, name="v"):
    posted = QueryDict(mutable=True)
    field = AmendForm(action, {"v": value}, posted).root.named(name).field
    posted[f"argument-{field}"] = typed
    form = AmendForm(action, {"v": value}, posted)
    return (
        form.arguments["v"]
        if form.check()
        else {n.name: words for n, words in form.refused.items()}
    )


@pytest.mark.parametrize("source", ["pydantic", "JSON Schema"])
@pytest.mark.parametrize(
    ("pattern", "typed", "words"),
    [
        (IDENTIFIER, "SUP-42 ", "ends with a space. Remove it"),
        (IDENTIFIER, "\u00a0SUP-42", "starts with a space. Remove it"),
        (IDENTIFIER, "SUP\u200b42", r"holds a hidden character: SUP\u200B42. Type it afresh"),
        (IDENTIFIER, "SUP/42", 'cannot contain "/"'),
        (IDENTIFIER, "SUP-42-42", "must have 1 to 8 characters, and has 9"),
        (IDENTIFIER, "", "must be filled in"),
        (r"^\d{5}$", "1234", "must have 5 characters, and has 4"),
        (IBAN, "DE89 3704 0044", "cannot contain spaces"),
        (IBAN, "de8937040044", "must be in capital letters"),
        (IBAN, "8937040044", "is not written in the way that the action requires"),
    ],
)
def test_a_pattern_is_never_the_message(source, pattern, typed, words):
    if source == "pydantic":
        action = with_model(Annotated[str, Field(pattern=pattern)])
    else:
        action = with_schema({"type": "string", "pattern": pattern})
    assert amend(action, "x", typed) == {"v": f"V {words}."}
    with pytest.raises(InvalidInput) as refusal:  # An agent can use the pattern.
        action.validate({"v": typed})
    assert pattern[:2] in refusal.value.message


@pytest.mark.parametrize(
    ("annotation", "value", "typed", "words"),
    [
        (Annotated[int, Field(gt=0)], 1, "0", "must be more than 0"),
        (Annotated[float, Field(le=100)], 1.0, "101", "must be at most 100"),
        (Annotated[int, Field(multiple_of=6)], 6, "7", "must be a multiple of 6"),
        (Annotated[str, Field(max_length=1)], "a", "ab", "can have at most 1 character"),
        (int, 1, "2.5", "must be a whole number such as 1200"),
        (int, 1, "", "must be filled in"),
        (date, "2026-01-01", "31.03.2026", "must be a date such as 2026-03-31"),
        (
            date,
            "2026-01-01",
            "2026-03-31 ",
            "ends with a space. It must be a date such as 2026-03-31",
        ),
        (UUID, "x", "y", "must be a UUID such as 123e4567-e89b-12d3-a456-426614174000"),
        (pydantic.HttpUrl, "x", "y", "must be a web address such as https://example.com/page"),
        (Decimal, "1.5", "one", "must be a number such as 1200.5"),
        (
            Annotated[Decimal, Field(decimal_places=1)],
            "1",
            "1.25",
            "can have at most 1 decimal place",
        ),
        (
            pydantic.AwareDatetime,
            "x",
            "2026-03-31T10:00:00",
            "needs a time zone, as in 2026-03-31T14:30:00+01:00",
        ),
        (Literal["a", "b"], "a", '"c"', "must be 'a' or 'b'"),
    ],
)
def test_pydantics_other_rules(annotation, value, typed, words):
    assert amend(with_model(annotation), value, typed) == {"v": f"V {words}."}


@pytest.mark.parametrize(
    ("schema", "value", "typed", "words"),
    [
        ({"type": "integer", "minimum": 1}, 1, "0", "must be at least 1"),
        ({"type": "integer"}, 1, "1.5", "must be a whole number such as 1200"),
        ({"type": ["integer", "null"]}, 1, "true", "must be a whole number such as 1200 or empty"),
        ({"type": "string", "minLength": 2}, "ab", "a", "needs at least 2 characters"),
        (
            {"type": "string", "format": "email"},
            "x",
            "y",
            "must be an email address such as name@example.com",
        ),
        ({"enum": ["a", "b", 3]}, "a", '"c"', 'must be "a", "b" or 3'),
        (
            {"type": "string", "not": {"const": "b"}},
            "a",
            "b",
            "is a value that the action does not take",
        ),
        ({"type": "array", "uniqueItems": True}, [], "[1, 1]", "has the same line twice"),
    ],
)
def test_json_schemas_other_rules(schema, value, typed, words):
    assert amend(with_schema(schema), value, typed) == {"v": f"V {words}."}


def test_a_refusal_inside_a_tagged_union_finds_its_cell():
    class Card(approvals.Arguments):
        kind: Literal["card"]
        last: Annotated[str, Field(pattern=r"^\d{4}$")]

    class Cash(approvals.Arguments):
        kind: Literal["cash"]

    action = with_model(list[Annotated[Card | Cash, Field(discriminator="kind")]])
    value = [{"kind": "cash"}, {"kind": "card", "last": "1234"}]
    assert amend(action, value, "12x4", "v.1.last") == {"v.1.last": 'last cannot contain "x".'}


@pytest.mark.parametrize(
    ("kind", "typed", "value"),
    [
        *((int, typed, 1200) for typed in (" 1200 ", "1 200", "1\u202f200", "+01200", "1'200")),
        (int, "\uff11\uff12", 12),
        (int, "\u22125", -5),
        (int, str(2**70), 2**70),
        (float, "2,5", 2.5),
        (float, ".5", 0.5),
        (float, "0,125", 0.125),
        (float, "1e3", 1000.0),
        (int, "1.200", {"v": "Enter a whole number with no separator, such as 1200."}),
        (float, "1,200", {"v": "Did you mean 1200 or 1.200? Type it that way."}),
        (int, "1 2", {"v": "Enter a whole number such as 1200."}),
    ],
)
def test_a_number_is_read_as_people_type_it_and_never_guessed(kind, typed, value):
    assert amend(with_model(kind), 7, typed) == value
