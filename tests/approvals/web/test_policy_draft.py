import pytest
from django.contrib.sessions.models import Session
from django.test import Client

from approvals.authority import policies
from approvals.models import PolicyDraft
from approvals.policy import parsing
from approvals.web.policy.draft import key_of
from effects.web.roles import Role
from tests.approvals.policy.writing import CAP, toml
from tests.fixtures.orders import MATRIX, add_staff

pytestmark = pytest.mark.usefixtures("signed_in_admin")

DRAFT = "/policy/draft/"
SMALL, LARGER = (f"{DRAFT}rules/{key_of(name)}/" for name in ("Small orders", "Larger orders"))
CENTRES, FINANCE = (f"{LARGER}stages/{key_of(name)}/" for name in ("Cost centres", "Finance"))
FIRST = f"{DRAFT}rules/{key_of('r1')}/"


@pytest.fixture(autouse=True)
def _matrix(gateway):
    add_staff(gateway)
    gateway.activate(MATRIX)


def opened(client, path):
    """Open a form, and return a function that sends it with some changes, as a browser would."""
    shown = client.get(path).context
    values = {each.name: each.value() for each in shown["form"]}
    fields = {
        name: value.replace("\n", "\r\n") if isinstance(value, str) else value
        for name, value in values.items()
        if value not in (None, False)
    }
    return lambda **changes: client.post(path, fields | {"seen": shown["seen"]} | changes)


def save(client, path, **changes):
    response = opened(client, path)(**changes)
    assert response.status_code == 302, response.context["form"].errors
    return text(client)


def text(client):
    return client.get(DRAFT).context["draft"].text


def press(client, **button):
    return client.post(
        f"{DRAFT}rearrange/", {"seen": client.get(DRAFT).context["draft"].digest, **button}
    )


def activate(client, review):
    fields = {name: review.context[name] for name in ("based_on", "checked")}
    return client.post(f"{DRAFT}review/", fields | {"activate": ""})


@pytest.mark.parametrize("path", [SMALL, LARGER, CENTRES, FINANCE, f"{DRAFT}administration/"])
def test_saving_a_form_as_it_opened_changes_nothing(client, path):
    assert save(client, path) == MATRIX
    assert not PolicyDraft.objects.exists()


@pytest.mark.parametrize(
    ("path", "changes", "old", "new"),
    [
        (SMALL, {"up_to": "7.500,50 €"}, "5_000_00 ", "750_050 "),
        (SMALL, {"up_to": "5000", "name": "Tiny"}, '"Small orders"', '"Tiny"'),
        (LARGER, {"private": "on"}, "= 100\n", "= 100\nprivate = true\n"),
        (FINANCE, {"fallback_seconds": "1,5"}, "43_200", "5_400"),
        (FINANCE, {"new_group": "treasury"}, '"cfo"', '"treasury"'),
        (CENTRES, {"group_prefix": "head-"}, 'l, "owner-" + l', 'item, "head-" + item'),
    ],
)
def test_a_form_changes_only_what_was_changed_in_it(client, path, changes, old, new):
    assert save(client, path, **changes) == MATRIX.replace(old, new)
    assert policies.active().text == MATRIX


def test_odd_values_survive_a_change_of_another(client, gateway):
    odd = toml(
        'agent = "BOT"; arguments = { payee = ["42", 42, " a", "b\\nc", ""], urgent = true }; '
        "when = '''true // why\n&& true\n'''; then = \"ask\"; quorum = 1; passkey = false"
    )
    gateway.activate(odd)
    assert save(client, FIRST, name="New") == odd.replace('"r1"', '"New"')


def test_arguments_are_typed_as_their_schema_has_them(client):
    save(client, SMALL, argument_1="urgent", values_1="true")
    written = save(client, SMALL, argument_2="supplier", values_2="42\r\nSUP-1")
    assert parsing.parse(written).rules[0].arguments == {
        "urgent": (True,),
        "supplier": ("42", "SUP-1"),
    }
    assert "urgent" not in save(client, SMALL, argument_1="")


def test_another_currency_counts_as_above_unless_the_rule_allows(client):
    path, fields = f"{DRAFT}rules/add/", {"name": "r1", "above": "EUR 10", "condition": "true"}
    assert """'(currency != "EUR" || amount_minor > 1000) && (true)'""" in save(
        client, path, **fields
    )
    assert client.get(FIRST).context["form"]["above"].value() == "EUR 10.00"
    assert 'currency == "EUR" && amount_minor > 1000' in save(client, FIRST, then="allow")


def test_a_first_stage_does_not_drop_the_rules_own_approvers(client, gateway):
    gateway.activate(toml('then = "ask"; group = "cfo"  # By the statutes.; quorum = 2'))
    written = save(client, f"{FIRST}stages/add/", name="Then", group="board")
    assert 'name = "First approval"\ngroup = "cfo"  # By the statutes.\nquorum = 2\n' in written
    (rule,) = parsing.parse(written).rules
    assert [(each.group, each.quorum) for each in rule.stages] == [("cfo", 2), ("board", 1)]


def test_caps_and_administration_need_no_toml(client):
    save(client, f"{DRAFT}caps/add/", name="c1", total="EUR 10,000.00")
    written = parsing.parse(save(client, f"{DRAFT}administration/", quorum=2))
    assert written.caps == parsing.parse(toml(caps=[f'{CAP}; then = "ask"'])).caps
    assert written.admin_quorum == 2
    save(client, f"{DRAFT}administration/", quorum=1)
    press(client, remove="cap.0")
    assert text(client) == MATRIX


@pytest.mark.extended
@pytest.mark.parametrize(
    ("path", "changes", "words"),
    [
        (SMALL, {"up_to": "5,000"}, "Did you mean EUR 5,000.00"),
        (SMALL, {"up_to": "USD 5"}, "only plans in EUR"),
        (SMALL, {"name": "Larger orders"}, "has the same name"),
        (SMALL, {"condition": "true) || (true", "above": "1"}, "not valid CEL"),
        (SMALL, {"argument_1": "payee", "values_1": "A"}, "unknown argument"),
        (SMALL, {"name": "x" * 300_000}, "longer than"),
        (LARGER, {"then": "allow"}, "Remove them first"),
        (LARGER, {"hold_seconds": "24"}, "must end before"),
        (FINANCE, {"above": "20000"}, "code too"),
        (FINANCE, {"fallback_seconds": "1,500"}, "Enter hours"),
        (FINANCE, {"fallback_seconds": "1.000 minutes"}, "Enter hours"),
        (FINANCE, {"fallback_group": ""}, "Choose the group"),
        (FINANCE, {"remind_seconds": "5 s"}, "shortest is 1 minute"),
        (CENTRES, {"field": ""}, "Choose the field"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_and_what_was_typed_is_kept(client, path, changes, words):
    response = opened(client, path)(**changes)
    assert (response.status_code, words in response.text) == (422, True)
    assert {name: response.context["form"][name].value() for name in changes} == changes
    assert text(client) == MATRIX


def test_tabs_that_edit_different_rules_add_up_though_one_has_moved(client):
    send = opened(client, SMALL)
    save(client, FINANCE, quorum=2)
    press(client, up="rule.1")
    send(up_to="1")
    larger, small = parsing.parse(text(client)).rules
    assert (larger.stages[1].quorum, small.up_to_minor) == (2, 100)


def test_a_tab_that_is_out_of_date_overwrites_nothing_and_loses_nothing(client):
    send, send_stage = opened(client, SMALL), opened(client, FINANCE)
    seen = client.get(DRAFT).context["draft"].digest
    save(client, SMALL, up_to="1")
    press(client, remove="rule.1")
    kept = text(client)
    for refused in (send(name="Typed"), send_stage(name="Typed")):
        assert (refused.status_code, 'value="Typed"' in refused.text) == (409, True)
    client.post(f"{DRAFT}rearrange/", {"seen": seen, "remove": "rule.0"})
    assert text(client) == kept


def test_several_edits_are_activated_once_and_the_draft_ends(client):
    save(client, SMALL, up_to="1")
    written = save(client, FINANCE, quorum=2)
    review = client.get(f"{DRAFT}review/")
    assert [activate(client, review)["Location"] for _ in range(2)] == ["/policy/"] * 2
    assert (policies.active().number, policies.active().text) == (3, written)
    assert not client.get(DRAFT).context["draft"].is_edited
    save(client, SMALL, up_to="2")
    assert PolicyDraft.objects.get().based_on == 3


def test_an_edit_after_the_review_is_not_activated_unseen(client):
    save(client, SMALL, up_to="1")
    review = client.get(f"{DRAFT}review/")
    save(client, SMALL, up_to="900000")
    assert (activate(client, review).status_code, policies.active().text) == (409, MATRIX)


def test_a_draft_is_refused_and_kept_if_a_colleague_came_first(client, gateway):
    written = save(client, SMALL, up_to="1")
    review = client.get(f"{DRAFT}review/")
    gateway.activate(MATRIX + "quorum = 2\n")
    refused = activate(client, review)
    assert (refused.status_code, policies.active().number, text(client)) == (409, 3, written)
    assert "after you began this draft" in client.get(DRAFT).text
    press(client, discard="")
    assert text(client) == policies.active().text


def test_a_draft_is_its_authors_own_and_outlasts_the_session(client, gateway):
    written, other = save(client, SMALL, up_to="1"), Client()
    other.force_login(gateway.person("second", Role.ADMIN))
    assert text(other) == MATRIX
    Session.objects.all().delete()
    other.force_login(PolicyDraft.objects.get().author)
    assert text(other) == written


def test_a_plan_is_tried_against_the_draft(client):
    save(client, FINANCE, group="owner-plant")
    fields = {
        "agent": "bot",
        "arguments.amount_minor": "EUR 25000",
        "arguments.lines.1.cost_centre": "sales",
    }
    path = "/policy/try/?action=costed_order"
    stages = client.post(path, fields).context["trial"].stages
    assert [each.asked[0].people for each in stages] == [["ana"], ["ben"]]
    refused = client.post(path, fields | {"arguments.lines.0.quantity": "many"})
    assert (refused.status_code, 'value="many"' in refused.text) == (422, True)
