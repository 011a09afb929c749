"""A policy file that the first release accepts decides every plan as that release's code does."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from tests.release import installing
from tests.requirements import require

POLICIES, PLANS_EACH = 200, 20
ACTIONS = ["order", "refund"]
AGENTS = ["bot", "Bot", "aide"]
# Values that differ only in spelling make the strictest of several rules decide.
VALUES = ["SUP-42", "sup-42", " SUP-42", "\uff33UP-42", "SUP-7", "1", 1, True, 0, False]
SUPPLIER = "arguments.supplier"
AMOUNTS_MINOR = [0, 1, 500, 501, 2**63 - 1]


def draw_policy(random):
    pick = random.choice
    close = random.random() < 0.4  # Rules that differ only in spelling and in whom they ask.

    def some(values):
        return pick([pick(values), random.sample(values, 2)])

    def table(kind, required, optional):
        values = required | {key: optional[key] for key in optional if random.random() < 0.35}
        if "up_to_minor" in values:
            values.setdefault("currency", "EUR")
        return f"[[{kind}]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in values.items())

    def rule(name):
        then = pick(["allow", "allow", "ask", "ask", "Ask ", "deny"])
        optional = {
            "action": some(ACTIONS),
            "agent": some(AGENTS),
            SUPPLIER: some(VALUES),
            "currency": pick(["EUR", "eur", "USD"]),
            "up_to_minor": pick(AMOUNTS_MINOR),
            "expires_seconds": pick([601, 90_000]),
        }
        asking = {
            "group": pick(["finance", " cfo ", "counterfoil:admin", "a, b", "x" * 200]),
            "quorum": pick([1, 2, 100]),
            "passkey": pick([True, True, False]),
            "hold_seconds": pick([0, 60, 600]),
        }
        required = {"name": name, "then": then}
        if close:
            return table("rule", required | {"then": "ask", SUPPLIER: pick(VALUES[:4])}, asking)
        required |= {SUPPLIER: some(VALUES)} if random.random() < 0.4 else {}
        return table("rule", required, optional | asking if "sk" in then else optional)

    def cap(name):
        terms = {"name": name, "then": pick(["ask", "deny"]), "currency": pick(["EUR", "usd"])}
        terms |= {"per": pick(["agent", "subject", "payee", "all"]), "window_seconds": 60}
        return table("cap", terms | {"total_minor": pick(AMOUNTS_MINOR)}, {"action": some(ACTIONS)})

    # The last two names mean something to later releases.
    names = random.sample(
        ["A", "B", "Größe", " D ", "Confirmation", "Administration"], pick([0, 3, 6])
    )
    return "".join([*map(rule, names), *map(cap, names[: pick([0, 2])])])


def draw_plan(random):
    pick = random.choice
    money = (pick(AMOUNTS_MINOR[1:]), pick(["EUR", "EUR", "USD"]))
    amount_minor, currency = money if random.random() < 0.85 else (None, None)
    return {
        "action": pick(ACTIONS),
        "agent": pick(AGENTS),
        "arguments": {"supplier": pick([*VALUES, None, ["SUP-42"]])},
        "amount_minor": amount_minor,
        "currency": currency,
    }


def decide(version, source, cases):
    run = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("deciding.py"), version],
        input=json.dumps(cases),
        env=os.environ | {"PYTHONPATH": str(source)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.extended
def test_every_policy_of_the_first_release_decides_as_it_did(tmp_path):
    require(not (obstacle := installing.obstacle()), obstacle)
    random = Random(1)
    cases = [
        (draw_policy(random), [draw_plan(random) for _ in range(PLANS_EACH)])
        for _ in range(POLICIES)
    ]

    then = decide("first", installing.unpack_release(tmp_path), cases)
    now = decide("now", installing.ROOT, cases)

    for case, expected, found in zip(cases, then, now, strict=True):
        assert found == expected, case
    verdicts = [each["rule"] and each["rule"]["then"] for policy in then for each in policy]
    reached = Counter(zip(verdicts[::2], verdicts[1::2], strict=True))
    assert reached.keys() == {(None, None), ("deny", "deny"), ("ask", "ask"), ("allow", "ask")}
    assert min(reached.values()) > 100
