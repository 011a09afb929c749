"""One seed's history: a storm of faults, then a calm in which the workers must finish."""

import gc
import itertools
import os
import sqlite3
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import cache
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

from django.core.management import call_command
from django.db import connection

from approvals import actions
from approvals.administration import agreement
from effects import recovery, registry
from effects.desk import backlog
from tests.simulator import cast, mix, network
from tests.simulator.backups import Backups
from tests.simulator.observer import Observer, reference
from tests.simulator.operators import Operators
from tests.simulator.people import People
from tests.simulator.provider import Provider
from tests.simulator.scheduler import Process
from tests.simulator.senders import Senders
from tests.simulator.sequence_people import SequencePeople
from tests.simulator.world import World

# Time for the last stall to end, the last plan to expire, and the last doubt to reach its deadline.
CALM_SECONDS = 2 * max(mix.STALL_SECONDS) + mix.LONG_EXPIRY_SECONDS + 2 * max(mix.SETTLE_SECONDS)


@cache
def prepare():
    """Build the database once. Every history starts from a copy of it."""
    if migrated := os.environ.get("COUNTERFOIL_TEST_MIGRATED_LEDGER"):
        connection.ensure_connection()
        with closing(sqlite3.connect(migrated)) as ledger:
            ledger.backup(connection.connection)
    else:
        call_command("migrate", verbosity=0)
    with connection.cursor() as cursor:
        cursor.execute("CREATE TABLE local_effect (id INTEGER PRIMARY KEY, body TEXT)")
    added = cast.add()
    snapshot = sqlite3.connect(":memory:")
    connection.connection.backup(snapshot)
    gc.freeze()  # Or each collection would walk all of Django again.
    return snapshot, added


def run(seed, draw):
    """The history, and how often each row of the recovery table decided in it."""
    snapshot, added = prepare()
    snapshot.backup(connection.connection)
    random, observer = Random(seed), Observer()
    world = World(random, draw(random), after_commit=lambda: observer.look(world))
    with (
        patch.dict(actions.registered, clear=True),
        patch.dict(registry.registrations, clear=True),
        patch.object(agreement, "secrets", _ids_in_order()),
        _counting_rows() as rows,
        world.installed(),  # It ends first, as its tasks need the others while they unwind.
    ):
        director = world.spawn(lambda: _direct(world, observer, added), Process("setup"))
        world.run(until=lambda: director.dead)
    return world.history, rows


def _direct(world, observer, added):
    suppliers = dict.fromkeys(cast.SUPPLIERS, 1)
    providers = {terms.name: Provider(world, terms, suppliers) for terms in world.mix.providers}
    links = [network.Link(world, provider) for provider in providers.values()]
    contracts = [(network.register(link), link) for link in links]
    for terms in world.mix.providers:
        world.note("connects", terms=terms)
    if world.mix.policies[0].admin_quorum:
        agreement.register()
    crowd = (SequencePeople if world.mix.sequences else People)(world, observer, added, suppliers)
    crowd.prepare()

    world.note("starts the faults", **world.mix.faults)
    if outage := world.mix.outage:
        world.note("plans an outage", **asdict(outage))
    world.stormy = True
    for actors in (
        crowd,
        Senders(world, observer, contracts),
        Operators(world, observer, providers),
        Backups(world, observer, crowd),
    ):
        actors.begin()
    world.sleep(world.mix.storm_seconds)
    world.stormy = False
    if outage:
        world.sleep(max(0, outage.end - world.time))
    world.note("stops the faults")

    end = world.time + CALM_SECONDS
    while world.time < end and not _at_rest(world, observer):
        if ("pause" in world.mix.changes or world.mix.restores) and _paused(world):
            crowd.resume()
        world.sleep(5)
    for operation in backlog.in_doubt(world.now()):
        terms = providers[operation.contract_name.removesuffix("_script")].terms
        name = reference(operation.id)
        world.note("is on the desk", name, actor="desk", may_stay_unknown=terms.keeps_unknown)
    if world.mix.sequences:
        for incident in backlog.open_incidents().filter(kind="partly_applied"):
            world.note("is on the desk as partly applied", incident.operation_id, actor="desk")


def _ids_in_order():
    numbers = itertools.count(1)
    return SimpleNamespace(token_hex=lambda size: str(next(numbers)))


def _paused(world):
    deeds = [entry.kind for entry in world.history if entry.kind in ("pauses", "resumes")]
    return deeds[-1:] == ["pauses"]


def _at_rest(world, observer):
    """Whether running on could only repeat the probes of quarantined operations."""
    stuck = tuple(f"{name}@" for name in observer.ids("sequence", "quarantined"))
    plans = observer.ids("plan", "awaiting_approval", "approved")
    moving = [plan for plan in plans if not plan.startswith(stuck)] + observer.ids(
        "operation", "prepared", "dispatched", "outcome_unknown", "reconciling"
    )
    return not (moving or observer.sequences_are_due or world.busy)


@contextmanager
def _counting_rows():
    rows, decide = Counter(), recovery.decide

    def counted(situation):
        decision = decide(situation)
        if situation.attempts:  # A first send passes through the table too, but is no recovery.
            rows[decision.row.value] += 1
        return decision

    with patch.object(recovery, "decide", counted):
        yield rows
