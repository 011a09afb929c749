import datetime
import subprocess
import sys
from typing import Literal

import pytest

import approvals
from approvals import actions
from approvals.lifecycle import propose
from effects import InvalidInput, OutcomeProbeResult, ProbeStatus, UsageError


class Booking(approvals.Action):
    name = "booking"
    money = ("amount_minor", "currency")

    class Arguments(approvals.Arguments):
        amount_minor: approvals.Amount
        currency: str = "EUR"
        rooms: Literal[1, 2] = 1
        day: datetime.date | None = None

    def send(self, plan, idempotency_key):
        return None


async def later(self, value, idempotency_key=None):
    return None


def test_defaults_are_applied_and_dates_come_as_text():
    checked = Booking().validate({"amount_minor": 2**63 - 1, "day": "2027-01-02"})
    assert checked == {
        "amount_minor": 2**63 - 1,
        "currency": "EUR",
        "rooms": 1,
        "day": "2027-01-02",
    }


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({}, "amount_minor"),
        ({"amount": 1}, "amount"),
        ({"amount_minor": True}, "amount_minor"),
        ({"amount_minor": 1.0}, "amount_minor"),
        ({"amount_minor": "1"}, "amount_minor"),
        ({"amount_minor": 0}, "amount_minor"),
        ({"amount_minor": 2**63}, "amount_minor"),
        ({"amount_minor": float("nan")}, "amount_minor"),
        ({"amount_minor": 1, "rooms": True}, "rooms"),
        ({"amount_minor": 1, "rooms": 1.0}, "rooms"),
        ({"amount_minor": 1, "currency": "E\x00"}, "currency"),
        ({"amount_minor": 1, "currency": "\ud800"}, "currency"),
        ({"amount_minor": 1, "subject": "admin"}, "subject"),
    ],
)
def test_a_bad_argument_is_refused_by_name(arguments, field):
    with pytest.raises(InvalidInput) as refusal:
        Booking().validate(arguments)
    assert refusal.value.field == f"arguments.{field}"


def test_a_currency_is_one_currency_however_it_is_spelled():
    assert Booking().amount_of({"amount_minor": 5, "currency": "eur"}) == (5, "EUR")
    with pytest.raises(InvalidInput, match="ISO 4217"):
        Booking().amount_of({"amount_minor": 5, "currency": "EUR "})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "two words"}, "ASCII letters"),
        ({"payee": "guest"}, "guest, which is not among its arguments"),
        ({"business_key": "day"}, "tuple of argument names"),
        ({"send": approvals.Action.send}, "no send method"),
        ({"Arguments": type("Arguments", (), {})}, "Subclass approvals.Arguments"),
        ({"send": lambda self, plan: None}, r"send .* must take \(self, plan, idempotency_key\)"),
        ({"probe": lambda self, plan, key: None}, "probe .* must take"),
        ({"fence": True}, "fence .* must take"),
        ({"postcondition": lambda self, output: True}, r"must take \(self, plan, output\)"),
        ({"read": lambda self: None}, r"must take \(self, arguments\)"),
        ({"send": later, "local": True}, "send .* cannot be async"),
        ({"buisness_key": ("day",)}, "Did you mean business_key"),
        ({"describe": later}, "describe .* cannot be async"),
    ],
)
def test_a_mistake_in_an_action_is_named_when_it_is_registered(change, message):
    with pytest.raises(UsageError, match=message):
        approvals.register(type("Broken", (Booking,), change))


def test_new_proposals_use_the_version_registered_last():
    approvals.register(Booking)
    approvals.register(type("Later", (Booking,), {"version": "2"}))
    assert actions.named("booking").version == "2"
    assert actions.find("booking", "1") is not None


def test_an_action_without_key_or_probe_says_that_it_needs_an_operator():
    assert not Booking().settles_itself
    assert "not sent again" in Booking().recovery


def test_a_probe_that_is_switched_off_settles_nothing():
    assert not type("Unprobed", (Booking,), {"probe": None})().settles_itself


@pytest.mark.django_db(transaction=True)
def test_an_action_may_read_send_and_probe_asynchronously(gateway, fake_clock):
    booked = []

    @approvals.register
    class Awaited(Booking):
        async def read(self, arguments):
            return approvals.Reading(facts={"free_rooms": 3})

        async def send(self, plan, idempotency_key):
            booked.append(plan.facts)
            raise ConnectionResetError

        async def probe(self, plan, idempotency_key):
            return OutcomeProbeResult(ProbeStatus.COMMITTED, booked[0])

    gateway.activate('[[rule]]\nname = "All"\nthen = "allow"\n')
    plan, _ = propose.propose(gateway.agent, "one", "booking", {"amount_minor": 1})
    gateway.work()
    fake_clock.advance(60)
    gateway.work()

    plan.refresh_from_db()
    assert (plan.status, booked) == ("applied", [{"free_rooms": 3}])


def test_importing_approvals_needs_no_settings():
    code = "import approvals; from django.conf import settings; print(settings.configured)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env={}) == "False\n"
