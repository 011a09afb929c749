"""Replay years of payables, and report what the warnings catch and what they raise falsely."""

import argparse
import importlib
import sqlite3
from random import Random
from unittest import mock

from django.core.management import call_command
from django.db import connection

from approvals import actions
from effects import registry
from tests.payables.replay import Score, replay

COMPANIES = ("factory", "agency")


def main():
    parser = argparse.ArgumentParser("python -m tests.payables", description=__doc__)
    parser.add_argument("--company", choices=COMPANIES, default=COMPANIES[0])
    parser.add_argument("--first", type=int, default=1, help="The first seed.")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-hints", action="store_true", help="The action declares nothing.")
    parser.add_argument("--at-once", action="store_true", help="The year passes in seconds.")
    parser.add_argument("--mistakes", action="store_true", help="List each miss and false alarm.")
    options = parser.parse_args()
    company = importlib.import_module(f"tests.payables.{options.company}")
    call_command("migrate", verbosity=0)
    empty, score = sqlite3.connect(":memory:"), Score()
    connection.connection.backup(empty)
    for seed in range(options.first, options.first + options.seeds):
        empty.backup(connection.connection)
        with mock.patch.dict(actions.registered), mock.patch.dict(registry.registrations):
            bills = company.year(Random(seed))
            replay(bills, score, declared=not options.no_hints, timed=not options.at_once)
    if options.mistakes:
        _list_mistakes(score)
    _report(score)
    return 0 if score.share_caught >= 0.95 and score.share_false <= 0.05 else 1


def _list_mistakes(score):
    for kind, mistakes in sorted(score.mistakes.items()):
        for bill, found in mistakes:
            said = " ".join(each.detail for each in found)
            print(f"{kind}: {bill.supplier.name} {bill.number} {bill.amount} {bill.note!r} {said}")


def _report(score):
    print(f"{'Error':28}{'planted':>8}{'caught':>8}{'any warning':>13}")
    for error, planted in sorted(score.planted.items()):
        print(f"{error:28}{planted:8}{score.caught[error]:8}{score.warned[error]:13}")
    planted, caught, warned = (each.total() for each in (score.planted, score.caught, score.warned))
    print(f"Caught {caught} of {planted} ({score.share_caught:.1%}); {warned} had some warning.")
    print(f"Warned of {score.false_alarms} of {score.good} good plans ({score.share_false:.1%}).")
    for code, count in score.false_by_code.most_common():
        print(f"  {code:26}{count:8}")
