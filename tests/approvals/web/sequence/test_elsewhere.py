"""How the inbox, the desk and the counts treat a sequence."""

import pytest
from django.urls import reverse

from approvals.administration import policy_impact
from approvals.authority import policies
from approvals.lifecycle import unsent
from approvals.models import Approval, Plan
from approvals.policy import parsing
from approvals.web.overview import figures
from effects import seam
from effects.errors import EffectRejected
from effects.web.roles import Role
from tests.approvals.web.reading import listed, words
from tests.fixtures.sequences import POLICY, mail, order, pay

ASK_ALL = '[[rule]]\nname = "All"\nthen = "ask"\n'
NOTHING = Plan.objects.none()


@pytest.fixture
def operator(gateway, client_of):
    return client_of(gateway.person("operator", Role.OPERATOR))


def test_a_sequence_is_one_row_that_cannot_be_ticked(shop, gateway, approver):
    gateway.activate(ASK_ALL)
    sequence, single = shop.propose(order(), pay(7_00), mail()), gateway.propose()
    for tab in ("mine", "waiting", "all"):
        page = approver.get("/", {"tab": tab})
        assert sorted(listed(page)) == ["buy", "one"]
    assert page.context["counts"] == {"mine": 2, "waiting": 2}
    assert figures.waiting(NOTHING, seam.now()).count == 2
    found = approver.get("/", {"action": "mail"})
    assert listed(found) == ["buy"] and "EUR 7.00" in words(found)
    assert 'type="checkbox"' not in found.text

    assert approver.get(single.get_absolute_url()).context["next"] == sequence
    assert approver.get(sequence.get_absolute_url()).context["next"] == single
    step = sequence.members[0]
    fields = {"plan": f"{step.id} {step.digest}", "decision": "approve"}
    assert "decided as a whole" in words(approver.post("/plans/approve/", fields))
    assert not Approval.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_only_what_will_be_sent_counts_as_waiting_to_be_sent(shop, gateway):
    def counts():
        now = seam.now()
        return unsent.count(None, now, now).waiting, figures.under_way(NOTHING).count

    sequence = shop.propose(order(), pay(6_000_00))
    assert counts() == (0, 0)
    shop.approve(sequence)
    assert counts() == (2, 2)
    gateway.work()
    assert figures.outcomes_by_day(NOTHING, seam.now())[-1].counts == [2, 0, 0, 0]


@pytest.mark.django_db(transaction=True)
def test_the_desk_says_what_waits_on_a_step_and_takes_the_values_needed(shop, gateway, operator):
    shop.faults["order"] = TimeoutError()
    sequence = shop.propose()
    gateway.work()
    waits = 'the sequence buy. It is step "order". Waiting on it: step "pay" and step "mail".'
    assert waits in words(operator.get("/desk/"))
    url = reverse("effects:operation", args=["bot/buy@order"])
    page = words(operator.get(url))
    assert 'and the undo of step "order": the value at /number, as in {"number": "…"}' in page
    assert "No step is known to stand." in page
    assert "nothing goes forward" in words(operator.get(sequence.get_absolute_url()))

    found = {"move": "confirm", "reason": "Seen", "evidence_reference": "T-1", "attempts_seen": 1}
    operator.post(url, found | {"output": '{"number": "PO-5"}'})
    gateway.work()
    assert shop.effects[-1] == ("mail", {"about": ["Paid", "PO-5"]})


@pytest.mark.django_db(transaction=True)
def test_a_partly_applied_sequence_is_on_the_desk_with_a_link(shop, gateway, operator):
    shop.faults |= {"pay": EffectRejected("No funds."), "cancel": EffectRejected("Shipped.")}
    url = shop.propose().get_absolute_url()
    gateway.work()
    stands = 'The undo of step "order" was not applied. Step "order" is applied, and stands.'
    desk = operator.get("/desk/")
    assert stands in words(desk) and f'href="{url}"' in desk.text
    assert stands in words(operator.get(url))


def test_a_policys_impact_gives_an_undo_its_longer_life(shop, gateway, fake_clock):
    shop.propose(order(), pay(6_000_00))
    fake_clock.advance(7_200)
    short = '[[rule]]\nname = "Undos"\naction = "cancel"\nthen = "ask"\nexpires_seconds = 3600\n'
    old, new = policies.in_force().policy, parsing.parse(short + POLICY)
    [shift] = policy_impact.on_open_plans(Plan.objects.all(), old, new, seam.now()).shifts
    assert shift.before.text == "Sent without approval, if its sequence needs the undo"
    assert shift.after.text.startswith("Needs")
