"""Sends an effect: commit a claim, call the provider outside any transaction, commit the result."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import TypeVar

from django.db import connection, connections

from effects import databases, seam
from effects.contracts import AttemptOutcome, ProbeStatus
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
ENDLESS_WAITS_SECONDS = itertools.repeat(1)
# Then the claim is made without a turn, and the sends are found again.
TURN_WAIT_SECONDS = 10

WITHHELD = Outcome(
    AttemptOutcome.WITHHELD, error="Not sent: the lease ran out, or sending was stopped first."
)
INTERRUPTED = Outcome(AttemptOutcome.UNKNOWN, error="The sender was interrupted.")

T = TypeVar("T")
Sends = Sequence[tuple[Claim, Outcome]]


@dataclass(frozen=True)
class Dispatcher:
    registration: Registration
    lease_seconds: float
    stopping: Callable[[], bool] = turns.never  # Once it is true, no send is started.
    in_a_worker: bool = False  # Then no caller waits, so it can wait out the database's outages.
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
        overdue = calls.overdue(self.registration.contract.name)
        stuck = self.in_a_worker and overdue >= calls.MAX_OVERDUE_CALLS
        return Gate.read(
            self.registration, self.lease_seconds, may_call=self._may_call(), stuck=stuck
        )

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
        @connection_pool.borrowed()
        def record() -> Step:
            if answer is None:
                return Step(claims.give_back(claim))
            with self.commit("answer") as steps:
                transaction.lock({claim.operation_id: claim.guard})
                steps.append(answers.record(self.gate(), claim, answer))
            return steps[0]

        # The provider may have forgotten the key by the time that it could be asked again.
        is_receipt = answer and answer.status in (ProbeStatus.COMMITTED, ProbeStatus.REFUSED)
        return _through_outages(
            record, ENDLESS_WAITS_SECONDS if is_receipt and self.in_a_worker else ()
        )

    def _send(self, claim: Claim) -> Outcome:
        if stopped := calls.precheck(self.registration, claim, self.lease_seconds):
            return stopped
        check = partial(claims.may_still_send, self.registration)
        try:
            [allowed] = group_commit.run(self.checks, check, [claim], claim.operation_id)
            allowed = allowed and self._may_call()
        except databases.OUTAGES:
            allowed = False
        if not allowed:
            return WITHHELD
        # A crash from here to the next commit leaves `dispatched`, which recovery reads as unknown.
        late = replace(self, in_a_worker=True, outcomes=None)._record
        return calls.send(self.registration, claim, lambda outcome: late([(claim, outcome)]))

    def _record(self, sends: Sends) -> list[Operation]:
        record, first = partial(outcomes.record, self.registration), sends[0][0].operation_id
        try:
            operations = _through_outages(
                partial(group_commit.run, self.outcomes, record, sends, first),
                ENDLESS_WAITS_SECONDS if self.in_a_worker else RECORD_WAITS_SECONDS,
            )
        except databases.OUTAGES:
            in_the_background(partial(replace(self, in_a_worker=True)._record, sends))
            raise
        liveness.unfinished.difference_update(c.token for c, o in sends if o.stopped)
        return operations

    def _run_locally(self, step: Step) -> Step:
        if not (self.registration.contract.local and step.claim and step.sends):
            return step
        outcome = calls.send_locally(self.registration, step.claim)
        [operation] = outcomes.record(self.registration, [(step.claim, outcome)])
        return replace(step, operation=operation, claim=None)


def _through_outages(write: Callable[[], T], waits_seconds: Iterable[float]) -> T:
    """Try the write again after each of the waits, for as long as the database fails."""
    for seconds in waits_seconds:
        try:
            return write()
        except databases.OUTAGES:
            connection.close()
            with connection_pool.released():
                time.sleep(seconds)
    return write()


def in_the_background(work: Callable[[], object]) -> None:
    def run() -> None:
        try:
            work()
        finally:
            connections.close_all()

    threading.Thread(target=run, name="outcomes", daemon=True).start()
