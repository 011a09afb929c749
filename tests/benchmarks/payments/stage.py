"""What a benchmark does inside an installation. All of it goes through the product's own code."""

import itertools
import multiprocessing
import os
import time

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.test import Client

import effects
from approvals.administration import agents, people
from approvals.lifecycle import decide, revisions
from approvals.lifecycle import propose as proposals
from approvals.models import Agent, Plan
from effects import registry, sql
from effects.ledger import claims, pauses
from effects.ledger.values import Request
from effects.models import Operation
from effects.web.roles import Role
from effects.worker import Worker
from tests.benchmarks.payments import provider, terms

BARE = effects.EffectContract(
    name="bare_payment",
    operation_id=lambda arguments: arguments["invoice"],
    provider_idempotency_key=lambda arguments: arguments["invoice"],
    provider_idempotency_guaranteed=True,
)
effects.register(BARE, lambda arguments, idempotency_key: provider.pay(idempotency_key))

invoices = (f"INV-{os.getpid()}-{number}" for number in itertools.count())
turns = itertools.cycle(terms.AGENTS)


def cast():
    """Returns the agents' tokens, and the session cookie of a person who holds every role."""
    buyer = people.add("buyer", actor="benchmark")
    people.add("approver", roles=list(Role), actor="benchmark")
    revisions.activate(terms.POLICY, author="benchmark")
    tokens = {name: agents.add(name, buyer, actor="benchmark") for name in terms.AGENTS}
    return tokens, browser().cookies["sessionid"].value


def browser():
    client = Client(SERVER_NAME="localhost")
    client.force_login(approver(), "django.contrib.auth.backends.ModelBackend")
    return client


def approver():
    return User.objects.get(username="approver")


def propose(invoice=None, *, large=False):
    invoice, agent = invoice or next(invoices), Agent(name=next(turns))
    return proposals.propose(agent, invoice, "pay", terms.arguments(invoice, large=large))[0]


def approve(plan_id):
    """Returns the moment of the commit."""
    person, digest, committed = approver(), Plan.objects.get(id=plan_id).digest, []
    with transaction.atomic():
        transaction.on_commit(lambda: committed.append(time.monotonic()))
        decide.approve(plan_id, person, digest)
    return committed[0]


def queue(kind, count):
    """Leave work for a worker: bare operations, plans that policy allows, or approved ones."""
    if kind == "operations":
        requests = [Request.of(BARE, terms.arguments(next(invoices))) for _ in range(count)]
        for start in range(0, count, 100):
            claims.prepare(registry.find(BARE.name, BARE.version), requests[start : start + 100])
        return
    for _ in range(count):
        plan = propose(large=kind == "approved plans")
        if kind == "approved plans":
            approve(plan.id)


def drain():
    """Run a worker until nothing is due. Returns the moment at which it had recorded everything."""
    worker = Worker(concurrency=settings.COUNTERFOIL_WORKER_CONCURRENCY)
    worker.run(once=True)
    if worker.failures:
        raise RuntimeError(f"{worker.failures} jobs failed.")
    return time.monotonic()


def statements_to_drain(workers):
    """Start so many worker processes together. Returns how many statements they ran in all."""
    import psycopg

    def work():
        def counted(real):
            return lambda *arguments, **options: (next(count), real(*arguments, **options))[1]

        count = itertools.count()
        psycopg.Cursor.execute = counted(psycopg.Cursor.execute)
        psycopg.Connection.commit = counted(psycopg.Connection.commit)
        together.wait()
        drain()
        counts.put(next(count))

    connection.close()
    forking = multiprocessing.get_context("fork")
    together, counts = forking.Barrier(workers), forking.SimpleQueue()
    processes = [forking.Process(target=work) for _ in range(workers)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        if process.exitcode:
            raise RuntimeError("A worker failed.")
    return sum(counts.get() for _ in processes)


def withdraw(agent_name, invoice):
    proposals.withdraw(Agent(name=agent_name), invoice)


def pause():
    pauses.pause(actor="benchmark")


def plans():
    return Plan.objects.count()


def confirmed():
    return Operation.objects.filter(status="confirmed").count()


def bytes_used():
    """Tables and indexes as they lie, with the room that updates have left in them."""
    if connection.vendor == "sqlite":
        statement = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    else:
        statement = "SELECT pg_database_size(current_database())"
    return sql.query(statement)[0][0]
