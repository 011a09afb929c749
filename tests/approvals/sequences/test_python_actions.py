"""What a Python action sees of an argument that waits for an earlier step's result."""

import json

import pydantic
import pytest

import approvals
from approvals.models import Sequence
from approvals.sequences.propose import Step, Write
from effects.errors import InvalidInput, UsageError
from tests.fixtures.sequences import NUMBER, POLICY, AtTheShop, Pay, order

pytestmark = pytest.mark.django_db(transaction=True)


class Parcel(approvals.Arguments):
    order: str
    carrier: str = "post"
    tags: list[str] = pydantic.Field(default_factory=list)


class Ship(AtTheShop):
    name = "ship"
    from_results = ("parcels",)
    recheck = ("open", "address")
    changed_in_sequence = ("open",)

    class Arguments(approvals.Arguments):
        site: str = "north"
        parcels: list[Parcel] | None = None

    def read(self, arguments):
        return approvals.Reading(
            facts={"open": len(self.shop.effects), "address": self.look(arguments)}
        )

    def look(self, arguments):
        return arguments["site"]


SHIP = Step("ship", Write("ship", {"parcels": [{"order": NUMBER}]}))


@pytest.fixture
def ship(shop, gateway):
    action = approvals.register(Ship(shop))
    gateway.activate(POLICY.replace('"mail"]', '"ship"]'))
    return action


def test_the_object_round_a_passed_value_has_its_defaults(ship, shop, gateway):
    shop.propose(order(), SHIP)
    gateway.work()

    parcel = {"order": "PO-1", "carrier": "post", "tags": []}
    assert shop.effects[1:] == [("ship", {"site": "north", "parcels": [parcel]})]


def test_a_fact_that_no_step_is_expected_to_change_is_rechecked(ship, shop, gateway):
    sequence = shop.propose(order(), SHIP)
    ship.look = lambda arguments: "elsewhere"
    gateway.work()

    assert (shop.standing(sequence).cause.reason, shop.done) == ("stale", ["order", "cancel"])


def test_facts_cannot_be_read_by_an_argument_that_has_no_value_yet(ship, shop):
    for ship.look in (
        lambda arguments: arguments["parcels"],
        lambda arguments: arguments.get("parcels"),
        lambda arguments: "parcels" in arguments and arguments["parcels"],
        lambda arguments: "{parcels}".format(**arguments),
        json.dumps,
    ):
        with pytest.raises(InvalidInput, match=r"steps\.1\.arguments\.parcels: is not known"):
            shop.propose(order(), SHIP)
    assert not Sequence.objects.exists()


def test_what_is_judged_before_the_start_cannot_be_listed(shop):
    for name, why in {"amount_minor": "money", "payee": "the payee", "colour": "not among"}.items():
        with pytest.raises(UsageError, match=f"{name} is {why}"):
            approvals.register(
                type("Other", (Pay,), {"name": "other", "from_results": (name,)})(shop)
            )
