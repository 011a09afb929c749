"""Operations brought into doubt by the real executor, against a provider that counts."""

import io
import threading

from django.core.management import call_command

import effects
from effects import events, registry
from effects.desk import batches
from effects.ledger.resolutions import Statement
from effects.ledger.values import Request
from effects.models import Operation
from effects.registry import Guard, Registration, Summary
from effects.running.dispatch import Dispatcher
from effects.testing.provider import FakeProvider
from effects.worker import Worker
from tests.servers import DEADLINE_SECONDS

FOUND = Statement("operator", "Looked at the statement.", "TICKET-7")
STOPPED = Statement("operator", "Killed the process.", "TICKET-7", sender_stopped=True)


class Scene:
    """A provider, by default without keys, and its contract `pay`. An operation's ID is `id`."""

    def __init__(self, lookup="none", fence=False, guard=None, register=True, keys=False, **terms):
        self.provider = FakeProvider(keys=keys, lookup=lookup, fence=fence)
        self.contract = self.provider.contract("pay", operation_id=lambda a: a["id"], **terms)
        if register:
            effects.register(self.contract, self.provider.send, guard=guard)

    def execute(self, name="one"):
        return effects.EffectExecutor().execute(
            contract=self.contract, arguments={"id": name}, handler=self.provider.send
        )

    def lose(self, name="one", *, committed):
        self.provider.inject("after-commit-before-ack" if committed else "before-commit")
        self.execute(name)
        return Operation.objects.get(id=name)

    @property
    def registration(self):
        return registry.find("pay", "1")

    def fail(self, fault, *names):
        for name in names:
            self.provider.inject(fault)
            self.execute(name)

    def claim(self, name="one"):
        """Claim a send that this living process never finishes."""
        request = Request.of(self.contract, {"id": name})
        return Dispatcher(self.registration, 30).begin([request])[0].claim

    def calls(self):
        return [call.kind for call in self.provider.requests]


class Treasury(Guard):
    """Allows every send. An operation is worth 1,250.00, in dollars if its ID starts with `us`."""

    def refusal(self, operation, now):
        return None

    def summaries(self, operation_ids):
        ids = Operation.objects.filter(id__in=operation_ids).values_list("id", flat=True)
        currencies = {each: "USD" if each.startswith("us") else "EUR" for each in ids}
        return {
            each: Summary(f"Pay {each}", 125_000, currencies[each], "/plans/1/") for each in ids
        }


def guarded_scene(**options):
    scene = Scene(register=False, **options)
    registry.guards["treasury"] = Treasury()
    registry.add(Registration(scene.contract, scene.provider.send, "treasury"))
    return scene


def wait_for_batches():
    for thread in threading.enumerate():
        if thread.name == batches.THREAD:
            thread.join(DEADLINE_SECONDS)
            assert not thread.is_alive()


def work():
    Worker().run(once=True)


def status(name="one"):
    return Operation.objects.get(id=name).status


def history(name="one"):
    return list(events.history(events.stream_of(name)))


def ledger(*arguments):
    output = io.StringIO()
    call_command("ledger", *map(str, arguments), stdout=output, stderr=output)
    return output.getvalue()
