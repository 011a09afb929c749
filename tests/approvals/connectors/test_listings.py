"""The `records` table of an action."""

from datetime import UTC, datetime
from urllib.parse import unquote

import pytest

from approvals import traits
from approvals.connectors import catalogue
from approvals.connectors.placeholders import as_uuid
from approvals.reconciliation.listing import can_list, listed
from approvals.records import ListingFailed
from effects.testing.loopback import Reply
from tests.approvals.connectors.samples import NOTES, REFUND, TOKEN

START, END = datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 4, 1, 0, 0, 0, 1, tzinfo=UTC)
RECORDS = """
[actions.refund.records]
url = "${PAY_URL}/refunds?from={start}&to={end}"
items = "body.data"
applied_when = 'item.status == "paid"'
next = "body.next"
values.id = "item.id"
values.key = "item.key"
values.at = "item.created"
values.amount_minor = "item.amount"
values.currency = "item.currency"
values.refund_id = "item.name"
"""
BY_CURSOR = RECORDS.replace(
    "from={start}&to={end}", "gte={start:unix}&to={end:date}&after={next}"
).replace('"body.next"', '"body.has_more ? body.data[size(body.data) - 1].id : null"')
NOTE_RECORDS = """
[upstreams.notes.tools.append.records]
tool = "list"
arguments = { since = "{start:unix}", page = "{next}" }
items = "body.notes"
next = "body.?next.orValue(null)"
values = { id = "item", text = "item" }
"""


def item(number, **changes):
    fields = {"key": f"k{number}", "name": f"R-{number}", "created": "2026-03-02T10:00:00+01:00"}
    money = {"amount": 1099, "currency": "eur", "status": "paid"}
    return {"id": f"re_{number}", **fields, **money, **changes}


def page(*items, **fields):
    return Reply.of(200, {"data": list(items), "next": None, **fields})


def everything(action):
    return list(listed(action, START, END))


def until_it_fails(action):
    """Return the IDs that came before the failure, and its message."""
    ids = []
    with pytest.raises(ListingFailed) as failure:
        ids.extend(record.id for record in listed(action, START, END))
    return ids, str(failure.value)


def targets(provider):
    return [unquote(request.target) for request in provider.requests]


def test_every_page_is_read_with_the_sends_credentials(refund, provider):
    by_hand = {"id": 3, "created": 1772445600, "amount": -5, "currency": "JPY", "status": "void"}
    provider.replies = [
        page(item(1), next=f"{provider.url}/refunds?page=2"),
        page(next="?page={3}"),
        page(by_hand),
    ]
    first, second = everything(refund(REFUND + RECORDS))

    assert (first.id, first.key, first.at) == ("re_1", "k1", datetime(2026, 3, 2, 9, tzinfo=UTC))
    assert (first.amount_minor, first.currency, first.applied) == (1099, "EUR", True)
    assert (first.arguments, first.item) == ({"refund_id": "R-1"}, item(1))
    assert (second.id, second.key, second.arguments, second.applied) == ("3", None, {}, False)
    assert (second.amount_minor, second.at) == (-5, datetime(2026, 3, 2, 10, tzinfo=UTC))
    assert targets(provider) == [
        "/refunds?from=2026-03-01T00:00:00Z&to=2026-04-01T00:00:01Z",
        "/refunds?page=2",
        "/refunds?page={3}",
    ]
    assert {each.headers["authorization"] for each in provider.requests} == {f"Bearer {TOKEN}"}


def test_a_cursor_is_left_out_of_the_first_page(refund, provider):
    provider.replies = [page(item(1), item(2), has_more=True), page(item(3), has_more=False)]
    assert len(everything(refund(REFUND + BY_CURSOR))) == 3
    first = "/refunds?gte=1772323200&to=2026-04-02"
    assert targets(provider) == [first, f"{first}&after=re_2"]


def test_pages_can_be_counted(refund, provider):
    counted = RECORDS.replace("to={end}", "page={next}").replace(
        '"body.next"', '"size(body.data) > 0 ? dyn(page + 1) : null"'
    )
    provider.replies = [page(item(1)), page(item(2)), page()]
    assert len(everything(refund(REFUND + counted))) == 2
    assert targets(provider)[2].endswith("&page=3")


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (Reply.of(500, {"echo": TOKEN}), 'answered 500: {"echo": "[secret]"}'),
        (Reply(200, b"<html>Sign in</html>", ()), "records.items failed"),
        (page(error="timed out"), '"error" is filled'),
        (Reply.of(200, {"data": []}), "records.next failed"),
        (page(next="/refunds?page=2"), "leads back to an earlier page"),
        (page(item(1), next="/refunds?page=3"), "repeats the page before"),
        (page(item(2, amount=10.99)), "amount_minor: must come to a multiple of EUR 0.01"),
        (page({"id": "re_2"}), "records.values.at failed"),
    ],
    ids=["error", "html", "failure", "no-next", "loop", "repeat", "amount", "field"],
)
def test_a_listing_that_cannot_go_on_says_where_and_why(refund, provider, second, cause):
    provider.replies = [page(item(1), next="/refunds?page=2"), second]
    ids, message = until_it_fails(refund(REFUND + RECORDS))
    assert ids == ["re_1"]
    assert message.startswith("The listing stopped at page 2. ")
    assert cause in message


def test_a_page_is_asked_for_again_after_a_429_but_not_for_ever(refund, provider, monkeypatch):
    monkeypatch.setattr("time.sleep", (waits := []).append)
    action, busy = refund(REFUND + RECORDS), Reply(429, b"", (("Retry-After", "7"),))
    provider.replies = [page(item(1), next="/refunds?page=2"), busy, page(item(2))]
    assert (len(everything(action)), waits) == (2, [7])

    provider.replies = [busy] * 5
    assert "answered 429" in until_it_fails(action)[1]


def test_a_value_that_no_item_has_is_logged(refund, provider, caplog):
    provider.replies = [page(item(1), {**item(2), "name": None})]
    everything(refund(REFUND + RECORDS.replace("item.key", "item.kye")))
    [warning] = [each.message for each in caplog.records if each.levelname == "WARNING"]
    assert "records.values.key" in warning


def test_a_next_page_elsewhere_is_not_asked_for(refund, provider):
    action = refund(REFUND + RECORDS)
    # Each of these would lead back to this test's own server.
    for address in ("http://localhost:", "https://127.0.0.1:", "//127.0.0.1@localhost:"):
        provider.requests.clear()
        provider.replies = [page(next=address + provider.url.rpartition(":")[2])]
        assert "on another scheme, host or port" in until_it_fails(action)[1]
        assert len(provider.requests) == 1


def test_a_first_page_is_not_taken_for_the_whole_list(refund, provider):
    action = refund(REFUND + RECORDS.replace('next = "body.next"', ""))
    provider.replies = [page(item(1), has_more=False), page(item(1), has_more=True)]
    assert len(everything(action)) == 1
    assert "says that there is more" in until_it_fails(action)[1]
    for sign in ({"links": {"next": "/2"}}, {"@odata.nextLink": "/2"}):
        provider.replies = [page(item(1), **sign)]
        assert "says that there is more" in until_it_fails(action)[1]


def test_an_amount_is_converted_from_the_providers_unit(refund, provider):
    in_minor = REFUND.replace('"currency" }', '"currency", decimals = { ISK = 2 } }')
    provider.replies = [page(item(1, amount=5000, currency="ISK"))]
    assert everything(refund(in_minor + RECORDS))[0].amount_minor == 50

    in_major = (REFUND + RECORDS).replace("amount_minor", "total")
    in_major = in_major.replace('"currency" }', '"currency", unit = "major" }')
    amounts = ["1250.5000", 19.99, -3, "0"]
    provider.replies = [page(*(item(n, amount=each) for n, each in enumerate(amounts)))]
    records = everything(refund(in_major))
    assert [each.amount_minor for each in records] == [125_050, 1999, -300, 0]


def test_an_item_is_masked_as_a_result_is(refund, provider):
    action = refund(REFUND.replace("title =", 'hide = ["/card"]\ntitle =') + RECORDS)
    provider.replies = [page(item(1, card="4242424242", client_secret="abc", name=TOKEN))]
    [record] = everything(action)
    assert {record.item["card"], record.item["client_secret"], record.item["name"]} == {"[secret]"}
    assert record.arguments == {"refund_id": "[secret]"}


def test_records_change_no_version_even_with_a_host_of_their_own(refund, provider):
    without = refund()
    action = refund(REFUND + RECORDS.replace("PAY_URL", "BOOKS_URL"), BOOKS_URL=provider.url + "/b")
    assert (can_list(without), can_list(action)) == (False, True)
    assert (action.version, action.first_version) == (without.version, without.first_version)


def test_a_missing_variable_is_reported_and_stops_only_the_listing(refund, provider):
    action = refund(REFUND + RECORDS.replace("PAY_URL", "NO_SUCH_URL"))
    assert "records.url: the environment variable NO_SUCH_URL" in catalogue.loaded.errors[0]
    assert "NO_SUCH_URL is not set" in until_it_fails(action)[1]
    assert action.connector.variables.faults == []


def test_a_key_is_looked_for_in_the_form_in_which_it_was_sent(refund):
    as_a_uuid = REFUND.replace("headers = {", 'headers = { Request-Id = "{key:uuid}",')
    assert traits.of(refund(as_a_uuid)).key_as_sent("k") == as_uuid("k")
    assert traits.of(refund()).key_as_sent("k") == "k"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{start}", "{refund_id}", 'records.url: unknown placeholder "refund_id"'),
        ("to={end}", "after=x{next}", "must be a whole value"),
        ('values.id = "item.id"', "", "needs id"),
        ("values.refund_id", "values.refundid", "Did you mean refund_id?"),
        ('values.currency = "item.currency"', "", "needs currency"),
        ('item.status == "paid"', "true", "applied_when: must look at item"),
        ("body.data", "data", "records.items: is not valid CEL"),
    ],
)
def test_a_mistake_is_refused_at_the_start(refund, old, new, message):
    with pytest.raises(catalogue.DefinitionError) as error:
        refund(REFUND + RECORDS.replace(old, new))
    assert message in str(error.value)


def test_a_read_tool_lists_for_its_upstream(connect, tmp_path):
    (tmp_path / "has-list").touch()
    (tmp_path / "notes").write_text("milk\neggs\n")
    text = NOTES.replace('["environment"]', '["list"]') + NOTE_RECORDS
    action = connect(text)["notes_append"]
    assert [(each.id, each.arguments, each.applied) for each in everything(action)] == [
        ("milk", {"text": "milk"}, None),
        ("eggs", {"text": "eggs"}, None),
    ]
    (tmp_path / "list-error").write_text("The disk is away")
    assert until_it_fails(action) == ([], "The listing stopped at page 1. The disk is away.")
