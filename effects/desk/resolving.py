"""An operator's four actions: check, confirm, reject and authorise a retry. None of them sends.

The desk and the `ledger` command share them. `attempts_seen` is the number of attempts that the
operator was shown; if there has been another since, the action is refused.
"""

from dataclasses import replace

from effects import canonical, events, redaction, registry
from effects.contracts import EffectContract, ProbeStatus, check_name
from effects.desk import narration
from effects.events import LedgerEvent
from effects.ledger import resolutions
from effects.ledger.resolutions import Statement, Verdict
from effects.ledger.values import Answer, CallKind, Claim, Report, is_intact
from effects.models import Operation
from effects.running import calls, turns

# A person is waiting, and a web worker with them.
QUESTION_TIMEOUT_SECONDS = 20
TURN_WAIT_SECONDS = 5


def check(operation_id: str, *, actor: str) -> Operation:
    """Probe now. If the answer settles nothing, hand the operation to the worker at once."""
    check_name(actor, "actor")
    question, contract, findings = _ask_provider(operation_id, None, fence=False)
    return resolutions.resolve(question, contract, findings, Verdict.CHECK, actor)


def confirm(
    operation_id: str,
    statement: Statement,
    *,
    output: object = None,
    provider_operation_id: str | None = None,
    attempts_seen: int | None = None,
) -> Operation:
    if provider_operation_id is not None:
        check_name(provider_operation_id, "provider_operation_id")
    canonical.encode(output, "output")  # Masking would recurse without a bound.
    report = Report(
        output=canonical.encode(redaction.masked(output)),
        provider_operation_id=provider_operation_id,
    )
    _, question = resolutions.inquire(operation_id, attempts_seen)
    actor = statement.actor
    return resolutions.resolve(question, None, [], Verdict.CONFIRM, actor, statement, report)


def reject(
    operation_id: str, statement: Statement, *, attempts_seen: int | None = None
) -> Operation:
    asked = _ask_provider(operation_id, attempts_seen, fence=True)
    return resolutions.resolve(*asked, Verdict.REJECT, statement.actor, statement)


def authorize_retry(
    operation_id: str, statement: Statement, *, attempts_seen: int | None = None
) -> Operation:
    asked = _ask_provider(operation_id, attempts_seen, fence=False)
    return resolutions.resolve(*asked, Verdict.RETRY, statement.actor, statement)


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
    said = [f"{line.sentence} {line.detail}".strip() for line in map(narration.narrate, answers)]
    if why := why_no_probe(operation):
        said.insert(0, f"No probe could be made: {why}.")
    return " ".join(said)


def _ask_provider(
    operation_id: str, attempts_seen: int | None, *, fence: bool
) -> tuple[Claim, EffectContract | None, list[tuple[Claim, Answer | None]]]:
    calls.refuse_open_transaction()
    operation, question = resolutions.inquire(operation_id, attempts_seen)
    registration = registry.find(operation.contract_name, operation.contract_version)
    if registration is None or not is_intact(operation):
        return question, None, []
    contract = registration.contract
    questions = [question] if contract.outcome_probe else []
    if fence and contract.fence:
        questions.append(replace(question, kind=CallKind.FENCE))
    findings = []
    for claim in questions:
        with turns.turn_if_any(registration.limit, TURN_WAIT_SECONDS):
            answer = calls.ask(registration, claim, QUESTION_TIMEOUT_SECONDS)
        findings.append((claim, answer))
        if answer is None or answer.status is ProbeStatus.COMMITTED:
            break
    return question, contract, findings
