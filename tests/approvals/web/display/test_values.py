import pytest

import approvals
from approvals.web import display
from tests.approvals.web.display.reading import drawn, parsed, unsaved
from tests.fixtures.displays import CHECK, EDITED, GOODS, VIEW, Order, Tool, lines_of


def hinted(**members):
    approvals.register(type("Hinted", (Tool,), members))


def order(goods=GOODS, **arguments):
    total = sum(quantity * price for *_, quantity, price in goods)
    given = {"supplier": "S", "lines": lines_of(goods), "amount_minor": total, "currency": "EUR"}
    return given | arguments


@pytest.fixture(autouse=True)
def _order():
    approvals.register(Order)


def test_lines_are_a_table_with_titles_in_the_schemas_order_and_money():
    root = drawn(order(), action="order")
    head, first, *_, total = root.all("tr")
    assert root.texts("dt") == ["Supplier", "Lines", "Amount amount_minor", "Currency"]
    assert head.texts("bdi") == ["SKU", "Description", "Quantity", "Unit price"]
    assert first.texts("td") == ["LT-14", "Laptop, 14 inch", "6", "EUR 1,899.00", "EUR 11,394.00"]
    assert total.texts("th", "td") == ["All the lines add up to", "EUR 32,307.00"]


def test_the_table_says_by_how_much_the_lines_miss_the_amount():
    *_, last = drawn(order(amount_minor=3_000_000), action="order").all("tr")
    assert last.texts("th", "td") == ["The lines are more by", "EUR 2,307.00"]


def test_with_no_hints_like_objects_are_a_table_and_unlike_ones_are_not():
    alike = drawn({"rows": [{"a": 1, "b": "1"}, {"a": 2}]})
    assert [row.texts("td") for row in alike.all("tr")][1:] == [["1", "1 text"], ["2", "absent"]]
    assert not any(drawn({"rows": [{"a": 1}, {"b": 2}, {"c": 3}]}).all("table"))


def test_a_price_is_money_by_its_name_only_beside_a_currency():
    hinted()
    assert drawn({"currency": "jpy", "rows": [{"fee_minor": 1899}]}).texts("data") == ["JPY 1,899"]
    assert drawn({"version_minor": 3}).texts("data") == []


def test_a_hint_names_the_currency_of_each_row():
    hinted(display={"/rows/*/fee": {"money": "/rows/*/in"}, "/cap": {"money": "KWD"}})
    rows = [{"fee": 150, "in": "USD"}, {"fee": 150, "in": "JPY"}, {"fee": 150, "in": "?"}]
    assert drawn({"rows": rows, "cap": 150}).texts("data") == ["KWD 0.150", "USD 1.50", "JPY 150"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("oldText", "newText"), ("old_string", "new_string"), ("before", "after"), ("OLD", "NEW")],
)
def test_an_old_and_new_pair_is_a_diff(old, new):
    root = drawn({"path": "views.py", "edits": [{old: VIEW, new: EDITED}]})
    assert "".join(each.text for each in root.all("del")).count(CHECK) == 1
    assert root.texts("b") == [', "tax"']
    assert "4 lines removed, 2 added" in root.text
    assert any(each.attributes.get("class") == "k" for each in root.all("span"))


def test_a_text_can_be_compared_with_a_fact():
    hinted(display={"/content": {"diff": "facts.present", "code": "python"}})
    root = drawn({"content": VIEW.replace(CHECK, "")}, {"present": VIEW})
    assert "".join(each.text for each in root.all("del")) == CHECK
    assert root.texts("summary") == ["16 unchanged lines", "16 unchanged lines"]
    assert not any(drawn({"content": VIEW}, {"present": None}).all("del", "ins"))


@pytest.mark.parametrize(
    ("old", "new", "ends"),
    [("a\n", "a\r\n", ["CRLF"]), ("a\n", "a", ["no line end"]), ("a\r\nb\r\n", "a\r\nc\r\n", [])],
)
def test_a_diff_names_line_ends_where_they_may_be_the_change(old, new, ends):
    root = drawn({"old": old, "new": new})
    assert [e.attributes["data-end"] for e in root.all() if "data-end" in e.attributes] == ends


@pytest.mark.parametrize(
    "arguments",
    [
        {"rows": [{"a": "x\u202ey"}]},
        {"rows": [{"x\u202ey": 1}]},
        {"path": "a.py", "text": "a = 1\n# x\u202ey\n"},
        {"old": "let a = xy", "new": "let a = x\u202ey"},
        {"sql": "SELECT 'x\u202ey'"},
    ],
)
def test_hidden_characters_are_escapes_in_every_view(arguments):
    assert drawn(arguments).texts("mark") == ["\\u202E"]


def changed(old, new):
    return parsed(display.changed_arguments(*(unsaved(x, action="order") for x in (old, new))))


def test_one_changed_quantity_among_thousands_of_lines_is_one_marked_row():
    goods = [(f"{n}", "", 1, 1) for n in range(3_500)]
    edited = [*goods[:2_000], ("2000", "", 7, 1), *goods[2_001:]]
    root = changed(order(goods), order(edited, amount_minor=3_500))
    (body,) = root.all("tbody")
    assert (body.texts("th"), root.texts("del", "ins")) == (["2001"], ["Before: 1", "After: 7"])
    assert "3,499 other items unchanged" in root.text


def test_a_line_that_is_added_or_removed_does_not_mark_those_after_it():
    root = changed(order(), order([*GOODS[1:], ("NEW", "Desk", 1, 5)], amount_minor=3_230_700))
    (body,) = root.all("tbody")
    assert body.texts("th") == ["1 removed", "12 added"]


def test_another_currency_changes_the_amount_too():
    root = changed(order([]) | {"amount_minor": 500}, order([], amount_minor=500, currency="JPY"))
    assert root.texts("data") == ["EUR 5.00", "JPY 500"]


@pytest.mark.extended
@pytest.mark.parametrize(
    "value",
    [
        [0] * 120_000,
        [[[[0]]]] * 28_000,
        [{"a": 0}] * 30_000,
        {f"{n:x}": 0 for n in range(27_000)},
        "\n" * 120_000,
        {"old": "a\nb\n" * 20_000, "new": "b\na\n" * 20_000},
        "a\x7f" * 120_000,
        {"x" * 100_000: ["a"] * 29_000},
        {"sql": "a;" * 45_000},
        {"path": "a.c", "text": "/*\n" * 10_000},
    ],
    ids=range(10),
)
def test_the_largest_plans_are_drawn_in_proportion(value):
    plan = unsaved({"value": value})
    assert len(display.contents(plan).arguments) < 2_000_000


def test_a_range_and_an_old_price_are_not_diffs():
    in_major = {"money": ("new_price", "EUR"), "amount_of": lambda self, _: (1250, "EUR")}
    hinted(**in_major, schema=lambda self: {"properties": {"new_price": {}}})
    root = drawn({"after": "2026", "before": "2027", "old_price": "9", "new_price": "12.50"})
    assert root.texts("data", "q") == ["EUR 12.50", "2026", "2027", "9"]


@pytest.mark.parametrize(
    ("extra", "amounts"),
    [
        ({"fee_minor": 500, "fee_currency": "USD"}, ["USD 5.00"]),
        ({"rows": [{"price_minor": 1000, "currency_code": "JPY"}]}, ["JPY 1,000"]),
        ({"rows": [{"price_minor": 1000, "currency": "points"}]}, []),
        ({"version_major": 1, "version_minor": 12}, []),
    ],
)
def test_money_is_not_given_the_plans_currency_against_its_own(extra, amounts):
    root = drawn(order([], amount_minor=1) | extra, action="order")
    assert root.texts("data") == ["EUR 0.01", *amounts]


def test_a_line_in_another_currency_is_not_added_to_the_others():
    arguments = order(GOODS[:1])
    arguments["lines"][0]["currency"] = "KWD"
    root = drawn(arguments, action="order")
    assert ("KWD 189.900" in root.texts("data"), root.text.count("cannot be worked out")) == (
        True,
        2,
    )


def test_a_schema_that_refers_to_itself_is_walked_once():
    part = {"allOf": [{"$ref": "#/$defs/a"} for _ in range(50)]}
    hinted(schema=lambda self: {"properties": {"a": {**part, "title": "A"}}, "$defs": {"a": part}})
    assert drawn({"a": 1}).texts("dt") == ["A"]


def test_a_long_table_is_folded_with_every_line_and_one_total():
    root = drawn(order([(f"S{n}", "", 1, 1) for n in range(450)]), action="order")
    assert root.texts("summary") == ["Items 201 to 400", "Items 401 to 450"]
    assert [len(body.children) for body in root.all("tbody")] == [200, 200, 50]
    assert root.texts("tfoot") == ["All the lines add up to EUR 4.50"]
