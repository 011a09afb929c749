"""An admin's change has no agent and is sent nowhere, and its pages say nothing of either."""

import re

import pytest

from approvals.administration import agreement, people
from approvals.administration.change_kinds import AddPerson
from approvals.models import Plan
from approvals.notifications import wording
from effects.ledger import pauses
from effects.web.roles import Role
from tests.approvals.web.reading import decide, warnings, words
from tests.quorum import quorum_of

pytestmark = pytest.mark.django_db(transaction=True)

FOR_AGENTS = re.compile(r"\b(agent|sent|sending|provider|destination|reply)\b", re.IGNORECASE)


@pytest.fixture
def ask(admins, settings):
    settings.COUNTERFOIL_SENDS_MAIL = True
    change = AddPerson(person="dee", roles=[], groups=[], email="dee@example.com")
    return lambda: agreement.submit(change, admins.ana)


@pytest.fixture
def ana(admins, client_of):
    return client_of(admins.ana)


@pytest.fixture
def ben(admins, client_of):
    return client_of(admins.ben)


def read(client, plan):
    page = client.get(plan.get_absolute_url())
    page.content = page.content[page.content.index(b"<main") :]  # Below the site's banners.
    text = words(page)
    assert not FOR_AGENTS.search(text), text
    return text


def test_it_is_made_by_the_last_approval_even_while_sending_is_paused(ask, ana, ben):
    pauses.pause(actor="test")
    plan = ask()
    assert "Taking it back withdraws the change." in read(ana, plan)
    for text in ("This change has not been made.", "Yours is the last approval that it needs."):
        assert text in read(ben, plan)

    decide(ben, plan)
    assert "The change was made." in read(ben, plan)
    assert "has not been made" not in read(ana, plan)


def test_an_approval_that_is_not_the_last_changes_nothing(gateway, ask, ben):
    gateway.activate(quorum_of(3))
    assert "Nothing is changed yet." in read(ben, ask())


def test_its_author_withdraws_it(ask, ana):
    decide(ana, plan := ask(), "take_back")
    assert "Withdrawn. ana withdrew it." in read(ana, plan)


def test_another_admin_declines_it(ask, ben):
    plan = ask()
    assert "its author can be told why" in words(decide(ben, plan, "decline"))
    decide(ben, plan, "decline", reason="Who?")
    assert "It will not be made." in read(ben, plan)


def test_one_that_is_out_of_date_says_so_before_and_after(ask, ben):
    plan = ask()
    people.add("dee", roles=[], actor="test")
    assert "stale" in warnings(ben.get(plan.get_absolute_url()))
    assert "it will not be made" in read(ben, plan)
    decide(ben, plan)
    assert "It was not made." in read(ben, plan)


def test_lists_and_mail_name_its_author(gateway, ask, ben, client_of):
    plan, auditor = ask(), client_of(gateway.person("auditor", Role.AUDITOR))
    for page in (ben.get("/"), auditor.get("/audit/")):
        assert plan.operation_id in words(page)
        assert "_administration" not in words(page)
    assert "Admin: ana" in wording.mail(wording.Event.WAITING, plan)


def test_the_overview_counts_only_the_plans_of_agents(gateway, ask, ben, client_of):
    decide(ben, ask(), "decline", reason="Not yet.")
    ask(), gateway.propose()
    assert Plan.objects.count() == 3
    for client in (ben, client_of(gateway.person("auditor", Role.AUDITOR))):
        figures = client.get("/overview/").context
        assert (figures["waiting"].count, figures["waiting"].unpriced) == (1, 0)
        assert (figures["ended"], figures["decision_times"]) == (0, None)
