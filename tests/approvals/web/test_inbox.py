import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from approvals.administration import people
from approvals.authority import approvers, turns
from approvals.lifecycle import amendments, decide
from approvals.models import Plan, StandIn
from approvals.web.plan.state import current_state
from effects.web.roles import Role
from tests.approvals.web.reading import listed, words
from tests.fixtures.gateway import POLICY


def amend(plan, person, amount_minor):
    arguments = {**plan.document.arguments, "amount_minor": amount_minor}
    return amendments.amend(plan.id, person, plan.digest, arguments)


def test_waiting_for_me_is_exactly_what_i_may_approve(gateway):
    grouped = '[[rule]]\nname = "Yen"\naction = "transfer"\ncurrency = "JPY"\nthen = "ask"\n'
    finance = gateway.person("finance", Role.APPROVER, groups=["finance"])
    deputy, now = gateway.person("deputy"), timezone.now()
    gateway.activate(f'{grouped}group = "finance"\n{POLICY}quorum = 2')
    for person in (deputy, gateway.subject):
        StandIn.objects.create(
            person=person, absent=finance, starts_at=now, ends_at=now + timedelta(days=1)
        )
    gateway.propose("plain")
    gateway.propose("grouped", currency="JPY")
    for person in (gateway.approver, finance, deputy):
        gateway.approve(gateway.propose(f"approved-by-{person}"), person)
        amend(amend(gateway.propose(f"amended-by-{person}"), person, 700_000), finance, 800_000)
    Plan.objects.filter(id=gateway.propose("expired").id).update(expires_at=now)

    now, sizes = timezone.now(), []
    for person in (gateway.approver, finance, deputy, gateway.subject):
        allowed = {
            plan for plan in Plan.objects.all() if current_state(plan, person, now).may_approve
        }
        assert set(turns.waiting_for(person, approvers.seats(person, now), now)) == allowed
        sizes.append(len(allowed))
    assert sizes == [5, 3, 3, 0]


def test_someone_with_no_seat_goes_to_their_own_first_page(gateway, client_of):
    operator = client_of(gateway.person("operator", Role.OPERATOR))
    assert operator.get("/").url == "/desk/"
    assert operator.get("/", headers={"HX-Request": "true"})["HX-Redirect"] == "/desk/"


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({}, ["steel", "desks"]),
        ({"order": "newest"}, ["desks", "steel"]),
        ({"q": "sup-17"}, ["desks"]),
        ({"q": "EUR 12,500.00"}, ["steel"]),
        ({"q": "12 500,00"}, ["steel"]),
        ({"q": "second floor"}, ["desks"]),
        ({"q": "%"}, []),
        ({"agent": "bot", "action": "transfer", "page": "99"}, ["steel", "desks"]),
        ({"tab": "all", "status": "approved"}, ["small"]),
        ({"tab": "all", "status": "expired"}, ["late"]),
        ({"tab": "unheard of"}, ["steel", "desks"]),
    ],
)
def test_search_and_filters(gateway, approver, query, found):
    gateway.propose("steel")
    gateway.propose("desks", 640_000, note="For the second floor", payee="SUP-17")
    gateway.propose("small", 100)
    Plan.objects.filter(id=gateway.propose("late").id).update(expires_at=timezone.now())
    assert listed(approver.get("/", query)) == found


@pytest.mark.parametrize("query", [{"q": "\x00"}, {"agent": "nobody"}])
def test_a_filter_that_cannot_be_read_says_so(gateway, approver, query):
    gateway.propose()
    response = approver.get("/", query)
    assert (response.status_code, listed(response)) == (422, [])
    assert 'class="errors"' in response.text


def test_my_decisions_are_mine_alone(gateway, approver):
    other = gateway.person("other", Role.APPROVER)
    for person in (gateway.approver, other):
        gateway.approve(gateway.propose(f"a-{person}"), person)
        amend(gateway.propose(f"b-{person}"), person, 700_000)
        plan = gateway.propose(f"c-{person}")
        decide.decline(plan.id, person, plan.digest, reason="No.")
    response = approver.get("/", {"tab": "decided"})
    assert listed(response) == ["c-approver", "b-approver", "a-approver"]
    assert re.findall(r"You (\w+)", words(response)) == ["declined", "amended", "approved"]


def test_the_number_of_queries_does_not_grow_with_the_rows(gateway, approver, paid):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert listed(approver.get("/"))
        return len(captured)

    paid()
    gateway.propose()
    few = queries()
    for number in range(30):
        gateway.propose(f"more-{number}", payee=f"SUP-{number % 7}")
    assert queries() == few
    assert len(listed(approver.get("/", {"page": 2}))) == 6


def test_a_poll_is_answered_only_when_the_list_has_changed(gateway, approver):
    gateway.propose("a")
    gateway.propose("b")
    shown = re.search(r'"X-Shown": "(\w+)"', approver.get("/").text)[1]
    headers = {"HX-Request": "true", "X-Shown": shown}
    assert approver.get("/", headers=headers).status_code == 204
    gateway.propose("c")
    assert listed(approver.get("/", headers=headers)) == ["a", "b", "c"]


def test_an_open_inbox_says_why_it_closes(gateway, approver):
    people.set_membership(gateway.approver, roles=[Role.ADMIN], groups=[], actor="test")
    home = approver.get("/", headers={"HX-Request": "true"})["HX-Redirect"]
    assert "You are no longer an approver" in words(approver.get(home))


@pytest.mark.django_db(transaction=True)
def test_an_admin_has_an_inbox_while_a_change_waits_for_them(admins, client_of):
    ana, ben = client_of(admins.ana), client_of(admins.ben)
    assert ben.get("/").status_code == 302
    path = f"/people/{admins.cy.pk}/"
    seen = ana.get(path).context["form"].initial["seen"]
    url = ana.post(path, {"seen": seen, "roles": ["admin", "auditor"]}).url
    [row] = ben.get("/").context["rows"]
    assert (row.plan.get_absolute_url(), row.selectable) == (url, False)
    assert "Back to the inbox" in words(ben.get(url))
    assert "A change cannot be amended." in words(ben.get(f"{url}amend/"))
