"""The history in `second_release/`, and the work that it leaves open."""

from approvals.administration import agreement, people
from approvals.administration.change_kinds import AddPerson
from approvals.api import responses
from approvals.models import File, Period, Plan, Sequence
from approvals.sequences.propose import propose_sequence
from effects import EffectRejected
from effects.web.roles import Role
from tests.approvals.files.samples import attach
from tests.approvals.web.reconciliation.month import Month
from tests.fixtures import sequences
from tests.fixtures.sequences import mail, order, pay

POLICY = f"""{sequences.POLICY}
[[rule]]
name = "Small transfers"
action = "transfer"
when = "amount_minor <= 500000"
then = "allow"

[[rule]]
name = "Other transfers"
action = "transfer"
then = "ask"

[[rule.stage]]
name = "Plant"
group = "plant"

[[rule.stage]]
name = "Finance"
group = "finance"

[administration]
quorum = 2
"""
MID_WAY = (order("Q-2"), pay(200), mail())


def open_shop(gateway):
    # So that a payment in doubt is resent, with the value that its stored permit pins.
    sequences.Pay.provider_idempotency_guaranteed = True
    return sequences.Shop(gateway)


def make_history(gateway, clock):
    shop = open_shop(gateway)
    ana, ben = (gateway.person(name, Role.ADMIN) for name in ("ana", "ben"))
    plant, finance = (
        gateway.person(name, Role.APPROVER, groups=[name]) for name in ("plant", "finance")
    )
    gateway.activate(POLICY)
    Month(gateway).close()
    clock.advance(86_400)

    def ask_to_add(name):
        change = AddPerson(
            person=name, roles=[Role.AUDITOR], groups=[], email=f"{name}@example.com"
        )
        return agreement.submit(change, ana)

    gateway.approve(ask_to_add("agreed"), ben)
    both_stages = attach(gateway, {"quote.txt": b"A quote"}, "both-stages", 600_000)
    gateway.approve(both_stages, plant)
    gateway.approve(both_stages, finance)
    shop.faults["pay"] = EffectRejected("No funds.")
    shop.propose(id="undone")
    gateway.work()

    shop.faults["pay"], shop.results["order"] = TimeoutError(), {"number": "PO-2"}
    shop.propose(*MID_WAY, id="mid-way")
    gateway.work()
    shop.propose(order("Q-3"), pay(600_000), mail(), id="open")
    gateway.approve(attach(gateway, {"invoice.txt": b"An invoice"}, "one-stage", 700_000), plant)
    ask_to_add("asked-for")


def carry_on(gateway):
    shop = open_shop(gateway)
    _, replayed = propose_sequence(gateway.agent, "mid-way", MID_WAY, "")
    gateway.work()

    shop.results["order"] = {"number": "PO-3"}
    shop.approve(Sequence.objects.get(id="bot/open"))
    gateway.approve(Plan.objects.get(id="bot/one-stage"), people.find("finance"))
    waiting = Plan.objects.get(agent="_administration", status="awaiting_approval")
    gateway.approve(waiting, people.find("ben"))
    gateway.work()

    period = Period.objects.get()
    return {
        "replayed": replayed,
        "shop": shop.effects,
        "sequences": dict(Sequence.objects.values_list("id", "status")),
        "files": sorted(bytes(each.content).decode() for each in File.objects.all()),
        "added": [people.find(name).email for name in ("agreed", "asked-for")],
        "signed_off_by": period.sign_off.actor,
        "findings": sorted(period.findings.values_list("status", flat=True)),
        "correction": responses.describe(Plan.objects.get(id="bot/refused")).correction.outcome,
    }
