"""The contract check: try each claim of a contract against what a test provider really commits.

It calls the handler, the probe and the fence itself, and opens no ledger. So it can provoke what
the ledger would avoid, and it cannot write to a real one.
"""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from effects import seam
from effects.contracts import Arguments, EffectContract, Handler, check_seconds
from effects.errors import UsageError
from effects.testing.clock import FakeClock
from effects.testing.faults import Fault
from effects.testing.provider import FakeProvider
from effects.testing.proxy import FaultProxy
from effects.testing.report import ContractReport, Finding, Verdict
from effects.testing.trials import Bench, Statement, Trial

# A key that is claimed to last for ever is tried after ten years.
FOR_EVER_SECONDS = 10 * 365 * 86_400
# Just inside the claimed lifetime, with room for the time that the sends themselves take.
SHARE_OF_LIFETIME = 0.99


def check_contract(
    contract: EffectContract,
    handler: Handler,
    *,
    provider: FakeProvider | FaultProxy,
    arguments: Callable[[str], Arguments],
    count: Callable[[Arguments], int],
    advance: Callable[[float], object] | None = None,
    when: Callable[[Any], object] | None = None,
    patience_seconds: float = 30,
) -> ContractReport:
    """Send a few dozen operations to a test provider, under faults, and judge each claim.

    `arguments(reference)` gives a new operation's arguments. `count(arguments)` says how many
    times its whole effect exists now. `advance(seconds)` moves the provider's clock. `when` picks
    the write from among the handler's requests. A silent provider keeps the handler waiting for
    at most `patience_seconds`.
    """
    check_seconds(patience_seconds, "patience_seconds")
    if contract.local:
        raise UsageError(f"{contract.name} is local: it makes no claim about a provider.")
    if not isinstance(provider, FakeProvider | FaultProxy):
        raise UsageError("`provider` must be a FakeProvider, or a FaultProxy of a test provider.")
    with ExitStack() as stack:
        if isinstance(provider, FakeProvider) and advance is None:
            clock = seam.world if isinstance(seam.world, FakeClock) else FakeClock()
            stack.enter_context(seam.replaced(clock))
            advance = clock.advance
        loop = stack.enter_context(closing(asyncio.Runner()))
        bench = Bench(
            contract, handler, provider, arguments, count, advance, when, patience_seconds, loop
        )
        return _Check(bench).run()


class _Check:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.contract = bench.contract
        self.findings: dict[str, Finding] = {}
        self.faults: list[Fault] = []

    def run(self) -> ContractReport:
        first = self.try_without_faults()
        for fault in Fault:
            self.try_fault(fault)
            if self.contract.provider_idempotency_guaranteed:
                self.try_resend(fault)
        self.try_timeout()
        if self.contract.fence:
            self.try_fence(self.contract.fence)
        if self.contract.provider_idempotency_guaranteed:
            self.try_key_lifetime()
        self.try_identity(first)
        findings = tuple(finding for _, finding in sorted(self.findings.items()))
        return ContractReport(self.contract.name, findings, tuple(self.faults))

    def note(self, claim: str, verdict: Verdict, detail: str) -> None:
        """Keep one finding for each claim: `BROKEN` over `HELD`, and `HELD` over `NOT_TESTED`."""
        precedence = [Verdict.NOT_TESTED, Verdict.HELD, Verdict.BROKEN]
        known = self.findings.get(claim)
        if known is None or precedence.index(verdict) > precedence.index(known.verdict):
            self.findings[claim] = Finding(claim, verdict, detail)

    def judge(self, claim: str, holds: bool, held: str, broken: str) -> None:
        self.note(claim, Verdict.HELD if holds else Verdict.BROKEN, held if holds else broken)

    def try_without_faults(self) -> Trial:
        trial, provider = Trial(self.bench), self.bench.provider
        requests_before = len(provider.requests)
        sent = trial.send()
        if sent.error:
            raise UsageError(f"The handler fails with no fault injected: {sent.error}")
        if len(provider.requests) == requests_before:
            raise UsageError("The handler's request did not go through `provider`.")
        if sent.effects_then != 1:
            raise UsageError(f"`count` found {sent.effects_then} effects of one undisturbed send.")
        self.judge_result(sent, "handler")
        if probe := self.contract.outcome_probe:
            answer = trial.ask(probe)
            self.judge_answer(answer, 1, "just after a commit")
            self.judge_result(answer, "probe")
            self.judge_answer(Trial(self.bench).ask(probe), 0, "before any send")
            provider.inject(Fault.OUTAGE)
            try:
                self.judge_answer(trial.ask(probe), 1, "in an outage")
            finally:
                provider.clear()
        return trial

    def try_fault(self, fault: Fault) -> None:
        trial, probe = Trial(self.bench, fault), self.contract.outcome_probe
        sent = trial.send_under_fault()
        if not trial.struck:
            if fault is Fault.HALF_BATCH:
                return
            raise UsageError("No fault struck. The handler sent no write that `when` accepts.")
        self.faults.append(fault)
        answers = [trial.ask(probe)] if probe else []
        effects = trial.settle()
        self.judge_send(sent, effects, fault)
        if fault is not Fault.DUPLICATE_DELIVERY:
            self.judge(
                "one_send",
                effects <= 1,
                "No call of the handler made more than one effect.",
                f"Under {fault}, one call made {effects} effects. Turn the client's retries off.",
            )
        if probe:
            if self.bench.advance:
                self.bench.advance(self.contract.settle_within_seconds)
            for answer in [*answers, trial.ask(probe)]:
                self.judge_answer(answer, effects, f"under {fault}")

    def try_resend(self, fault: Fault) -> None:
        trial = Trial(self.bench, fault)
        trial.send_under_fault()
        resent = trial.send()
        effects = trial.settle()
        self.judge(
            "key_honoured",
            effects <= 1,
            "No resend with the same key made a second effect.",
            f"Under {fault}, sends with one key made {effects} effects.",
        )
        # Without a receipt, a refused resend says nothing about the first send.
        if resent.receipt or not resent.absent:
            self.judge_send(resent, effects, f"{fault} and a resend")
        first, second = trial.keys_sent
        if first and second and first != second:
            detail = "Two attempts carried different keys. Send `idempotency_key` as it is given."
            self.note("stable_key", Verdict.BROKEN, detail)

    def try_timeout(self) -> None:
        trial = Trial(self.bench, Fault.AFTER_COMMIT_BEFORE_ACK)
        seconds = self.bench.patience_seconds
        sent = trial.send_under_fault(seconds)
        if trial.timed_out:
            self.judge(
                "timeout",
                not (sent.absent and trial.settle()),
                "A timeout was not taken for a refusal.",
                f"The handler raised {sent.word} for a timeout, and the effect exists.",
            )
        else:
            detail = f"The handler was still waiting after {seconds:g} s (`patience_seconds`)."
            self.note("timeout", Verdict.NOT_TESTED, detail)

    def try_fence(self, fence: Callable[..., Any]) -> None:
        for fault in (Fault.LATE_COMMIT, Fault.AFTER_COMMIT_BEFORE_ACK, Fault.BEFORE_COMMIT):
            trial = Trial(self.bench, fault)
            trial.send_under_fault()
            answer = trial.ask(fence)
            if answer.absent:
                trial.send()
            effects = trial.settle()
            if (answer.absent and effects) or (answer.applied and not answer.effects_then):
                truth = "exists" if answer.absent else "did not exist"
                detail = f"Under {fault}, the fence answered {answer.word}, and the effect {truth}."
                self.note("fence", Verdict.BROKEN, detail)
            elif answer.absent:
                self.note("fence", Verdict.HELD, "Nothing committed under a fenced key.")
            else:
                detail = answer.error or f"It answered {answer.word}."
                self.note("fence", Verdict.NOT_TESTED, f"The fence refused no key. {detail}")

    def try_key_lifetime(self) -> None:
        if self.findings["key_honoured"].verdict is Verdict.BROKEN:
            self.note("key_lifetime", Verdict.NOT_TESTED, "The key is not honoured at all.")
        elif self.bench.advance is None:
            self.note("key_lifetime", Verdict.NOT_TESTED, "Needs `advance` to move the time.")
        else:
            seconds = (self.contract.key_lifetime_seconds or FOR_EVER_SECONDS) * SHARE_OF_LIFETIME
            trial = Trial(self.bench)
            trial.send()
            self.bench.advance(seconds)
            resent, age = trial.send(), f"{seconds:,.0f} s"
            if resent.error and not resent.absent and resent.effects_then == 1:
                self.note("key_lifetime", Verdict.NOT_TESTED, f"The resend failed: {resent.error}")
                return
            self.judge(
                "key_lifetime",
                resent.effects_then <= 1,
                f"A key was still honoured after {age}.",
                f"A resend after {age} made a second effect. Shorten key_lifetime_seconds.",
            )

    def try_identity(self, first: Trial) -> None:
        other = Trial(self.bench)
        names = ("operation_id", "provider_idempotency_key")
        for name, was, now, others in zip(
            names, first.identity, first.identify(), other.identity, strict=True
        ):
            if was != now:
                self.note("stable_key", Verdict.BROKEN, f"{name} changes for the same arguments.")
            elif was is not None and was == others:
                self.note("stable_key", Verdict.BROKEN, f"{name} is the same for two operations.")
        detail = "An operation kept its ID and key, and shared neither."
        self.note("stable_key", Verdict.HELD, detail)

    def judge_send(self, sent: Statement, effects: int, circumstance: str) -> None:
        self.judge(
            "refusal",
            not (sent.absent and effects),
            "No request that committed raised EffectRejected, NotSent or TryLater.",
            f"Under {circumstance}, the handler raised {sent.word}, and the effect exists.",
        )
        self.judge(
            "success",
            not (sent.applied and not sent.effects_then),
            "The handler returned a result only when the effect existed.",
            f"Under {circumstance}, the handler returned a result, and the effect did not exist.",
        )

    def judge_result(self, statement: Statement, source: str) -> None:
        if self.contract.postcondition:
            self.judge(
                "postcondition",
                not statement.flawed,
                "It accepted true results.",
                f"It refused a true result from the {source}.",
            )

    def judge_answer(self, answer: Statement, effects: int, circumstance: str) -> None:
        if answer.error:
            for claim in ("probe_absent", "probe_committed"):
                self.note(claim, Verdict.NOT_TESTED, f"The probe failed: {answer.error}")
            return
        if effects:
            truth = "existed" if answer.effects_then else "committed afterwards"
            self.judge(
                "probe_absent",
                not answer.absent,
                "The probe never ruled out an effect that existed or was on its way.",
                f"The probe answered {answer.word} {circumstance}, and the effect {truth}. "
                "An empty lookup is UNKNOWN.",
            )
        if answer.applied:
            self.judge(
                "probe_committed",
                answer.effects_then > 0,
                "The probe answered COMMITTED only for effects that existed.",
                f"The probe answered COMMITTED {circumstance}, and the effect did not exist.",
            )
        self.note("probe_committed", Verdict.NOT_TESTED, "The probe never confirmed an effect.")
