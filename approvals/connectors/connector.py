"""The calls that a definition makes for one action, and what their replies mean to the ledger."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from approvals.connectors.amounts import Amounts
from approvals.connectors.calls import Call, Reply
from approvals.connectors.facts import Facts
from approvals.connectors.listings import Listing
from approvals.connectors.placeholders import Inputs
from approvals.connectors.probes import Probe
from approvals.connectors.templates import Template
from approvals.connectors.variables import Variables
from approvals.connectors.verdicts import Judgement, Verdict, Verdicts
from approvals.outbound import reads
from approvals.records import ListingFailed
from effects import interface
from effects.contracts import CallLimit, Referenced
from effects.errors import EffectPending, EffectRejected, InvalidInput, ReportsFailure, TryLater


@dataclass(frozen=True)
class Connector:
    """It needs no schema, so a mistake in it is found even while its server is down."""

    call: Call
    verdicts: Verdicts
    variables: Variables
    limit: CallLimit | None
    amounts: Amounts | None = None
    facts: Facts | None = None
    probe: Probe | None = None
    listing: Listing | None = None

    @property
    def faults(self) -> list[str]:
        """What is wrong with the variables of any of its calls."""
        return self.variables.faults + (self.listing.variables.faults if self.listing else [])

    @property
    def templates(self) -> list[Template]:
        lookups = [self.facts.call if self.facts else None, self.probe]
        return [each for part in (self.call, *lookups) if part for each in part.templates]

    @property
    def seconds(self) -> float:
        """The longest that any of its calls takes."""
        lookups = [part.call for part in (self.facts, self.probe) if part]
        return max(call.seconds for call in (self.call, *lookups))

    def sent(self, inputs: Inputs) -> list[Any]:
        """Return what a provider may repeat in its reply."""
        return [dict(inputs.arguments), self.call.payload(inputs)]

    def judge(self, reply: Reply, inputs: Inputs) -> Judgement:
        return self.verdicts.judge(reply, self.sent(inputs))

    def send(self, inputs: Inputs) -> Any:
        """Make the write, and return or raise as a handler does."""
        from approvals.outbound.http import NoAnswer

        self.variables.require()
        reply = self.call.make(inputs)
        verdict, why = self.judge(reply, inputs)
        message, wait = f"{why} {reply.summary}".strip(), reply.retry_after
        match verdict:
            case Verdict.APPLIED:
                reference = self.verdicts.reference(reply.data)
                return Referenced(reply.result, reference) if reference else reply.result
            case Verdict.PENDING:
                raise EffectPending(message, retry_after=wait)
            case Verdict.REFUSED:
                raise _Refusal(message, reply)
            case Verdict.RETRY:
                raise TryLater(message, retry_after=wait)
            case Verdict.REPORTS_FAILURE:
                raise ReportsFailure(message)
        raise NoAnswer(message, wait)

    def read_facts(self, inputs: Inputs) -> Mapping[str, Any]:
        # Without its variables, this process would freeze a version that no worker has.
        self.variables.require()
        if self.facts is None:
            return {}
        with self._turn():
            return self.facts.read(inputs)

    def query(self, inputs: Inputs) -> Any:
        from approvals.outbound.http import TooLong

        self.variables.require()
        try:
            return self.call.answer(self._ask(self.call, inputs))
        except TooLong as error:
            raise InvalidInput(f"{error} Ask for less.") from None

    def records(self, start: datetime, end: datetime) -> Iterator[dict[str, Any]]:
        assert self.listing
        if self.faults:
            raise ListingFailed(f"{self.faults[0]}.")
        return self.listing.read(start, end, self._ask)

    def _ask(self, call: Call, inputs: Inputs) -> Reply:
        with self._turn():
            return call.ask(inputs)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Wait for a turn. The ledger does so itself for a send or a probe."""
        with interface.turn(self.limit, self.seconds):
            if self.limit:
                reads.release_connection()
            yield


class _Refusal(EffectRejected):
    def __init__(self, message: str, reply: Reply) -> None:
        codes = {name: reply.data[name] for name in ("status", "code") if reply.data.get(name)}
        super().__init__(message, evidence=codes)
        self.retry_after = reply.retry_after
