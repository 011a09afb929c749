"""Operators, who look into the provider's books and report what they saw, or sometimes guess."""

from effects.desk import resolving
from effects.ledger.resolutions import Statement
from effects.models import Operation
from tests.simulator.cast import request
from tests.simulator.observer import reference
from tests.simulator.scheduler import Process

MOVES = {
    "confirm": resolving.confirm,
    "reject": resolving.reject,
    "retry": resolving.authorize_retry,
}


class Operators:
    def __init__(self, world, observer, providers):
        self.world = world
        self.observer = observer
        self.providers = providers

    def begin(self):
        self.world.spawn(self.watch_desk, Process("desk"), background=True)

    def watch_desk(self):
        world, moves_left = self.world, self.world.mix.operator_moves
        while world.stormy and moves_left:
            world.sleep(world.random.uniform(2, 12))
            if ids := self.observer.ids(
                "operation", "quarantined", "outcome_unknown", "reconciling"
            ):
                moves_left -= 1
                request(world, "operator", self.investigate, world.random.choice(ids))

    def investigate(self, operation_id):
        world, name = self.world, reference(operation_id)
        operation = Operation.objects.get(id=operation_id)
        provider = self.providers[operation.contract_name.removesuffix("_script")]
        if world.strikes("careless_operator"):
            verdict, stopped = world.random.choice(list(MOVES)), True
        elif provider.effects[name]:
            verdict, stopped = "confirm", False
        elif provider.may_yet_apply(name):
            resolving.check(operation_id, actor="operator")
            return
        else:
            verdict, stopped = (
                world.random.choice(["reject", "retry", "retry"]),
                self._stop(operation),
            )
        looked = world.moment
        world.sleep(world.random.choice([0, 0, 6]))
        statement = Statement("operator", "Looked at the provider.", "ticket", stopped)
        copied = self._copy_result(provider, name) if verdict == "confirm" else {}
        MOVES[verdict](operation_id, statement, attempts_seen=operation.attempt_count, **copied)
        heard = world.task.commits[0]
        world.note("states", name, verdict=verdict, stopped=stopped, looked=looked, heard=heard)

    def _copy_result(self, provider, name):
        """Later steps may need the result, which an operator does not always give."""
        if self.world.mix.sequences and provider.effects[name] and self.world.random.random() < 0.8:
            return {"output": provider.effects[name][0][1].result}
        return {}

    def _stop(self, operation):
        """Whether every sender has stopped. Half the time the operator sees to it."""
        attempts = operation.attempts.filter(stopped_at=None).order_by("number")
        senders = [self.world.processes[attempt.sender] for attempt in attempts]
        if self.world.random.random() < 0.5:
            for process in senders:
                self.world.note("kills", process=process.name)
                process.dead = True
        return bool(senders) and all(process.dead for process in senders)
