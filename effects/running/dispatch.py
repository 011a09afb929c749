"""Sends an effect: commit a claim, call the provider outside any transaction, commit the result."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from django.db import connection

from effects import databases, seam
from effects.contracts import AttemptOutcome, EffectStatus
from effects.host import liveness
from effects.ledger import answers, claims, outcomes
from effects.ledger.values import CallKind, Claim, Outcome, Request, Step
from effects.models import Operation
from effects.registry import Registration
from effects.running import calls, group_commit, leases, turns

T = TypeVar("T")
R = TypeVar("R")

# An outcome exists only in this process until it is committed, so it is worth waiting out a
# database restart. After that the lease runs out and recovery takes over.
RECORD_WAITS_SECONDS = (0.1, 0.5, 1, 2, 4, 8)
# Then the job ends, and is found again.
TURN_WAIT_SECONDS = 10

WITHHELD = Outcome(
    AttemptOutcome.WITHHELD, error="Not sent: the lease ran out, or sending was stopped first."
)
INTERRUPTED = Outcome(AttemptOutcome.UNKNOWN, error="The sender was interrupted.")


@dataclass(frozen=True)
class Dispatcher:
    registration: Registration
    lease_seconds: float
    stopping: Callable[[], bool] = turns.never  # Once it is true, no send is started.

    def begin(self, requests: Sequence[Request]) -> list[Step]:
        """Record and claim, in the caller's commit if one is open. A local effect also runs."""
        if not self.registration.contract.local:
            return claims.claim(self.registration, requests, self.lease_seconds)
        with seam.commit("local"):
            steps = claims.claim(self.registration, requests, self.lease_seconds)
            return [self._run_locally(step) for step in steps]

    def turn(self) -> AbstractContextManager[bool]:
        """Wait for a turn at the destination, if its calls are limited. Yield whether one came."""
        return turns.turn_if_any(self.registration.limit, TURN_WAIT_SECONDS, self.stopping)

    def may_call(self) -> bool:
        return turns.may_call(self.registration.limit) and not self.stopping()

    def recover(self, operation: Operation) -> Operation:
        """Do what is due for a recorded operation. Its turn comes first, and then its claim."""
        calls.refuse_open_transaction()
        with self.turn() as has_turn:
            if self.stopping() or (not has_turn and operation.status == EffectStatus.PREPARED):
                return operation
            # Without a turn it still does what needs no call, such as noting a lost lease.
            return self.finish(self._claim_if_due(operation, has_turn))

    def _claim_if_due(self, operation: Operation, may_call: bool) -> Step:
        claim = partial(
            claims.claim_if_due,
            self.registration,
            lease_seconds=self.lease_seconds,
            may_call=may_call,
        )
        if self.registration.contract.local:
            with seam.commit("local"):
                step = self._run_locally(*claim([operation]))
        elif operation.guard or self.registration.guard or not may_call:
            [step] = claim([operation])  # A guard has locks of its own, and may be slow.
        else:
            [step] = self._in_group("claim", claim, [operation])
        return step

    def finish(self, step: Step) -> Operation:
        """Make the calls that the step claimed: at most a probe, then a fence or a send."""
        while step.claim and step.claim.kind is not CallKind.SEND:
            calls.refuse_open_transaction()
            registration = self.registration
            with leases.renewing([step.claim], self.lease_seconds):
                timeout_seconds = registration.handler_timeout_seconds
                answer = calls.ask(registration, step.claim, timeout_seconds)
            if answer is None:
                return claims.give_back(step.claim)
            step = answers.record(
                registration, step.claim, answer, self.lease_seconds, may_call=self.may_call()
            )
        return self.send([step.claim])[0] if step.claim else step.operation

    def send(self, held: Sequence[Claim]) -> list[Operation]:
        """Send one after another, and record the outcomes in one commit."""
        calls.refuse_open_transaction()
        liveness.unfinished.update(claim.token for claim in held)
        seen: list[Outcome] = []
        with leases.renewing(held, self.lease_seconds):
            try:
                for claim in held:
                    seen.append(self._send(claim))
            except (KeyboardInterrupt, SystemExit):
                # The process may live on, and then nothing else could show that it has stopped.
                in_this_thread = self.registration.handler_timeout_seconds is None
                seen += [replace(INTERRUPTED, stopped=in_this_thread), *[WITHHELD] * len(held)]
                self._record(list(zip(held, seen, strict=False)))
                raise
            return self._record(list(zip(held, seen, strict=True)))

    def _send(self, claim: Claim) -> Outcome:
        if stopped := calls.precheck(self.registration, claim, self.lease_seconds):
            return stopped
        try:
            if claim.guard:  # It was claimed alone, so no other thread is ready to share the query.
                [allowed] = claims.may_still_send([claim])
            else:
                [allowed] = self._in_group("may still send", claims.may_still_send, [claim])
            allowed = allowed and self.may_call()
        except databases.OUTAGES:
            allowed = False
        if not allowed:
            return WITHHELD
        # A crash from here to the next commit leaves `dispatched`, which recovery reads as unknown.
        return calls.send(self.registration, claim, lambda late: self._record([(claim, late)]))

    def _record(self, sends: Sequence[tuple[Claim, Outcome]]) -> list[Operation]:
        record = partial(outcomes.record, self.registration.contract)
        waits = iter(RECORD_WAITS_SECONDS)
        while True:
            try:
                operations = self._in_group("outcome", record, sends)
            except databases.OUTAGES:
                if (seconds := next(waits, None)) is None:
                    raise
                connection.close()
                time.sleep(seconds)
            else:
                liveness.unfinished.difference_update(c.token for c, o in sends if o.stopped)
                return operations

    def _in_group(self, name: str, work: group_commit.Work[T, R], items: Sequence[T]) -> list[R]:
        return group_commit.run((name, id(self.registration)), work, items)

    def _run_locally(self, step: Step) -> Step:
        if step.claim is None or step.claim.kind is not CallKind.SEND:
            return step
        outcome = calls.send_locally(self.registration, step.claim)
        [operation] = outcomes.record(self.registration.contract, [(step.claim, outcome)])
        return replace(step, operation=operation, claim=None)
