"""The same work on a DBOS queue: a workflow of one step for each operation."""

import itertools
import os
import threading
import time

import sqlalchemy
from dbos import DBOS, DBOSClient

from tests.benchmarks.payments import provider, terms

URL = os.environ["DATABASE_URL"].replace("postgres://", "postgresql://")
UNFINISHED = sqlalchemy.text("SELECT count(*) FROM dbos.workflow_status WHERE status <> 'SUCCESS'")

DBOS(config={"name": "benchmark", "system_database_url": URL, "log_level": "ERROR"})
invoices = (f"INV-{number}" for number in itertools.count())
returned = threading.Semaphore(0)
send = DBOS.step()(provider.pay)


@DBOS.workflow(name="pay")
def pay(arguments):
    receipt = send(arguments["invoice"])
    returned.release()
    return receipt


DBOS.launch()
# Its default is one look a second. With a limit, each look starts no more than that many.
if at_once := os.environ["COUNTERFOIL_WORKER_CONCURRENCY"]:
    DBOS.register_queue("payments", polling_interval_sec=0.01, worker_concurrency=int(at_once))
else:
    DBOS.register_queue("payments", polling_interval_sec=0.1)
client = DBOSClient(system_database_url=URL)
database = sqlalchemy.create_engine(URL.replace("postgresql", "postgresql+psycopg", 1)).connect()
queued = []


def queue(kind, count):
    """In a transaction that `drain` commits, so that nothing starts early."""
    queued[:] = itertools.islice(invoices, count)
    for invoice in queued:
        options = {"queue_name": "payments", "workflow_name": "pay", "workflow_id": invoice}
        client.enqueue_in_transaction(database, options, terms.arguments(invoice))


def drain():
    database.commit()
    for _ in queued:
        returned.acquire()
    while database.scalar(UNFINISHED):
        time.sleep(0.01)
    database.commit()
    return time.monotonic()
