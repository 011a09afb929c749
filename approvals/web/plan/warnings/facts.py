"""Warn of facts about a payee that have changed, above all its account."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from approvals import recheck
from approvals.web.plan import differences
from approvals.web.plan.warnings import names
from approvals.web.plan.warnings.records import History, Record
from approvals.web.plan.warnings.warning import PlanWarning
from effects.text import counted

CHANGED_AT_SUFFIX = "_changed_at"
RECENT = timedelta(days=30)
# A fact that differed in most of this many plans, such as a balance, is expected to differ again.
SAMPLE_SIZE = 6
_LIKE_AN_ACCOUNT = re.compile(r"iban|account(_?(no|number))?$", re.IGNORECASE)


def check(plan: Record, history: History, now: datetime) -> Iterator[PlanWarning]:
    """Compare with what a person last approved: a plan that policy let through proves nothing."""
    paid = [each for each in history.of_payee if each.authorised][:SAMPLE_SIZE]
    paid = [each for each in paid if each.document]
    approved = history.last_approved
    last = approved if approved and approved.document else next(iter(paid), None)
    since = "that a person approved for" if last is approved else "to"
    differing = {
        change.name: f"Since the last plan {since} this payee, {change.sentence}"
        for change in differences.between(last.facts if last else plan.facts, plan.facts)
        if not change.name.endswith(CHANGED_AT_SUFFIX) and _matters(change, plan, paid)
    }
    for name, value in plan.facts.items():
        if name.endswith(CHANGED_AT_SUFFIX) and (when := _describe_if_recent(value, now)):
            fact = name.removesuffix(CHANGED_AT_SUFFIX)
            if fact in differing or not (approved and approved.facts.get(name) == value):
                basis = [last] if last and fact in differing else []
                detail = f"{when} {differing.pop(fact, '')}".strip()
                title = f"{_label(fact)} changed recently"
                yield PlanWarning("changed_recently", title, detail, basis=basis)
    for name, detail in differing.items():
        tone = "bad" if _is_account(name, plan) else "warn"
        yield PlanWarning("fact_differs", f"{_label(name)} is not as last time", detail, tone, last)


def _matters(change: differences.Change, plan: Record, paid: Sequence[Record]) -> bool:
    if _is_account(change.name, plan):
        if not (isinstance(change.before, str) and isinstance(change.after, str)):
            return True
        before, after = map(names.plain_account, (change.before, change.after))
        return before != after or not after
    values = [each.facts.get(change.name) for each in paid]
    changes = sum(not recheck.same(*pair) for pair in pairwise(values))
    return changes < 2 or changes < len(values) / 2


def _is_account(name: str, plan: Record) -> bool:
    return name == plan.declared.payee_account or bool(_LIKE_AN_ACCOUNT.search(name))


def _describe_if_recent(value: Any, now: datetime) -> str:
    if value is None or value == "":
        return ""
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return "The time of the change cannot be read, so it may be recent."
    passed = now - (moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    if passed > RECENT:
        return ""
    if passed.days < 1:
        return "It changed within the last day."
    return f"It changed {counted(passed.days, 'day')} ago."


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize()
