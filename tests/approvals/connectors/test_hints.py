import re

import pytest
from django.core import checks

import approvals
from approvals import actions, hints
from approvals.connectors import catalogue
from approvals.connectors.definitions import ToolDefinition
from approvals.lifecycle import propose
from approvals.web import display
from effects.errors import UsageError
from tests.approvals.connectors.conftest import ALLOW_ALL
from tests.approvals.web.display.reading import parsed, unsaved
from tests.examples import EXAMPLES
from tests.fixtures.displays import GOODS, Order, Tool

BILL = """
[actions.bill]
money = { amount = "total", currency = "EUR", unit = "major" }
%s
send.url = "https://erp.example.com/bills"

[actions.bill.schema]
type = "object"
required = ["total"]
properties.invoice = { type = "string", title = "Invoice" }
properties.total.type = "string"
properties.lines.type = "array"
properties.lines.items = { type = "object", properties = { hours = {}, rate = {} } }
"""
LINES = 'lines = { at = "/lines", quantity = "hours", price = "rate" }'
HINTS = f"""{LINES}
headline = "Bill {{invoice}} of {{total}}, {{lines}}"
reference = "invoice"
display."/invoice".code = "text"
warnings = [
  {{ when = 'arguments.invoice.startsWith("PRO")', text = "{{invoice}} is a pro forma." }},
]
"""


def bill(gateway, operation_id, **arguments):
    return propose.propose(gateway.agent, operation_id, "bill", arguments)[0]


def test_hints_change_no_version(define):
    bare = define(BILL % "")["bill"]
    hinted = define(BILL % HINTS)["bill"]
    assert (hinted.version, hinted.first_version) == (bare.version, bare.first_version)
    assert hints.of(hinted).reference == "invoice"


def test_a_headline_a_warning_and_prices_in_the_providers_units(define, gateway):
    action = define(BILL % HINTS)["bill"]
    lines = [{"hours": 1.5, "rate": "80.10"}, {"hours": 1, "rate": 4.5}]
    plan = bill(gateway, "a", invoice="PRO-7", total="124.65", lines=lines)

    assert plan.summary == "Bill PRO-7 of EUR 124.65, 2 items"
    assert hints.own_warnings(action, plan.document) == ["PRO-7 is a pro forma."]
    amounts = parsed(display.contents(plan).arguments).texts("data")
    assert amounts == ["EUR 124.65", "EUR 80.10", "EUR 4.50"]
    (failed,) = hints.own_warnings(action, bill(gateway, "b", total="1").document)
    assert failed.startswith("A check could not be made")


@pytest.mark.parametrize(
    ("lines", "detail"),
    [
        ([{"hours": 2, "rate": "50.00"}], None),
        ([{"hours": 1, "rate": 80}], None),
        ([{"hours": 3, "rate": 50}, {"hours": 1, "rate": -50}], None),
        ([], None),
        ([{"hours": 1, "rate": "100.01"}], "EUR 100.01, which is EUR 0.01 more"),
        ([{"hours": "two", "rate": 50}], "cannot be added up"),
        ([{"rate": 50}], "cannot be added up"),
    ],
)
def test_lines_that_may_exceed_the_amount_go_to_a_person(define, gateway, lines, detail):
    define(BILL % LINES)
    gateway.activate(ALLOW_ALL)
    plan = bill(gateway, "a", total="100.00", lines=lines)
    if detail:
        assert (plan.status, plan.reason) == ("awaiting_approval", "lines_exceed_amount")
        assert detail in plan.detail
    else:
        assert plan.status == "approved"


@pytest.mark.parametrize(
    ("hint", "error"),
    [
        ('headline = "{invoce}"', 'headline: unknown argument "invoce". Did you mean invoice?'),
        ('headline = "{facts.name}"', 'headline: unknown fact "name"'),
        ('payee_account = "iban"', 'payee_account: unknown fact "iban"'),
        ('reference = "number"', 'reference: unknown argument "number"'),
        ('lines = { at = "lines", price = "rate" }', "lines.at: must be a JSON pointer"),
        ('lines = { at = "/lines", price = "price" }', 'lines: unknown argument "price"'),
        ('display."/invoice".code = "klingon"', "names no language"),
        ('display."/lines/*/cost".money = true', 'display: unknown argument "cost"'),
        ('warnings = [{ when = "facts.", text = "" }]', "warnings.0.when: is not valid CEL"),
    ],
)
def test_a_hint_that_could_not_work_is_refused_by_name(define, hint, error):
    with pytest.raises(catalogue.DefinitionError) as refusal:
        define(BILL % hint)
    assert error in str(refusal.value)


def test_in_python_faulty_lines_are_refused_and_other_faults_are_a_system_check():
    with pytest.raises(UsageError, match='unknown argument "cost"'):
        approvals.register(type("A", (Order,), {"lines": {"at": "/lines", "price": "cost"}}))
    approvals.register(type("B", (Order,), {"display": {"width": 80}, "reference": "PO"}))
    found = [each.msg for each in checks.run_checks(databases=[]) if each.id == "approvals.W003"]
    assert [each.partition(":")[0].partition(".")[0] for each in found] == ["display", "reference"]


def test_a_warning_that_fails_says_so():
    class Checked(Order):
        @approvals.warning
        def credit(self, plan):
            yield "Over the limit."
            raise KeyError

    first, second = hints.own_warnings(Checked(), unsaved({}).document)
    assert (first, "credit failed" in second) == ("Over the limit.", True)


def test_titles_tell_calls_of_one_tool_apart_and_keep_secrets_out(scenes):
    long = "SELECT " + "a, " * 40
    calls = [
        {"path": "a.py", "edits": [{"old": "a\nb", "new": "c\nd"}]},
        {"path": "a.py", "edits": [{"old": "a\nb", "new": "c\ne"}]},
        {"sql": f"{long}b"},
        {"sql": f"{long}c"},
        {"user": "ada", "password": "hunter22"},
        {"id": 7},
    ]
    titles = [actions.summary(unsaved(each).document) for each in calls]
    assert len(set(titles)) == len(calls)
    assert max(map(len, titles)) < 100
    assert titles[0].startswith("Tool: path a.py #")
    assert "hunter22" not in titles[4]
    assert titles[5] == "Tool: id 7"
    assert scenes.order(GOODS[:1]).summary == "Order EUR 11,394.00 from SUP-17"


@pytest.mark.parametrize(
    ("reference", "argument"), [("invoice", "invoice"), ("body.id", None), ("text", None)]
)
def test_a_tools_reference_is_an_argument_unless_it_reads_the_reply(reference, argument):
    definition = ToolDefinition(reference=reference)
    assert definition.reference_argument == argument
    assert definition.conditions.reference == (None if argument else reference)


def test_the_guides_file_loads(define):
    guide = (EXAMPLES.parent / "hints.md").read_text()
    (text,) = re.findall(r"```toml\n(.*?)```", guide, re.DOTALL)
    assert hints.of(define(text)["bill"]).payee_account == "iban"


@pytest.mark.parametrize(
    "arguments",
    [
        {"password": {"new": "hunter2"}},
        {"credentials": [{"value": "hunter2"}]},
        {"path": ".env", "content": "KEY=hunter2"},
    ],
)
def test_no_title_quotes_a_secret_or_a_files_text(scenes, arguments):
    assert "hunter2" not in scenes.propose("tool", **arguments).summary


def test_members_that_only_resemble_hints_change_nothing():
    own = {"headline": "Weekly news {edition}", "lines": {"at": "depot", "n": 3}}
    approvals.register(type("Old", (Tool,), own))
    assert actions.summary(unsaved({"id": 7}).document) == "Tool: id 7"
