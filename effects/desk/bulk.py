"""Applies one decision to many operations, each with its own result. Pages and commands share it.

A selection maps each operation's ID to the number of attempts that the operator was shown.
"""

from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from django.db import connection, connections

from effects import events, registry, sql
from effects.desk import backlog, next_step, resolving
from effects.desk.probe_limits import CircuitBreaker
from effects.desk.resolving import Decision
from effects.errors import Refused
from effects.ledger import resolutions
from effects.ledger.resolutions import Verdict
from effects.models import Operation

Selection = Mapping[str, int]

# 500 probes of 5 s each then take under three minutes.
CALLS_AT_ONCE = 16
NOT_ANSWERING = "The provider has stopped answering, so it was not asked. Nothing was decided."


@dataclass(frozen=True)
class Result:
    operation: Operation
    refusal: Refused | None = None
    asked: str = ""  # What the provider answered, or why it was not probed.


def asks_provider(verdict: Verdict, operation: Operation) -> bool:
    contract = next_step.contract_of(operation)
    return bool(contract and resolving.calls_before(verdict, contract))


def preview(verdict: Verdict, selection: Selection) -> list[Result]:
    """Return each operation with the refusal, if any, that is known without asking the provider."""
    refusals = resolutions.foresee(selection, verdict)
    return [
        _refused(each, refusals[each.id], selection[each.id])
        if each.id in refusals
        else Result(each)
        for each in backlog.operations(list(selection))
    ]


def run(decision: Decision, selection: Selection) -> Generator[Result, None, None]:
    """Decide on each operation, and yield the results as they come. Closing it stops the rest."""
    by_action = defaultdict(list)
    for operation in backlog.operations(list(selection)):
        by_action[operation.contract_name].append(operation)
    for members in by_action.values():
        yield from _run_one_action(decision, members, selection)


def _run_one_action(
    decision: Decision, members: Sequence[Operation], selection: Selection
) -> Generator[Result, None, None]:
    breaker = CircuitBreaker()

    def decide(operation: Operation) -> Result:
        return _decide(decision, operation, selection[operation.id], breaker)

    def decide_in_a_thread(operation: Operation) -> Result:
        try:
            return decide(operation)
        finally:
            connections.close_all()

    if (threads := _calls_at_once(decision.verdict, members)) == 1:
        yield from map(decide, members)
        return
    connection.close()  # This thread only waits for the others.
    pool = ThreadPoolExecutor(threads, "counterfoil desk")
    try:
        for future in as_completed([pool.submit(decide_in_a_thread, each) for each in members]):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _calls_at_once(verdict: Verdict, members: Sequence[Operation]) -> int:
    """Choose the number of threads. They help only while a provider is being waited for."""
    asked = [each for each in members if asks_provider(verdict, each)]
    registrations = (registry.find(each.contract_name, each.contract_version) for each in asked)
    limits = [each.limit.at_once for each in registrations if each and each.limit]
    return min(CALLS_AT_ONCE, len(asked) or 1, *limits)


def _decide(
    decision: Decision, operation: Operation, attempts_seen: int, breaker: CircuitBreaker
) -> Result:
    events_before = events.history(events.stream_of(operation.id)).count()
    try:
        operation = resolving.decide(decision, operation.id, attempts_seen, breaker)
    except Refused as refusal:
        operation = sql.get(Operation, operation.id)
        if refusal.code == "busy" and breaker.is_open:
            return Result(operation, Refused("not_answering", NOT_ANSWERING))
        return _refused(operation, refusal, attempts_seen)
    if decision.verdict is Verdict.CONFIRM:
        return Result(operation)
    asked = resolving.what_was_asked(operation, after=events_before)
    return Result(operation, asked=asked or "The provider was not asked.")


def _refused(operation: Operation, refusal: Refused, attempts_seen: int) -> Result:
    explained = resolving.explain(refusal, operation, attempts_seen)
    return Result(operation, Refused(refusal.code, explained))
