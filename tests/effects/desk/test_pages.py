import html
import os
import re
import threading
from urllib.parse import urljoin

import pytest
from django.db import connection, connections
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from effects import events, seam
from effects.desk import resolving, selections, views
from effects.ledger import incidents, pauses
from effects.ledger.resolutions import Statement
from effects.models import Incident, Operation, Pause
from effects.testing.provider import FakeProvider
from tests.effects import rig
from tests.effects.desk.scenes import FOUND, Scene, Treasury, guarded_scene, history, status, work
from tests.effects.web.people import person
from tests.fixtures.gateway import POLICY
from tests.work import work_of

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("fake_clock")]

DESK = "/desk/"
TYPED = {"attempts_seen": 1, "reason": "On the statement.", "evidence_reference": "TICKET-7"}


def url(name="one"):
    return reverse("effects:operation", kwargs={"operation_id": name})


def test_the_desk_lists_what_is_in_doubt_oldest_first_with_the_money(operator, fake_clock):
    scene = guarded_scene()
    assert "Nothing is in doubt" in operator.get(DESK).text
    scene.lose("z-oldest", committed=True)
    scene.claim("silent")
    fake_clock.advance(60)
    scene.lose("a-newest", committed=True)
    scene.claim("sending")
    scene.execute("done")

    response = operator.get(DESK)
    assert [each.id for each in response.context["page"]] == ["z-oldest", "silent", "a-newest"]
    assert "Lease ran out" in response.text
    assert "EUR 3,750.00" in response.text.replace("\xa0", " ")


def test_the_desk_pages_and_its_queries_do_not_grow_with_its_rows(operator, monkeypatch):
    def queries_after(names):
        for name in names:
            scene.lose(name, committed=True)
            incidents.raise_incident(name, "bytes_changed", "The bytes differ.")
        with CaptureQueriesContext(connection) as queries:
            operator.get(DESK)
        return len(queries)

    scene = guarded_scene()
    monkeypatch.setattr(views, "OPERATIONS_PER_PAGE", 5)
    assert queries_after("a") == queries_after("bcdefg")
    second = operator.get(DESK, {"page": 2})
    assert [each.id for each in second.context["page"]] == ["f", "g"]
    assert second.context["total"].amounts == [("EUR", 7 * 125_000)]
    monkeypatch.setattr(selections, "MAX_OPERATIONS", 6)
    second = operator.get(DESK, {"page": 2})
    assert "At stake on this page" in second.text
    assert second.context["total"].amounts == [("EUR", 2 * 125_000)]


def test_a_plans_operation_shows_its_stake_and_is_retried_only_under_its_permit(operator, gateway):
    gateway.transfer.faults = [TimeoutError()]
    plan = gateway.propose()
    gateway.approve(plan)
    gateway.work()
    assert "12,500.00" in operator.get(DESK).text
    page = operator.get(url(plan.id)).text
    assert plan.get_absolute_url() in page
    assert "Approval given, by approver." in page

    shown = {"shown": operator.get(url(plan.id)).context["version"]}
    assert 'value="retry"' in page

    gateway.activate(POLICY + "quorum = 2")
    beforehand = operator.get(url(plan.id), shown).text
    assert "is no longer active" in beforehand
    assert 'value="retry"' not in beforehand
    refused = operator.post(url(plan.id), {"move": "retry", **TYPED})
    assert "is no longer active" in refused.text
    operator.post(url(plan.id), {"move": "reject", **TYPED})
    assert (gateway.status(plan), gateway.transfer.sends) == ("not_applied", 1)


def test_a_broken_guard_hides_nothing(operator, monkeypatch):
    guarded_scene().lose(committed=True)
    monkeypatch.setattr(Treasury, "summaries", lambda self, ids: 1 / 0)
    assert url() in operator.get(DESK).text
    assert "Settle it" in operator.get(url()).text


def test_the_page_says_why_it_waits_what_comes_next_and_which_key_to_look_for(operator):
    Scene(lookup="prompt").lose(committed=False)
    page = operator.get(url()).text
    for words in [
        "a resend could apply it twice",
        "Counterfoil will probe the provider.",
        "pay:one",
        "Counterfoil probed the provider: no proof either way.",
    ]:
        assert words in page
    assert "sender_stopped" not in page


@pytest.mark.parametrize(
    ("seconds", "step", "ending"),
    [(10, "resend under the same key", "confirmed"), (600, "quarantine it", "quarantined")],
)
def test_the_page_foretells_what_the_worker_then_does(operator, fake_clock, seconds, step, ending):
    scene = Scene(keys=True, key_lifetime_seconds=600)
    scene.provider.inject("after-commit-before-ack", times=2)
    scene.execute()
    fake_clock.advance(seconds)

    assert f"Counterfoil will {step}" in operator.get(url()).text
    work()
    assert (status(), scene.provider.count()) == (ending, 1)


@pytest.mark.parametrize(
    "name", ["buyer/a", "a?b#c%2F d", "..", "a/../b", "/a//b/", "~", "~./~x", "<b>Zoë</b>", "a\\b"]
)
def test_any_id_has_a_page_that_a_browser_can_reach(operator, name):
    Scene().lose(name, committed=True)
    assert urljoin("http://host/", url(name)[1:]) == f"http://host{url(name)}"
    response = operator.get(url(name))
    assert response.context["operation"].id == name
    assert "<b>" not in response.text + operator.get(DESK).text


def test_an_unknown_id_is_not_found(operator):
    assert [operator.get(url(name)).status_code for name in ("two", "a\x00")] == [404, 404]


def test_the_history_shows_another_apps_events_and_bounds_its_length(operator, monkeypatch):
    monkeypatch.setattr(views, "EARLIEST_EVENTS_SHOWN", 1)
    monkeypatch.setattr(views, "LATEST_EVENTS_SHOWN", 1)
    Scene().lose(committed=True)
    with seam.commit("test"):
        events.append("operation:one", "plan_approved", seam.now(), actor="approver", reason="Due")
    response = operator.get(url())
    told = [(line.sentence, line.detail) for line in response.context["lines"]]
    assert told == [("Recorded in the ledger.", ""), ("Plan approved, by approver.", "Due")]
    assert f"{len(history()) - 2} events in the middle are left out" in response.text


def test_the_signed_in_person_is_the_actor(operator):
    scene = Scene()
    scene.lose(committed=True)
    typed = {"move": "confirm", "actor": "someone else", "output": '{"id": 7}', **TYPED}
    assert "Recorded as applied." in operator.post(url(), typed, follow=True).text
    assert (history()[-1].actor, scene.execute().output) == ("operator", {"id": 7})


@pytest.mark.parametrize(
    "mistake",
    [
        {"move": "send"},
        {"reason": " "},
        {"evidence_reference": ""},
        {"output": '{"a": 1, "a": 2}'},
        {"provider_operation_id": "a\u202e"},
        {"attempts_seen": ""},
    ],
)
def test_a_mistake_changes_nothing_and_keeps_what_was_typed(operator, mistake):
    Scene().lose(committed=True)
    response = operator.post(url(), {"move": "confirm", **TYPED, **mistake})
    assert (response.status_code, status()) == (422, "quarantined")
    assert list(response.context["form"].errors) == list(mistake)
    assert "TICKET-7" in response.text or "On the statement." in response.text


def test_the_page_asks_for_a_statement_where_a_sender_may_be_alive(operator, fake_clock):
    scene = Scene()
    scene.claim()
    assert "Settle it" not in operator.get(url()).text
    fake_clock.advance(31)
    assert f"Attempt 1, by process {os.getpid()} on the host" in operator.get(url()).text
    assert operator.post(url(), {"move": "retry", **TYPED}).status_code == 409
    operator.post(url(), {"move": "retry", "sender_stopped": "on", **TYPED})
    work()
    assert (status(), scene.provider.count()) == ("confirmed", 1)


def test_a_form_from_before_another_attempt_is_refused(operator):
    scene = Scene()
    scene.lose(committed=False)
    resolving.authorize_retry("one", FOUND)
    scene.lose(committed=True)
    response = operator.post(url(), {"move": "retry", **TYPED})
    assert (response.status_code, status()) == (409, "outcome_unknown")
    assert "sent again after you looked" in response.text


@pytest.mark.parametrize("sent", [False, True])
@pytest.mark.parametrize(
    ("first", "told"),
    [
        (resolving.confirm, "colleague confirmed it: applied."),
        (resolving.reject, "colleague rejected it: not applied."),
        (resolving.authorize_retry, "colleague authorised a retry."),
    ],
)
def test_the_second_operator_is_told_who_came_first_and_how(operator, first, told, sent):
    Scene().lose(committed=False)
    poll = html.unescape(re.search(r'hx-get="([^"]*form_for[^"]*)"', operator.get(url()).text)[1])
    first("one", Statement("colleague", "Rang the bank.", "CALL-1"))
    if sent:
        work()

    told += " “Rang the bank.” Evidence: CALL-1."
    assert operator.get(poll).context["came_first"].startswith(told)
    assert told in operator.post(url(), {"move": "reject", **TYPED}).context["problem"]
    assert not operator.get(url()).context["came_first"]


def test_only_a_few_requests_wait_for_a_provider_and_the_rest_of_the_desk_works(
    operator, monkeypatch
):
    scene = Scene(lookup="prompt")
    for name in ("one", "two"):
        scene.lose(name, committed=False)
    probe = rig.Gate(scene.provider.probe)
    Scene(outcome_probe=probe)
    monkeypatch.setattr(views, "_waiting", threading.BoundedSemaphore(1))
    colleague = Client()
    colleague.cookies = operator.cookies

    with probe.holding(lambda: colleague.post(url(), {"move": "check"})):
        refused = operator.post(url("two"), {"move": "reject", **TYPED})
        assert (refused.status_code, "was not asked" in refused.text) == (409, True)
        operator.post(url("two"), {"move": "confirm", **TYPED})
        assert (status("two"), len(probe.threads)) == ("confirmed", 1)
    operator.post(url(), {"move": "reject", **TYPED})
    assert status() == "rejected"


@pytest.mark.parametrize("move", ["check", "reject", "retry"])
def test_the_provider_is_asked_under_atomic_requests(operator, fake_clock, monkeypatch, move):
    Scene(lookup="lagging").lose(committed=True)
    fake_clock.advance(120)
    monkeypatch.setitem(connections.settings["default"], "ATOMIC_REQUESTS", True)
    assert "It was applied." in operator.post(url(), {"move": move, **TYPED}, follow=True).text


def test_a_poll_is_answered_only_when_something_has_changed(operator):
    Scene().lose(committed=True)
    shown = {"shown": operator.get(url()).context["version"]}
    assert operator.get(url(), shown).status_code == 204
    resolving.confirm("one", FOUND)
    assert operator.get(url(), shown).status_code == 200


def test_an_auditor_reads_and_cannot_act_and_an_approver_cannot_read(client):
    Scene().lose(committed=True)
    pauses.pause("pay", actor="operator")
    incidents.raise_incident("one", "bytes_changed", "The bytes differ.")
    acknowledge = reverse("effects:acknowledge", args=[Incident.objects.get().id])
    for role, code in [("approver", 403), ("auditor", 200)]:
        client.force_login(person(role), "django.contrib.auth.backends.ModelBackend")
        for address in (DESK, url()):
            response = client.get(address)
            assert response.status_code == code
            assert "<form" not in response.text.partition("<main")[2]
        for address in (url(), acknowledge, "/desk/pause/", "/desk/resume/"):
            assert client.post(address, {"move": "confirm", **TYPED}).status_code == 403
    assert status() == "quarantined"


def test_a_pause_shows_on_every_page_to_people_who_are_signed_in(operator):
    Scene()
    assert (
        "There is no action pya"
        in operator.post("/desk/pause/", {"action": "pya"}, follow=True).text
    )
    operator.post("/desk/pause/", {"action": "pay"})
    assert "Sending is paused for" in operator.get(reverse("approvals:password_change")).text
    operator.post("/desk/pause/", {"action": "", "reason": "Provider incident"})
    resumed = operator.post("/desk/resume/", {"action": "pay"}, follow=True)
    assert "is lifted, but all sending is still paused" in resumed.text
    assert Pause.objects.get().actor == "operator"
    operator.logout()
    assert "paused" not in operator.get(reverse("approvals:login")).text


def test_an_incident_stays_until_it_is_acknowledged(operator):
    incidents.raise_incident("buyer/never-admitted", "bytes_changed", "The bytes differ.")
    page = operator.get(DESK).text
    assert "The bytes differ." in page
    assert url("buyer/never-admitted") not in page
    address = reverse("effects:acknowledge", args=[Incident.objects.get().id])
    after = operator.post(address, {"note": "Restored."}, follow=True)
    assert "The bytes differ." not in after.text
    assert "acknowledged it already" in operator.post(address, follow=True).text


def test_the_desk_does_no_more_work_as_history_grows(operator):
    rig.execute(FakeProvider().contract(), FakeProvider().send)
    [finished] = Operation.objects.values()

    def work_after_adding(numbers):
        Operation.objects.bulk_create(Operation(**finished | {"id": each}) for each in numbers)
        return work_of(lambda: operator.get(DESK))

    assert work_after_adding(range(1000)) * 1.1 > work_after_adding(range(1000, 3000))
