"""A history to verify, and the moves of someone who tampers with it."""

import io
import json
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from django.db import connection, transaction

from approvals import signing_key
from approvals.administration import agents, stand_ins
from approvals.audit import bundles, checkpoints, verification
from approvals.audit.checkpoint_checks import SavedCheckpoint
from approvals.audit.scopes import Scope
from approvals.lifecycle import amendments, decide, propose
from effects import EffectContract, EffectExecutor, canonical, seam, triggers
from effects.errors import EffectRejected, NotSent
from effects.ledger import pauses
from effects.models import Event
from effects.web.roles import Role
from tests.effects import rig
from tests.fixtures.gateway import POLICY, Gateway

TWO_APPROVERS = POLICY + "quorum = 2\n"


@dataclass
class History:
    gateway: Gateway
    kept: SavedCheckpoint  # The last one, as an auditor would keep it elsewhere.


def make_history(gateway, clock):
    second, deputy = gateway.person("second", Role.APPROVER), gateway.person("deputy")
    agents.add("retired", gateway.subject, actor="test")
    agents.revoke("retired", actor="test")

    def work(*faults):
        gateway.transfer.faults = list(faults)
        for _ in range(3):
            clock.advance(5)
            rig.work_in_this_thread()

    gateway.propose("small", 100, payee="SUP-SMALL")
    work()
    gateway.propose("refused", 200)
    work(EffectRejected("No such payee."))
    gateway.propose("resent", 300)
    work(NotSent(), TimeoutError())
    checkpoints.make()

    clock.advance(86_400)
    gateway.activate(TWO_APPROVERS)
    stand_ins.add(deputy, second, seam.now(), seam.now() + timedelta(days=1), actor="test")
    large = gateway.propose("large", 1_250_000, note="Größe \u2028 \u202e")
    gateway.approve(large)
    decide.revoke(large.id, gateway.approver)
    clock.advance(1)
    gateway.approve(large, reason="Checked.")
    gateway.approve(large, deputy)
    work("lose the reply")
    declined = gateway.propose("declined", 900_000)
    decide.decline(declined.id, second, declined.digest, reason="Too dear.")
    amended = gateway.propose("amended", 800_000)
    amendments.amend(amended.id, second, amended.digest, {"payee": "S", "amount_minor": 1})
    gateway.propose("withdrawn", 700_000)
    propose.withdraw(gateway.agent, "withdrawn")
    gateway.approve(gateway.propose("waiting", 600_000))
    pauses.pause("transfer", actor="test", reason="")
    pauses.resume("transfer", actor="test")
    contract = EffectContract(name="direct", version="1", operation_id=lambda _: "direct")
    EffectExecutor().execute(contract=contract, arguments={}, handler=lambda a, **_: 1.5)
    return keep(checkpoints.make()[-1])


def keep(checkpoint):
    return SavedCheckpoint.read(json.dumps(checkpoint.signed))


def export(**scope):
    return "".join(bundles.export(Scope(**scope))).encode()


def verify_bundle(content, **options):
    options.setdefault("trusted", [signing_key.public_key()])
    return verification.of_bundle(io.BytesIO(content), **options)


def records_of(content):
    return [json.loads(line) for line in content.splitlines()[:-1]]


def signed_again(records):
    """What someone who holds the installation's key can make of any records."""
    return "".join(bundles.lines(records)).encode()


def problems(report):
    return [str(each) for each in report.problems]


@contextmanager
def tampering():
    """As the database's owner, with no trigger and no foreign key in the way."""
    with triggers.lifted(), connection.constraint_checks_disabled(), transaction.atomic():
        if connection.vendor == "postgresql":
            sql("SET LOCAL session_replication_role = replica")
        yield


def sql(statements):
    with connection.cursor() as cursor:
        for statement in statements.split(";"):
            cursor.execute(statement)
            assert cursor.rowcount != 0, statement


def rewrite(stream, change):
    """Let `change` edit the list of a stream's bodies, then chain them afresh."""
    stored = Event.objects.filter(stream=stream).order_by("sequence")
    bodies = [json.loads(each.body) for each in stored]
    change(bodies)
    stored.delete()
    previous = None
    for sequence, body in enumerate(bodies, 1):
        text = canonical.encode(body | {"sequence": sequence, "previous": previous})
        previous = canonical.digest(text)
        Event.objects.create(
            stream=stream,
            sequence=sequence,
            type=body["type"],
            at=body["at"],
            body=text,
            digest=previous,
        )


def first_problem(**options):
    found = problems(verification.of_database(**options))
    assert problems(verify_bundle(export(), **options)) == found
    return found[0] if found else None


def setting(event_type, **data):
    def change(bodies):
        for body in bodies:
            if body["type"] == event_type:
                body["data"].update(data)

    return change
