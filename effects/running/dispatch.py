"""Sends an effect: commit a claim, call the provider outside any transaction, commit the result."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from django.db import connection, connections

from effects import databases, seam
from effects.contracts import AttemptOutcome
from effects.host import liveness
from effects.ledger import answers, claims, outcomes, transaction
from effects.ledger.gates import Gate
from effects.ledger.values import Answer, Claim, Outcome, Request, Step
from effects.models import Operation
from effects.registry import Registration
from effects.running import calls, connection_pool, group_commit, leases, turns
from effects.running.group_commit import Group

# An outcome exists only in this process until it is committed, so it is tried for as long as the
# process lives. A caller of the library waits out these tries, and then a thread carries on.
RECORD_WAITS_SECONDS = (0.1, 0.5, 1, 2, 4, 8)
RECORD_AGAIN_SECONDS = 1
# Then the claim is made without a turn, and the sends are found again.
TURN_WAIT_SECONDS = 10

WITHHELD = Outcome(
    AttemptOutcome.WITHHELD, error="Not sent: the lease ran out, or sending was stopped first."
)
INTERRUPTED = Outcome(AttemptOutcome.UNKNOWN, error="The sender was interrupted.")

Sends = Sequence[tuple[Claim, Outcome]]


@dataclass(frozen=True)
class Dispatcher:
    registration: Registration
    lease_seconds: float
    stopping: Callable[[], bool] = turns.never  # Once it is true, no send is started.
    patient: bool = False  # Whether its thread can wait for the database for any length of time.
    # The threads with which a send may share its last check, and the commit of its outcome.
    checks: Group | None = None
    outcomes: Group | None = None

    @property
    def claims_singly(self) -> bool:
        return self.registration.limit is not None or self.registration.runs_in_the_claim

    def turn(self) -> AbstractContextManager[bool]:
        """Wait for a turn at the destination, if its calls are limited. Yield whether one came."""
        return turns.turn_if_any(self.registration.limit, TURN_WAIT_SECONDS, self.stopping)

    def gate(self) -> Gate:
        return Gate.read(self.registration, self.lease_seconds, may_call=self._may_call())

    @contextmanager
    def commit(self, name: str) -> Iterator[list[Step]]:
        """Open a commit that may claim sends. The caller adds its steps to the yielded list.

        If the commit fails, it may yet have gone through. Its sends are then recorded as withheld,
        or recovery would have to treat them as unknown.
        """
        steps: list[Step] = []
        try:
            with seam.commit(name):
                yield steps
        except databases.OUTAGES:
            if sends := [(s.claim, WITHHELD) for s in steps if s.claim and s.sends]:
                connection.close()
                # Not in the group, which needs a result for each, and these may not exist.
                replace(self, outcomes=None)._record(sends)
            raise

    def begin(self, requests: Sequence[Request]) -> list[Step]:
        """Record the requests, and claim their calls. A local effect also runs."""
        with self.commit("local" if self.registration.contract.local else "claim") as steps:
            transaction.lock({each.operation_id: self.registration.guard for each in requests})
            steps += self.claim(requests, self.gate(), seam.now())
        return steps

    def claim(self, requests: Sequence[Request], gate: Gate, now: datetime) -> list[Step]:
        """Do as `begin` does, in an open commit that holds the locks."""
        return [self._run_locally(step) for step in claims.claim(gate, requests, now)]

    def claim_due(self, operation_ids: Sequence[str], gate: Gate) -> list[Step]:
        """Claim what is due for recorded operations, in an open commit that holds the locks."""
        return [self._run_locally(step) for step in claims.claim_if_due(gate, operation_ids)]

    def finish(self, step: Step) -> Operation:
        """Make the calls that the step claimed: at most a probe, then a fence or a send."""
        while step.claim and not step.sends:
            calls.refuse_open_transaction()
            self.excuse(step.claim.operation_id)
            with leases.renewing([step.claim], self.lease_seconds):
                timeout_seconds = self.registration.handler_timeout_seconds
                answer = calls.ask(self.registration, step.claim, timeout_seconds)
            with connection_pool.borrowed():
                step = self._record_answer(step.claim, answer)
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

    def excuse(self, operation_id: str) -> None:
        """Tell the threads of the groups not to wait for this operation."""
        for group in (self.checks, self.outcomes):
            if group:
                group.excuse(operation_id)

    def _may_call(self) -> bool:
        return turns.may_call(self.registration.limit) and not self.stopping()

    def _record_answer(self, claim: Claim, answer: Answer | None) -> Step:
        if answer is None:
            return Step(claims.give_back(claim))
        with self.commit("answer") as steps:
            transaction.lock({claim.operation_id: claim.guard})
            steps.append(answers.record(self.gate(), claim, answer))
        return steps[0]

    def _send(self, claim: Claim) -> Outcome:
        if stopped := calls.precheck(self.registration, claim, self.lease_seconds):
            return stopped
        check = partial(claims.may_still_send, self.registration)
        try:
            [allowed] = group_commit.run(self.checks, claim.operation_id, check, [claim])
            allowed = allowed and self._may_call()
        except databases.OUTAGES:
            allowed = False
        if not allowed:
            return WITHHELD
        # A crash from here to the next commit leaves `dispatched`, which recovery reads as unknown.
        late = replace(self, patient=True, outcomes=None)._record
        return calls.send(self.registration, claim, lambda outcome: late([(claim, outcome)]))

    def _record(self, sends: Sends) -> list[Operation]:
        if self.patient:
            return self._try_recording(sends, itertools.repeat(RECORD_AGAIN_SECONDS))
        try:
            return self._try_recording(sends, RECORD_WAITS_SECONDS)
        except databases.OUTAGES:
            in_the_background(partial(replace(self, patient=True)._record, sends))
            raise

    def _try_recording(self, sends: Sends, waits_seconds: Iterable[float]) -> list[Operation]:
        record, waits = partial(outcomes.record, self.registration), iter(waits_seconds)
        while True:
            try:
                operations = group_commit.run(
                    self.outcomes, sends[0][0].operation_id, record, sends
                )
            except databases.OUTAGES:
                if (seconds := next(waits, None)) is None:
                    raise
                connection.close()
                with connection_pool.released():
                    time.sleep(seconds)
            else:
                liveness.unfinished.difference_update(c.token for c, o in sends if o.stopped)
                return operations

    def _run_locally(self, step: Step) -> Step:
        if not (self.registration.contract.local and step.claim and step.sends):
            return step
        outcome = calls.send_locally(self.registration, step.claim)
        [operation] = outcomes.record(self.registration, [(step.claim, outcome)])
        return replace(step, operation=operation, claim=None)


def in_the_background(work: Callable[[], object]) -> None:
    def run() -> None:
        try:
            work()
        finally:
            connections.close_all()

    threading.Thread(target=run, name="outcomes", daemon=True).start()
