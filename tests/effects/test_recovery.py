"""The pure decision, held against the rules over a large seeded sample.

The oracle works in plain seconds on its own description of each case, and shares nothing with
the code under test but the names of the answers.
"""

import random
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

from effects import EffectContract, ProbeStatus, UnknownOutcomePolicy
from effects.contracts import AttemptOutcome
from effects.recovery import Evidence, PastAttempt, Row, Situation, decide, wait

EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
# Few enough that the boundaries are hit exactly, and often.
SECONDS = [0, 1, 29, 30, 31, 69, 70, 99, 100, 101, 600]
NEVER_LEFT = ("not_sent", "withheld")


@dataclass(frozen=True)
class Send:
    at: int
    ended: str
    ruled_out: bool


@dataclass(frozen=True)
class Case:
    keys: bool
    lifetime: int | None
    probe: bool
    fence: bool
    keep_unknown: bool
    settle_within: int
    sends: tuple[Send, ...]
    now: int
    answer: str
    by_fence: bool
    postcondition_holds: bool
    senders_stopped: bool
    attempts_remain: bool
    authorised: bool
    flawed: bool
    quarantined: bool
    paused: bool
    send_seconds: int

    @property
    def doubtful(self):
        return [send for send in self.sends if not send.ruled_out]

    def key_remembered(self, after=0):
        left = [send.at for send in self.sends if send.ended not in NEVER_LEFT]
        return self.lifetime is None or not left or self.now + after - left[0] < self.lifetime

    @property
    def proved_absent(self):
        final = self.answer == "not_committed" and self.senders_stopped
        return not self.doubtful or (final and (self.key_remembered() or not self.by_fence))

    @property
    def receipt(self):
        return self.answer == "refused" and self.key_remembered()

    @property
    def allowed(self):
        stopped = self.flawed or self.quarantined or self.by_fence
        return self.attempts_remain and self.authorised and not stopped

    @property
    def pending(self):
        return self.answer == "pending" or any(send.ended == "pending" for send in self.doubtful)

    @property
    def overdue(self):
        return self.now - self.doubtful[0].at >= self.settle_within


def draw(chance):
    def maybe(probability=0.5):
        return chance.random() < probability

    sends, at = [], 0
    for _ in range(chance.choice([0, 1, 1, 1, 2, 2, 3])):
        ended = chance.choice([each for each in AttemptOutcome if each != "succeeded"]).value
        sends.append(Send(at, ended, ended in (*NEVER_LEFT, "refused") or maybe(0.1)))
        at += chance.choice(SECONDS[:5])
    probe, fence = maybe(), maybe()
    by_fence = bool(sends) and fence and maybe(0.3)
    asked = sends and (probe or by_fence)
    return Case(
        keys=maybe(),
        lifetime=chance.choice([None, 30, 100]),
        probe=probe,
        fence=fence,
        keep_unknown=maybe(0.3),
        settle_within=chance.choice([30, 100, 3600]),
        sends=tuple(sends),
        now=(sends[-1].at if sends else 0) + chance.choice(SECONDS),
        answer=chance.choice(list(ProbeStatus)).value if asked else "unknown",
        by_fence=by_fence,
        postcondition_holds=maybe(0.7),
        senders_stopped=maybe(),
        attempts_remain=maybe(0.8),
        authorised=maybe(0.8),
        flawed=any(send.ended == "flawed" for send in sends),
        quarantined=maybe(0.15),
        paused=maybe(0.1),
        send_seconds=chance.choice([1, 30]),
    )


def decision(case):
    def ask(arguments, idempotency_key):
        raise AssertionError("The decision is pure.")

    policy = UnknownOutcomePolicy("keep_unknown" if case.keep_unknown else "quarantine")
    contract = EffectContract(
        "sample",
        provider_idempotency_guaranteed=case.keys,
        key_lifetime_seconds=case.lifetime,
        outcome_probe=ask if case.probe else None,
        fence=ask if case.fence else None,
        unknown_outcome=policy,
        settle_within_seconds=case.settle_within,
    )
    situation = Situation(
        contract=contract,
        attempts=tuple(
            PastAttempt(EPOCH + timedelta(seconds=s.at), AttemptOutcome(s.ended), s.ruled_out)
            for s in case.sends
        ),
        now=EPOCH + timedelta(seconds=case.now),
        evidence=Evidence(
            ProbeStatus(case.answer), case.postcondition_holds, case.senders_stopped, case.by_fence
        ),
        attempts_remain=case.attempts_remain,
        authorised=case.authorised,
        flawed=case.flawed,
        quarantined=case.quarantined,
        paused=case.paused,
        fenced=case.by_fence,
        send_seconds=case.send_seconds,
    )
    return decide(situation)


@pytest.fixture(scope="module", params=[1, 2, 3])
def sample(request):
    chance = random.Random(request.param)
    return [(case, decision(case)) for case in (draw(chance) for _ in range(10_000))]


def choosing(sample, move):
    cases = [case for case, decided in sample if decided.next == move]
    assert len(cases) > 100
    return cases


def test_the_sample_reaches_every_row(sample):
    rows = Counter(decided.row for _, decided in sample)
    assert min(rows[row] for row in Row) > 20


def test_nothing_is_sent_that_the_rules_forbid(sample):
    for case in choosing(sample, "send"):
        assert case.allowed and not case.paused, case
        assert case.answer != "committed" and not case.receipt, case
        if not case.proved_absent:
            assert case.keys and case.key_remembered(after=case.send_seconds), case
            assert not (case.pending or case.overdue), case


def test_a_final_status_needs_evidence(sample):
    for case in choosing(sample, "confirm"):
        assert case.answer == "committed" and case.postcondition_holds, case
    for case in choosing(sample, "reject"):
        assert case.answer != "committed", case
        assert case.receipt or (case.proved_absent and not case.allowed), case


def test_nothing_waits_past_the_deadline_unless_the_contract_says_so(sample):
    for case in choosing(sample, "wait"):
        assert case.proved_absent or case.keep_unknown or not case.overdue, case


def by_the_table(case):
    give_up = "wait" if case.keep_unknown else "quarantine"
    send = "wait" if case.paused else "send"
    if case.answer == "committed":
        return "confirm" if case.postcondition_holds else "quarantine"
    if case.receipt:
        return "reject"
    if case.proved_absent:
        return send if case.allowed else "reject"
    if case.overdue:
        return "fence" if case.fence and not case.by_fence else give_up
    if case.pending:
        return "wait"
    if case.keys and case.allowed and case.key_remembered(after=case.send_seconds):
        return send
    if case.fence and case.key_remembered():
        return "wait" if case.by_fence else "fence"
    return "wait" if case.probe else give_up


def test_the_first_row_of_the_table_that_fits_decides(sample):
    for case, decided in sample:
        if case.quarantined:
            assert decided.next not in ("send", "fence"), case
        else:
            assert decided.next == by_the_table(case), case


def test_a_clock_that_has_jumped_back_cannot_vouch_for_a_key():
    situation = Situation(
        contract=EffectContract("sample", provider_idempotency_guaranteed=True),
        attempts=(PastAttempt(EPOCH, AttemptOutcome.UNKNOWN),),
        now=EPOCH - timedelta(seconds=1),
    )
    assert decide(situation).next == "quarantine"


def test_the_back_off_doubles_up_to_a_bound():
    assert [wait(n, quarantined=False).seconds for n in (0, 1, 2, 10**9)] == [2, 4, 8, 300]
    assert wait(10**9, quarantined=True) == timedelta(hours=1)
