"""An operator's four actions: check, confirm, reject and authorise a retry. None of them sends.

The desk and the `ledger` command share them. `attempts_seen` is the number of attempts that the
operator was shown; if there has been another since, the action is refused.
"""

from dataclasses import dataclass, replace

from django.db import connection

from effects import canonical, events, redaction, registry
from effects.contracts import EffectContract, OutcomeProbeResult, ProbeStatus, check_name
from effects.desk import narration, probe_limits
from effects.desk.probe_limits import CircuitBreaker
from effects.errors import Refused, UsageError
from effects.events import LedgerEvent
from effects.ledger import resolutions
from effects.ledger.resolutions import Statement, Verdict
from effects.ledger.values import Answer, CallKind, Claim, Report, is_intact
from effects.models import Operation
from effects.registry import Registration
from effects.running import calls, turns

# A person is waiting. A probe and a fence, each after its wait, fit in a proxy's usual 60 s.
QUESTION_TIMEOUT_SECONDS = 20
TURN_WAIT_SECONDS = 5


@dataclass(frozen=True)
class Decision:
    """One of the four actions with all that it needs. Only a check has no statement."""

    verdict: Verdict
    actor: str
    statement: Statement | None = None
    output: object = None
    provider_operation_id: str | None = None

    def __post_init__(self) -> None:
        check_name(self.actor, "actor")
        if self.provider_operation_id is not None:
            check_name(self.provider_operation_id, "provider_operation_id")
        canonical.encode(self.output, "output")  # Masking would recurse without a bound.
        if (self.statement is None) != (self.verdict is Verdict.CHECK):
            raise UsageError("A check takes no statement, and every other verdict needs one.")


def decide(
    decision: Decision,
    operation_id: str,
    attempts_seen: int | None = None,
    breaker: CircuitBreaker | None = None,
) -> Operation:
    """Ask the provider what the verdict requires, then record the verdict or raise `Refused`."""
    calls.refuse_open_transaction()
    verdict = decision.verdict
    operation, question = resolutions.inquire(operation_id, attempts_seen)
    registration = registry.find(operation.contract_name, operation.contract_version)
    contract, findings = None, []
    if registration and is_intact(operation):
        contract = registration.contract
        findings = _ask_provider(registration, question, verdict, breaker or CircuitBreaker())
    report = Report()
    if verdict is Verdict.CONFIRM:
        output = canonical.encode(redaction.masked(decision.output))
        report = Report(output=output, provider_operation_id=decision.provider_operation_id)
    return resolutions.resolve(
        question, contract, findings, verdict, decision.actor, decision.statement, report
    )


def check(operation_id: str, *, actor: str) -> Operation:
    """Probe now. If the answer settles nothing, hand the operation to the worker at once."""
    return decide(Decision(Verdict.CHECK, actor), operation_id)


def confirm(
    operation_id: str,
    statement: Statement,
    *,
    output: object = None,
    provider_operation_id: str | None = None,
    attempts_seen: int | None = None,
) -> Operation:
    decision = Decision(Verdict.CONFIRM, statement.actor, statement, output, provider_operation_id)
    return decide(decision, operation_id, attempts_seen)


def reject(
    operation_id: str, statement: Statement, *, attempts_seen: int | None = None
) -> Operation:
    return decide(Decision(Verdict.REJECT, statement.actor, statement), operation_id, attempts_seen)


def authorize_retry(
    operation_id: str, statement: Statement, *, attempts_seen: int | None = None
) -> Operation:
    return decide(Decision(Verdict.RETRY, statement.actor, statement), operation_id, attempts_seen)


def weigh_listed(operation_id: str, listed: OutcomeProbeResult, *, actor: str) -> None:
    """Take what the provider lists under an operation's key as the answer to a probe.

    Raises `Refused` if the operation is not in doubt.
    """
    operation, question = resolutions.inquire(operation_id, None)
    registration = registry.find(operation.contract_name, operation.contract_version)
    if registration is None or not is_intact(operation):
        return
    contract, claim = registration.contract, replace(question, kind=CallKind.LISTING)
    answering = replace(contract, outcome_probe=lambda *args, **kwargs: listed)
    answer = calls.ask(
        replace(registration, contract=answering, limit=None), claim, QUESTION_TIMEOUT_SECONDS
    )
    # A result that has already failed the checks is not put in the history again.
    if answer and (answer.postcondition_holds or not operation.flawed):
        resolutions.resolve(question, contract, [(claim, answer)], Verdict.CHECK, actor)


def calls_before(verdict: Verdict, contract: EffectContract) -> list[CallKind]:
    """List the calls to the provider that come before the verdict."""
    kinds = [CallKind.PROBE] if contract.outcome_probe and verdict is not Verdict.CONFIRM else []
    return [*kinds, CallKind.FENCE] if contract.fence and verdict is Verdict.REJECT else kinds


def why_no_probe(operation: Operation) -> str | None:
    """Say why this process cannot probe the operation, or return None if it can."""
    name, version = operation.contract_name, operation.contract_version
    if operation.arguments is None:
        return "it was imported without its arguments, and no caller has brought them yet"
    if not is_intact(operation):
        return "its stored arguments no longer match their fingerprint"
    if (registration := registry.find(name, version)) is None:
        return f"version {version} of {name} is not registered in this process"
    if registration.contract.outcome_probe is None:
        return f"the contract of {name} has no probe"
    return None


def what_was_asked(operation: Operation, *, after: int) -> str:
    """Say what the provider has answered since event number `after`, or why it was not asked."""
    history = events.history(events.stream_of(operation.id))
    answers = history.filter(sequence__gt=after, type__in=[LedgerEvent.PROBED, LedgerEvent.FENCED])
    said = [narration.narrate(event).text for event in answers]
    if why := why_no_probe(operation):
        said.insert(0, f"No probe could be made: {why}.")
    return " ".join(said)


def who_came_first(operation: Operation, attempts_seen: int) -> str:
    """Say who has retried or settled the operation since it had that many attempts, and how."""
    history = events.history(events.stream_of(operation.id))
    found = []
    if operation.attempts_forgiven >= attempts_seen:  # A retry forgives the attempts before it.
        found.append(history.filter(type=LedgerEvent.RETRY_AUTHORISED).last())
    if operation.final:
        found.append(history.filter(type=operation.status).last())
    return " ".join(narration.narrate(event).text for event in found if event)


def explain(refusal: Refused, operation: Operation, attempts_seen: int) -> str:
    """Return the refusal's text. If someone else got there first, add who and how."""
    overtaken = refusal.code in ("settled", "in_progress", "not_in_doubt", "sent_again")
    return f"{refusal} {who_came_first(operation, attempts_seen) if overtaken else ''}".strip()


def _ask_provider(
    registration: Registration, probe: Claim, verdict: Verdict, breaker: CircuitBreaker
) -> list[tuple[Claim, Answer | None]]:
    findings = []
    for kind in calls_before(verdict, registration.contract):
        claim = replace(probe, kind=kind)
        answer = None
        if not breaker.is_open:
            answer = _ask(registration, claim)
            breaker.count(kind, answer)
        findings.append((claim, answer))
        if answer is None or answer.status is ProbeStatus.COMMITTED:
            break
    return findings


def _ask(registration: Registration, claim: Claim) -> Answer | None:
    """Make one call, with no database connection held. Return None if a limit forbids it."""
    with probe_limits.slot(registration.contract.name) as is_free:
        if not is_free:
            return None
        with turns.turn_if_any(registration.limit, TURN_WAIT_SECONDS):
            if not turns.may_call(registration.limit):
                return None
            connection.close()
            # Without the limit, because to check the turn again would take a new connection.
            return calls.ask(replace(registration, limit=None), claim, QUESTION_TIMEOUT_SECONDS)
