"""Amending lists and objects cell by cell."""

import json
from html import unescape

import pytest
from django.contrib.sessions.models import Session
from django.http import QueryDict
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.lifecycle import propose
from approvals.models import Plan
from approvals.web.plan.amend_form import AmendForm
from effects import canonical
from tests.approvals.connectors.conftest import define  # noqa: F401
from tests.approvals.web.reading import words
from tests.fixtures.amending import ASK_ALL, LinedOrder

INVOICE = """
[actions.invoice]
money = { amount = "total", currency = "EUR", unit = "major" }
lines = { at = "/rows", quantity = "hours", price = "rate" }
send.url = "http://127.0.0.1:9/invoices"

[actions.invoice.schema]
type = "object"
required = ["total", "rows"]
properties.total = { type = "string" }
properties.rows = { type = "array", items = { "$ref" = "#/$defs/row" } }
properties.labels = { type = "object", additionalProperties = { type = "string" } }
properties.part = { "$ref" = "#/$defs/part" }

[actions.invoice.schema."$defs".row]
type = "object"
required = ["kind", "rate", "hours", "codes"]
properties.kind = { const = "work" }
properties.rate = { type = "number", title = "Hourly rate" }
properties.hours = { type = "number" }
properties.text = { type = "string", minLength = 1 }
properties.codes = { type = "array", items = { type = "integer" } }

[actions.invoice.schema."$defs".part]
type = "object"
properties.name = { type = "string" }
properties.part = { "$ref" = "#/$defs/part" }
"""
ROW = {"kind": "work", "rate": 80.0, "hours": 1, "codes": [2**70]}


@pytest.fixture
def invoice(gateway, define):  # noqa: F811
    define(INVOICE)
    gateway.activate(ASK_ALL)

    def invoice(**arguments):
        arguments = {"total": "80.00", "rows": [ROW], **arguments}
        return propose.propose(gateway.agent, "invoice", "invoice", arguments)[0]

    return invoice


def test_a_list_of_objects_is_a_grid_with_the_schemas_titles_in_its_order(lined_order, amending):
    form = amending(lined_order(extra={"a": [1]}))
    assert "Line Article Quantity Unit price (EUR) Remove" in words(form.response)
    assert [form[f"lines.1.{name}"] for name in ("sku", "quantity", "price_minor")] == [
        *("A2", "1", "10.00")
    ]
    assert "JSON" not in words(form.response)
    assert "In cents" not in words(form.response)  # The schema says so, but euros are typed.


def test_lines_are_edited_removed_and_added_in_one_amendment(lined_order, amending):
    form = amending(lined_order()).type("lines.2.quantity", "4").tick("lines.0")
    form.press("add", "lines").press("add", "lines")  # The second is left blank.
    form.type("lines.3.sku", "REBATE").type("lines.3.quantity", "1")
    assert form.type("lines.3.price_minor", "-1 250,50 €").save()["lines"] == [
        {"sku": "A2", "quantity": 1, "price_minor": 1000},
        {"sku": "A3", "quantity": 4, "price_minor": 1000},
        {"sku": "REBATE", "quantity": 1, "price_minor": -125_050},
    ]


def test_a_removal_can_be_taken_back_with_what_was_typed_in_the_line(lined_order, amending):
    form = amending(lined_order()).type("lines.0.quantity", "two").tick("lines.0")
    form.press().press("step", "edit").tick("lines.0")
    assert form.refusals() == {"lines.0.quantity": "Enter a whole number such as 1200."}
    assert form["lines.0.quantity"] == "two"


def test_a_refusal_finds_its_cell_though_earlier_lines_are_removed(lined_order, amending):
    form = amending(lined_order()).tick("lines.0").type("lines.2.sku", "A3 ")
    assert form.refusals() == {"lines.2.sku": "Article ends with a space. Remove it."}
    assert (form.response.status_code, form["lines.2.sku"]) == (422, "A3 ")
    assert 'id="id_argument-lines.2.sku_error">Article ends' in form.response.text
    assert "remove-lines.0" in form.inputs.values


def test_a_half_filled_line_and_an_emptied_table_are_refused(lined_order, amending):
    form = amending(lined_order(1)).press("add", "lines").type("lines.1.sku", "B")
    assert form.refusals() == {"lines.1.quantity": "Quantity must be filled in."}
    assert form.tick("lines.0").tick("lines.1").refusals() == {
        "lines": "Lines needs at least 1 line."
    }


def test_the_button_that_enter_presses_shows_the_difference(lined_order, amending):
    form = amending(lined_order()).type("lines.0.quantity", "x")
    assert form.inputs.buttons[0] == form.press().inputs.buttons[0] == ("step", "review")


def test_the_total_of_the_lines_changes_the_amount_only_when_asked(lined_order, amending):
    form = amending(lined_order())
    assert "The lines add up to EUR 30.00, as does the amount." in words(form.response)
    form.type("lines.0.quantity", "200").press()
    assert "add up to EUR 2,020.00, but the amount is EUR 30.00." in words(form.response)
    assert form.press("step", "edit")["amount_minor"] == "30.00"
    form.type("amount_minor", "?").press("step", "use-total")
    assert (form["amount_minor"], form.save()["amount_minor"]) == ("2,020.00", 202_000)


def test_no_total_is_claimed_while_a_line_cannot_be_read(lined_order, amending):
    form = amending(lined_order()).type("lines.0.price_minor", "$5").press("step", "use-total")
    assert "The lines cannot be added up" in words(form.response)
    assert "$ stands for another currency" in words(form.response)


def test_a_total_with_three_decimals_is_not_ambiguous(lined_order, amending):
    form = amending(lined_order(currency="KWD")).tick("lines.0").press("step", "use-total")
    assert form.save()["amount_minor"] == 2000


def test_another_currency_keeps_the_figure_of_prices_on_every_page(lined_order, amending):
    form = amending(lined_order(60))
    assert list(form.type("currency", "yen").refusals()) == ["currency"]
    saved = form.type("currency", "JPY").save()
    assert (saved["amount_minor"], {line["price_minor"] for line in saved["lines"]}) == (600, {10})


def test_objects_and_lists_of_single_values_are_fields(lined_order, amending):
    form = amending(lined_order(tags=["a", "b"])).press("add", "deliver_to").press("add", "tags")
    form.type("deliver_to.street", "Rue 1").type("deliver_to.country", '"FR"')
    saved = form.tick("tags.0").type("tags.2", "c").save()
    assert (saved["deliver_to"], saved["tags"]) == (
        {"street": "Rue 1", "country": "FR"},
        ["b", "c"],
    )


def test_an_optional_object_can_be_removed(lined_order, amending):
    form = amending(lined_order(deliver_to={"street": "Weg 2"}))
    assert form.tick("deliver_to").save()["deliver_to"] is None


def test_a_value_with_no_schema_takes_its_shape_from_itself(lined_order, amending):
    form = amending(lined_order(extra=[{"n": 1, "a.b": "1"}, {"n": 2.5, "ok": True}]))
    dotted = f"~{canonical.digest('a.b')[:12]}"
    form.press("add", "extra").type(f"extra.2.{dotted}", "7").type("extra.2.n", "1,5")
    assert form.type("extra.0.ok", "false").save()["extra"] == [
        {"n": 1, "a.b": "1", "ok": False},
        {"n": 2.5, "ok": True},
        {"n": 1.5, "a.b": "7"},
    ]


@pytest.mark.extended
def test_one_quantity_among_5000_lines(lined_order, amending):
    plan = lined_order(5000)
    form = amending(plan).type("lines.0.quantity", "2").press("show", "lines.50")
    assert "Lines 51 to 100 of 5,000" in words(form.response)
    form.type("lines", "a4321", prefix="find-").press().type("lines.4320.quantity", "0")
    form.type("lines", "1", prefix="find-").press()
    assert (form["lines.0.quantity"], len(form.response.content) < 100_000) == ("2", True)

    assert list(form.refusals()) == ["lines.4320.quantity"]  # The page turns to it.
    form.type("lines.4320.quantity", "7").press()
    assert json.loads(form.inputs.values["carried"]) == {
        "argument-lines.0.quantity": "2",
        "argument-lines.4320.quantity": "7",
    }
    assert len(json.dumps(form.inputs.values)) < 600
    expected = plan.document.arguments
    expected["lines"][0]["quantity"], expected["lines"][4320]["quantity"] = 2, 7
    assert form.press("step", "edit").save() == expected


def test_a_search_that_finds_no_line_says_so(lined_order, amending):
    form = amending(lined_order(60)).type("lines", "61", prefix="find-").press()
    assert 'No line has the number or the text "61".' in words(form.response)


def nested(depth, width):
    value = list(range(width))
    for _ in range(depth):
        value = {"a": 1, "deeper": value, **{f"k{n}": [n] * 60 for n in range(3)}}
    return value


LARGE = {
    "a long list": [0] * 5000,
    "a wide map": {f"k{n}": n for n in range(5000)},
    "a square": [[0] * 80] * 80,
    "wide lines": [{f"k{n}": n for n in range(700)}] * 3,
    "lines with lists": [{"a": 1, "b": [{"c": 1, "d": 2}] * 40}] * 55,
    "deep": nested(27, 500),
}


@pytest.mark.extended
@pytest.mark.parametrize("extra", LARGE.values(), ids=LARGE)
def test_a_page_of_any_large_plan_can_be_sent_and_its_last_value_reached(
    lined_order, amending, settings, extra
):
    form = amending(lined_order(extra=extra))
    root = form.response.context["form"].root
    last = [node for node in root.walk() if not node.is_group][-1].name
    for _ in range(2):
        sent = len(form.inputs.values) + len(form.inputs.boxes)
        assert sent < settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
        assert len(form.response.content) < 500_000
        form.type("at", last, prefix="").press("step", "edit")
    changed = form.type(last, "123456").save()["extra"]
    assert canonical.encode(changed).count("123456") == 1


@pytest.mark.extended
def test_turning_the_pages_shows_every_line_once(lined_order, amending):
    form, seen = amending(lined_order(1, extra=[{"a": 1, "b": [1] * 12}] * 70)), []
    while True:
        (part,) = (
            each for each in form.response.context["form"].page.members if each.node.key == "extra"
        )
        seen += [line.node.key for line in part.members]
        if not part.next:
            break
        form.press("show", part.next.name)
    assert seen == list(range(70))


def test_an_action_of_a_file_keeps_absent_fields_numbers_and_order(invoice, amending):
    plan = invoice(rows=[ROW, ROW | {"text": "a\r\nb"}], labels={"z": " ", "a": "1"})
    amending(plan).type("rows.1.hours", "1,5").save()
    before, _, after = plan.canonical.rpartition('"hours":1')
    assert Plan.objects.get(predecessor=plan).canonical == f'{before}"hours":1.5{after}'


def test_a_provider_that_counts_in_major_units_is_typed_to_as_money(invoice, amending):
    form = amending(invoice()).press("add", "rows").type("rows.1.hours", "2")
    assert "Did you mean" in form.type("rows.1.rate", "1.250").refusals()["rows.1.rate"]
    saved = form.type("rows.1.rate", "1 250,50 €").press("step", "use-total").save()
    assert saved["rows"][1] == {"kind": "work", "rate": 1250.5, "hours": 2, "codes": []}
    assert saved["total"] == "2581.00"


def test_an_emptied_optional_cell_is_left_out(invoice, amending):
    form = amending(invoice(rows=[ROW | {"text": "x"}]))
    assert form.type("rows.0.text", "").save()["rows"] == [ROW]


def test_a_map_gains_and_loses_fields_and_keeps_its_order(invoice, amending):
    form = amending(invoice(labels={"z": "1", "m": "2", "a": "3"})).tick("labels.m")
    form.press("add", "labels").type("labels.0", "4")
    assert form.refusals() == {"labels.0": "Give the new field a name."}
    assert "already" in form.type("labels.0:key", "z").refusals()["labels.0"]
    labels = form.type("labels.0:key", "b c").save()["labels"]
    assert list(labels.items()) == [("z", "1"), ("a", "3"), ("b c", "4")]


def test_a_schema_that_refers_to_itself_opens_one_level_at_a_time(invoice, amending):
    form = amending(invoice()).press("add", "part").press("add", "part.part")
    assert form.type("part.part.name", "x").save()["part"] == {"part": {"name": "x"}}


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("lines", '[{"sku": "B", "quantity": 2, "price_minor": 5}]', None),
        ("freight_minor", "1250", 1250),  # Minor units, as they were under this name.
        ("extra", '"quoted"', "quoted"),
        ("deliver_to", '{"street": "Weg 2", "country": "FR"}', None),
    ],
)
def test_the_first_releases_form_is_still_read(lined_order, approver, name, typed, value):
    plan = lined_order(extra="text")
    arguments = plan.document.arguments
    fields = {f"argument-{key}": json.dumps(each, indent=2) for key, each in arguments.items()}
    fields |= {"argument-supplier": "S-1", "argument-currency": "EUR", "argument-deliver_to": ""}
    fields |= {"argument-amount_minor": "30.00", f"argument-{name}": typed}
    approver.post(
        plan.get_absolute_url() + "amend/", fields | {"digest": plan.digest, "step": "confirm"}
    )
    saved = Plan.objects.get(predecessor=plan).document.arguments
    assert saved == arguments | {name: value or json.loads(typed)}


def test_refused_json_from_the_first_releases_form_is_shown_again(lined_order, approver):
    url = lined_order().get_absolute_url() + "amend/"
    response = approver.post(url, {"argument-lines": '[{"sku": "B"}]'})
    assert '[{"sku": "B"}]</textarea>' in unescape(response.text)
    assert "Lines, line 1, quantity must be filled in." in words(response)


def test_money_beside_the_amount_is_typed_as_money(lined_order, amending):
    assert (
        amending(lined_order()).type("freight_minor:typed", "1250").save()["freight_minor"]
        == 125_000
    )


@pytest.mark.parametrize(
    "carried",
    ["{", "[]", '{"a": 1}', '{"added-lines": "x"}', '{"added-lines": "1001"}', '{"a": "\\ud800"}'],
)
def test_damaged_edits_are_never_half_applied(lined_order, amending, carried):
    form = amending(lined_order()).type("carried", carried, prefix="").type("supplier", "S-2")
    assert form.press().response.status_code == 422
    assert ("damaged" in words(form.response), form["supplier"]) == (True, "S-2")


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\x00"), max_size=6)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(TEXT | st.sampled_from(["a", "currency", "tax_minor"]), inner, max_size=4)
    ),
)


@pytest.mark.extended
@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.dictionaries(st.sampled_from([*LinedOrder.Arguments.model_fields, "a b"]), VALUES))
def test_a_form_that_comes_back_untouched_changes_nothing(arguments):
    shown = AmendForm(LinedOrder(), arguments, QueryDict())
    shown.lay_out()
    posted = QueryDict(mutable=True)
    for field in shown:
        posted[field.html_name] = field.value().replace("\r\n", "\n").replace("\n", "\r\n")
    returned = AmendForm(LinedOrder(), arguments, posted)
    assert (json.dumps(returned.arguments), returned.carried) == (json.dumps(arguments), "{}")
    assert returned.refused == {}


def test_money_is_in_the_currency_nearest_to_it(lined_order, amending):
    extra = {"currency": "JPY", "fees": [{"fee_minor": 5}, {"fee_minor": 5, "currency": "KWD"}]}
    form = amending(lined_order(extra=extra))
    assert (form["extra.fees.0.fee_minor"], form["extra.fees.1.fee_minor"]) == ("5", "0.005")
    saved = form.type("extra.currency", "USD").save()["extra"]
    assert [fee["fee_minor"] for fee in saved["fees"]] == [500, 5]


@pytest.mark.parametrize("field", ["fee_currency", "currency_code", "currencyCode"])
def test_the_form_reads_a_currency_as_the_page_does(lined_order, amending, field):
    plan = lined_order(extra={"fee_minor": 500, field: "JPY"})
    form = amending(plan)
    assert "JPY 500" in words(form.client.get(plan.get_absolute_url()))
    assert form["extra.fee_minor"] == "500"
    assert form.type("extra.fee_minor", "7").save()["extra"]["fee_minor"] == 7


def test_a_limit_on_money_is_given_as_money(lined_order, amending):
    assert amending(lined_order()).type("freight_minor:typed", "-5").refusals() == {
        "freight_minor": "Freight must be at least EUR 0.00."
    }


def test_an_ended_session_loses_no_edit_on_any_page(gateway, lined_order, amending):
    form = amending(lined_order(60)).type("lines.0.quantity", "2").press("show", "lines.50")
    form.tick("lines.51").type("lines.52.sku", "B").type("reason", "Wrong article", prefix="")
    Session.objects.all().delete()
    assert form.press().response.status_code == 302

    form.client.force_login(gateway.approver, backend="django.contrib.auth.backends.ModelBackend")
    form = amending(form.plan)
    assert "That was not recorded." in words(form.response)
    assert form.inputs.values["reason"] == "Wrong article"
    lines = form.save()["lines"]
    assert (len(lines), lines[0]["quantity"], lines[51]["sku"]) == (59, 2, "B")
