"""Policies in a line each."""

from typing import Literal

import approvals
from approvals.policy import parsing
from tests.fixtures.gateway import Transfer


class Order(approvals.Action):
    name = "order"
    money = ("amount_minor", "currency")

    class Arguments(approvals.Arguments):
        amount_minor: approvals.Amount
        currency: Literal["EUR"]
        speed: Literal["slow", "fast"] = "slow"


class Note(approvals.Action):
    name = "note"

    class Arguments(approvals.Arguments):
        text: str


ACTIONS = {"transfer": Transfer(), "order": Order(), "note": Note()}
CAP = 'per = "agent"; currency = "EUR"; total_minor = 1_000_000; window_seconds = 86_400'


def toml(*rules, caps=()):
    """Keys are separated by semicolons. Rules are named r1, r2 and so on, and caps c1, c2."""
    return "".join(
        f'[[{kind}]]\nname = "{kind[0]}{number}"\n' + keys.replace("; ", "\n") + "\n"
        for kind, tables in (("rule", rules), ("cap", caps))
        for number, keys in enumerate(tables, 1)
    )


def policy(*rules, caps=()):
    return parsing.parse(toml(*rules, caps=caps), ACTIONS)
