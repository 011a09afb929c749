"""Runs one call of the executor: replays final operations, sends the rest, recovers each once."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from django.db import connection

from effects import sql
from effects.contracts import Arguments, EffectResult, EffectStatus, check_call
from effects.errors import OperationConflictError
from effects.ledger import claims
from effects.ledger.values import Request, Step
from effects.models import Operation
from effects.running import calls
from effects.running.dispatch import Dispatcher

# Large enough to spread the cost of a commit, small enough not to hold up other writers.
ITEMS_PER_COMMIT = 100


def run(dispatcher: Dispatcher, items: Sequence[Arguments]) -> list[EffectResult]:
    calls.refuse_open_transaction()
    # Django does this between requests. A script has none, and must survive a database restart.
    if connection.errors_occurred and not connection.is_usable():
        connection.close()
    registration = dispatcher.registration
    contract = registration.contract
    requests = [Request.of(contract, arguments) for arguments in items]
    distinct = _distinct(requests)

    results: dict[str, EffectResult] = {}
    recorded = {each.id: each for each in sql.load(Operation, "id", list(distinct))}
    for operation in recorded.values():
        distinct[operation.id].check_same(operation)
        if operation.final:
            results[operation.id] = _result(operation, suppressed=True)

    if len(results) < len(distinct):
        check_call(registration.handler, f"The handler of {contract.name}")

    new = [request for request in distinct.values() if request.operation_id not in recorded]
    prepared_now: set[str] = set()
    if contract.provider_idempotency_guaranteed and not (contract.local or registration.guard):
        for chunk in _chunks(new):
            results |= _run_together(dispatcher, chunk)
    elif len(new) > 1 and not contract.local:
        # Without a key, a claim that a crash left unsent would be in doubt, and a guard's answer
        # would be stale by the send. So these are only recorded now, and claimed one by one.
        for chunk in _chunks(new):
            prepared_now.update(claims.prepare(registration, chunk))
    for request in distinct.values():
        if request.operation_id not in results:
            results |= _run_together(dispatcher, [request], prepared_now)
    return list(_in_order(requests, results))


def _distinct(requests: Sequence[Request]) -> dict[str, Request]:
    distinct: dict[str, Request] = {}
    for request in requests:
        first = distinct.setdefault(request.operation_id, request)
        if (first.arguments, first.provider_key) != (request.arguments, request.provider_key):
            differences = request.changes_from(first.arguments) or ["provider key"]
            raise OperationConflictError(request.operation_id, differences)
    return distinct


def _chunks(requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
    for start in range(0, len(requests), ITEMS_PER_COMMIT):
        yield requests[start : start + ITEMS_PER_COMMIT]


def _run_together(
    dispatcher: Dispatcher, requests: Sequence[Request], prepared_now: Collection[str] = ()
) -> dict[str, EffectResult]:
    steps = dispatcher.begin(requests)
    first_sends = [step.claim for step in steps if step.claim and _is_first_send(step)]
    sent = {each.id: each for each in dispatcher.send(first_sends)} if first_sends else {}
    results = {}
    for request, first in zip(requests, steps, strict=True):
        step = first
        if operation := sent.get(request.operation_id):
            step = Step(operation) if operation.final else dispatcher.begin([request])[0]
        operation = dispatcher.finish(step)
        is_new = first.is_new or operation.id in prepared_now
        sent_now = operation.attempt_count > first.attempts_before
        results[operation.id] = _result(
            operation, in_progress=step.in_progress, suppressed=not (is_new or sent_now)
        )
    return results


def _is_first_send(step: Step) -> bool:
    return step.sends and step.operation.attempt_count == 1


def _in_order(
    requests: Sequence[Request], results: dict[str, EffectResult]
) -> Iterator[EffectResult]:
    seen = set()
    for request in requests:
        result = results[request.operation_id]
        yield replace(result, duplicate_suppressed=True) if result.operation_id in seen else result
        seen.add(result.operation_id)


def _result(operation: Operation, *, suppressed: bool, in_progress: bool = False) -> EffectResult:
    return EffectResult(
        operation_id=operation.id,
        status=EffectStatus(operation.status),
        output=operation.output_value,
        attempts=operation.attempt_count,
        in_progress=in_progress,
        duplicate_suppressed=suppressed,
        provider_operation_id=operation.provider_operation_id,
        evidence=operation.evidence_value,
        reason=operation.reason,
        error=operation.error,
    )
