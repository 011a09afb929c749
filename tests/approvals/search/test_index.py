"""A search finds the same plans, in the same order, however many of them have been indexed."""

import html
import re
import uuid
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import models
from django.http import QueryDict

from approvals.audit import search
from approvals.lifecycle import amendments, decide
from approvals.models import Plan, SearchPosition, SearchSegment
from approvals.search import bitmaps, conditions, indexing, paging, terms, texts
from approvals.search.words import condition as containing
from approvals.statuses import Status
from effects import seam
from effects.desk import resolving
from effects.models import Operation
from effects.web.roles import Role
from tests.approvals.web.reading import words
from tests.effects.desk.scenes import FOUND

pytestmark = pytest.mark.django_db(transaction=True)

SEGMENT_SIZE = 8


@pytest.fixture(autouse=True)
def _small_segments(monkeypatch):
    monkeypatch.setattr(bitmaps, "SEGMENT_SIZE", SEGMENT_SIZE)


@pytest.fixture
def propose(gateway, fake_clock):
    def one(*arguments, **named):
        fake_clock.advance(1)
        return gateway.propose(*arguments, **named)

    return one


@pytest.fixture
def index(fake_clock):
    def everything():
        fake_clock.advance(indexing.RECHECK_AFTER.total_seconds())
        while step := indexing.next_step(seam.now()):
            step()

    return everything


@pytest.fixture
def reader(client, gateway):
    client.force_login(gateway.person("reader", Role.APPROVER, Role.AUDITOR))
    return client


def walk(condition, size=2, **period):
    """Follow the links to the oldest page and back. Return the IDs, which both ways agree on."""
    ways, link = [], "?"
    for way in ("older", "newer"):
        pages = []
        while link:
            page = paging.page(Plan.objects.all(), condition, QueryDict(link[1:]), size, **period)
            pages.append([plan.id for plan in page.plans])
            link = getattr(page, way)
        ways.append(pages)
        link = page.newer
    down, up = ways
    ids = [each for page in down for each in page]
    assert [each for page in (*up[::-1], down[-1]) for each in page] == ids
    return ids


def unaided(condition):
    plans = condition.filter(Plan.objects.all()).order_by("-created_at", "-id")
    return list(plans.values_list("id", flat=True))


def fill(propose, count, name="filler"):
    for number in range(count):
        propose(f"{name}-{number}", 100 + number)


def end_in_every_way(gateway, plans):
    approved, declined, amended, settled = plans
    gateway.work()
    gateway.approve(approved)
    gateway.work()
    decide.decline(declined.id, gateway.approver, declined.digest, reason="No.")
    arguments = {**amended.document.arguments, "amount_minor": 700_000}
    amendments.amend(amended.id, gateway.approver, amended.digest, arguments)
    gateway.transfer.faults = [TimeoutError()]
    gateway.approve(settled)
    gateway.work()
    resolving.confirm(settled.id, FOUND)
    Operation.objects.filter(id=approved.id).update(provider_operation_id="Ref-77")


@pytest.mark.extended
@pytest.mark.parametrize("ended_first", [True, False])
def test_every_kind_of_search_finds_what_it_would_without_the_index(
    gateway, propose, index, ended_first
):
    fill(propose, 5)
    plans = [
        propose("steel", note="For the Ölwerk, 2nd floor"),
        propose("desks", 640_000, payee="李明 Ltd"),
        propose("yen", 900_000, currency="JPY"),
        propose("lost", 777_777),
    ]
    gateway.propose("same-instant", 5)
    fill(propose, 10, "later")
    if not ended_first:
        index()
    end_in_every_way(gateway, plans)
    typed = [
        "STEEL",
        "ölw",
        "Transfer 12.500,00",
        "BUYER",
        "李明",
        "12,500.00",
        '"currency":"JPY"',
        "bot/la 7",
        "2nd",
        "-",
        '"',
    ]
    searches = [
        *map(containing, [*typed, plans[1].digest[:10].upper()]),
        *map(conditions.status, ["applied", "declined", "superseded", "awaiting_approval"]),
        *map(conditions.involving, ["APPROVER", "buyer", FOUND.actor]),
        *map(conditions.operation, ["ref-77", "T/SAME", "t-3", "JPY"]),
        *(conditions.amount(*each) for each in [(None, 101), (640_000, 777_777), (900_000, None)]),
        conditions.decided_by(gateway.approver.pk),
        conditions.action("transfer") & conditions.agent("bot"),
        conditions.agent("BOT", any_case=True) & conditions.currency("JPY"),
        conditions.payee("明 l"),
        conditions.payee("example met"),
        conditions.Condition(),
    ]
    expected = [unaided(each) for each in searches]
    assert all(expected)
    assert [walk(each, 7) for each in searches] == expected
    index()
    assert SearchSegment.objects.count() == 2
    assert [walk(each, 3) for each in searches] == expected
    assert list(bitmaps.positions(terms.UNENDED, 0, 15, descending=False)) == []


def test_a_plan_that_lapses_after_it_was_indexed_shows_as_expired(propose, index):
    plan = propose("late")
    fill(propose, SEGMENT_SIZE)
    index()
    assert walk(conditions.shown_status(Status.EXPIRED, plan.expires_at)) == [plan.id]
    assert walk(conditions.shown_status(Status.AWAITING_APPROVAL, plan.expires_at)) == []


def test_a_period_cuts_through_segments(propose, index):
    fill(propose, 20)
    index()
    plans = list(Plan.objects.order_by("-created_at"))
    for newest, oldest in [(0, 19), (2, 5), (6, 17), (9, 9)]:
        period = {"since": plans[oldest].created_at, "until": plans[newest].created_at}
        expected = [plan.id for plan in plans[newest : oldest + 1]]
        assert walk(containing("filler"), **period) == expected


def test_a_search_that_stops_short_says_so_and_can_go_on(propose, index, reader, monkeypatch):
    monkeypatch.setattr(paging, "MAX_CHECKED", 5)
    monkeypatch.setattr(terms, "containing", lambda text: terms.AllOf())  # Rules nothing out.
    propose("needle")
    fill(propose, 15)
    index()
    assert walk(containing("filler"), 7) == unaided(containing("filler"))
    for path, query in [("/", "?tab=all&q=needle"), ("/audit/", "?operation=needle")]:
        stops = 0
        while "bot/needle/" not in (response := reader.get(path + query)).text:
            assert "Older ones may match too" in words(response)
            assert "No plan matches" not in words(response)
            query = html.unescape(re.search(r'href="([^"]+)">Keep searching', response.text)[1])
            stops += 1
        assert (stops, "may match too" in words(response)) == (3, False)
    assert "bot/needle" in "".join(search.as_csv(search.Query(operation="needle")))


@pytest.mark.parametrize("cursor", ["", "x", "9" * 30 + "-a", "1-\x00", "-1-a"])
@pytest.mark.parametrize("way", ["older", "newer"])
def test_a_cursor_that_cannot_be_read_gives_the_first_page(propose, reader, way, cursor):
    propose("only")
    assert "bot/only/" in reader.get("/", {"tab": "all", way: cursor}).text


def test_a_page_past_the_end_leads_back(propose, reader):
    propose("only")
    for path in ("/?tab=all&older=1-", "/audit/?older=1-"):
        response = reader.get(path)
        assert "No more plans" in words(response)
        assert 'rel="prev"' in response.text


def test_a_plan_proposed_while_the_clock_was_behind_is_indexed(propose, index, fake_clock):
    fill(propose, 17)
    index()
    behind = SearchPosition.objects.get(number=10).at - timedelta(seconds=1.5)
    fake_clock.time = behind
    plan = propose("behind")
    index()
    assert SearchSegment.objects.count() == 2
    assert walk(containing("behind")) == [plan.id]
    assert len(walk(containing("filler"))) == 17


def test_two_workers_that_take_the_same_step_write_it_once(gateway, propose, fake_clock):
    fill(propose, SEGMENT_SIZE)
    for recheck_is_left in (True, False):
        fake_clock.advance(indexing.RECHECK_AFTER.total_seconds())
        for step in [indexing.next_step(seam.now()) for _ in range(2)]:
            step()
        assert bool(SearchSegment.objects.get().recheck_at) is recheck_is_left
        gateway.work()
    assert len(walk(conditions.status("applied"))) == SEGMENT_SIZE


def test_a_worker_indexes_all_plans_but_the_newest(gateway, propose, fake_clock, monkeypatch):
    fill(propose, 2 * SEGMENT_SIZE + 1)
    fake_clock.advance(indexing.MIN_AGE.total_seconds())
    fill(propose, SEGMENT_SIZE, "new")
    monkeypatch.setattr(indexing, "_idle_until", 0)
    gateway.work()
    assert SearchPosition.objects.count() == 2 * SEGMENT_SIZE


def test_a_persons_uuid_key_is_indexed_as_it_is_looked_up(monkeypatch):
    key, person = uuid.uuid4(), SimpleNamespace(_meta=SimpleNamespace(pk=models.UUIDField()))
    monkeypatch.setattr(indexing, "get_user_model", lambda: person)
    assert (indexing._person(key.hex), indexing._person(None)) == (key, None)


def test_a_search_stops_short_while_the_index_is_being_made(propose, monkeypatch):
    monkeypatch.setattr(paging, "MAX_TESTED", 4)
    propose("needle")
    fill(propose, 9)
    first = paging.page(Plan.objects.all(), containing("needle"), QueryDict(), 5)
    assert (first.plans, bool(first.stopped_at)) == ([], True)
    assert walk(containing("filler"), 7) == unaided(containing("filler"))
    assert walk(containing("needle")) == ["bot/needle"]


@pytest.mark.extended
@pytest.mark.parametrize(
    ("typed", "found"),
    [
        *((each, "oil") for each in ("ölfilter", "ÖLFILTER", "O\u0308lfilter", "olfilter", "οδος")),
        *((each, "steel") for each in ("12,500.00", "12500", "12.500", "12 500,00 €", "€12'500")),
        ("EUR 12,500.00", "steel"),
        ("1250000", "steel"),
        ("112,500.00", "more"),
        ("500.00", ""),
        ("104", "more"),
        ("12,500.001", ""),
        ("1,500", "yen"),
        ("C:\\Temp", "yen"),
        ("Wire 112,500.00 to Hanse", "more"),
        ("wire", "yen oil more steel"),
        ("buyer", "yen oil more steel"),
        ("9" * 300, ""),
    ],
)
def test_words_find_what_a_person_means(gateway, propose, index, reader, typed, found):
    gateway.transfer.describe = lambda plan: (
        f"Wire {plan.arguments['amount_minor'] / 100:,.2f} to Hanse"
    )
    propose("steel", 1_250_000)
    propose("more", 11_250_000, note="Invoice INV-1042")
    propose("oil", 700_000, payee="Ölfilter ΟΔΟΣ")
    propose("yen", 1500, currency="JPY", payee="C:\\Temp")

    def listed(**query):
        page = reader.get("/", {"q": typed, "order": "newest", **query}).text
        return " ".join(re.findall(r'data-plan="bot/([a-z]+)"', page))

    assert [listed(tab=tab) for tab in ("mine", "waiting", "all")] == [found] * 3
    for number in range(4):
        propose(f"x{number}", 3)
    index()
    assert SearchSegment.objects.exists()
    assert listed(tab="all") == found


def test_a_label_that_was_corrected_finds_plans_indexed_before(gateway, propose, index):
    fill(propose, SEGMENT_SIZE)
    index()
    texts._titles.clear()  # As the restart does.
    gateway.transfer.title = "Remittance"
    assert len(walk(containing("remittance"))) == SEGMENT_SIZE


def test_the_auditors_payee_is_found_in_either_case(propose):
    propose("oil", payee="Ölfilter (Süd)")
    assert walk(conditions.payee("öLFILTER (SÜ")) == ["bot/oil"]
