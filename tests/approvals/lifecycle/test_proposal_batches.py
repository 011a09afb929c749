"""Proposals that share a commit end as they would have one after another."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from approvals.administration import agents
from approvals.authority import locks
from approvals.errors import Duplicate, TooManyWaiting
from approvals.lifecycle import propose
from approvals.models import Agent, Plan
from effects import events, seam
from effects.running import group_commit
from tests.fixtures.gateway import POLICY
from tests.servers import DEADLINE_SECONDS, wait_until

pytestmark = pytest.mark.django_db(transaction=True)

CAP = """
[[cap]]
name = "Daily"
per = "agent"
currency = "EUR"
total_minor = 250
window_seconds = 86_400
then = "deny"
"""


def call(agent_name, operation_id, payee="SUP-42", amount_minor=100):
    """Return the plan's status, "replayed", or the class of the error."""
    arguments = {"payee": payee, "amount_minor": amount_minor}
    try:
        plan, replayed = propose.propose(
            Agent(name=agent_name), operation_id, "transfer", arguments
        )
    except Exception as error:
        return type(error)
    finally:
        connection.close()
    return "replayed" if replayed else plan.status


@pytest.fixture
def together(gateway, monkeypatch):
    """Makes calls that join one batch, in this order. Returns their results."""

    def together(*calls):
        batches, futures = propose._proposers, []
        monkeypatch.setattr(batches, "_latest_end", previous_ended := threading.Event())
        with ThreadPoolExecutor(len(calls)) as pool:
            for arguments in calls:
                futures.append(pool.submit(call, *arguments))
                wait_until(lambda: batches._forming and len(batches._forming.items) == len(futures))
            previous_ended.set()
        return [future.result() for future in futures]

    agents.add("other", gateway.subject, actor="test")
    monkeypatch.setattr(group_commit, "WAIT_SECONDS", DEADLINE_SECONDS)
    return together


def test_one_commit_holds_them_all_and_a_cap_counts_each_earlier_one(
    together, gateway, monkeypatch
):
    gateway.activate(POLICY + CAP)
    commits, commit = [], seam.commit
    monkeypatch.setattr(seam, "commit", lambda name: commits.append(name) or commit(name))

    results = together(("bot", "a"), ("other", "a"), ("bot", "b"), ("bot", "c"), ("other", "b"))

    assert results == ["approved", "approved", "approved", "denied", "approved"]
    assert commits == ["propose"]
    for plan in Plan.objects.all():
        history = [(event.sequence, event.type) for event in events.history(plan.stream)]
        assert history == [(1, "proposed"), (2, plan.status)]
    gateway.work()
    assert gateway.transfer.sends == 4


def test_a_duplicate_key_refuses_one_and_no_other(together, gateway):
    gateway.transfer.business_key = ("payee",)

    *rivals, apart = together(("bot", "a"), ("other", "b", "sup-42"), ("bot", "c", "SUP-7"))

    assert (set(rivals), apart) == ({"approved", Duplicate}, "approved")
    gateway.work()
    assert gateway.transfer.sends == 2


def test_the_same_call_twice_is_one_plan(together):
    assert sorted(together(("bot", "a"), ("bot", "a"))) == ["approved", "replayed"]
    assert Plan.objects.count() == 1


def test_only_the_plan_past_the_waiting_limit_is_refused(together, settings):
    settings.COUNTERFOIL_MAX_WAITING = 1
    large = ("SUP-42", 1_000_000)
    assert call("bot", "a", *large) == "awaiting_approval"

    results = together(("bot", "b", *large), ("bot", "c"), ("other", "a", *large))

    assert results == [TooManyWaiting, "approved", "awaiting_approval"]


@pytest.mark.postgresql
def test_proposals_that_wait_for_a_lock_hold_up_no_other_agents(gateway):
    agents.add("other", gateway.subject, actor="test")
    with ThreadPoolExecutor(6) as pool:
        with seam.commit("change"):
            locks.to_change_delegation("bot")
            stuck = [pool.submit(call, "bot", name) for name in "abc"]
            others = [pool.submit(call, "other", name) for name in "abc"]
            assert [each.result(DEADLINE_SECONDS / 4) for each in others] == ["approved"] * 3
        assert [each.result() for each in stuck] == ["approved"] * 3
