"""The handlers, probes and fences that the product calls, and the faulty wire behind them."""

import json
from dataclasses import replace

from django.db import connection

import approvals
import effects
from approvals.plans import IN_A_SEQUENCE
from effects import (
    EffectPending,
    EffectRejected,
    NotSent,
    OutcomeProbeResult,
    ProbeStatus,
    TryLater,
    registry,
)
from effects.contracts import CallLimit, Referenced, StateFound
from effects.errors import ReportsFailure
from tests.simulator.mix import LEASE_SECONDS, STALL_SECONDS
from tests.simulator.provider import Request
from tests.simulator.world import DatabaseDown

# How long the HTTP client waits: less than a lease, or so long that the lease must be renewed.
PATIENCE_SECONDS = (2, 2, 6, 18)

STATUSES = {
    "applied": ProbeStatus.COMMITTED,
    "receipt": ProbeStatus.REFUSED,
    "pending": ProbeStatus.PENDING,
    "absent": ProbeStatus.NOT_COMMITTED,
    "empty": ProbeStatus.UNKNOWN,
}


class Busy(Exception):
    """A 429 or a 503 that proves nothing."""

    def __init__(self, words, retry_after):
        super().__init__(words)
        self.retry_after = retry_after


class Link:
    """Calls to one provider. A body is a plan, or a script's arguments in the same shape."""

    def __init__(self, world, provider):
        self.world = world
        self.provider = provider
        self.terms = provider.terms

    def send(self, body, idempotency_key):
        if self.terms.local:
            return self._write_locally(body)
        world, operation = self.world, body["arguments"]["reference"]
        claimed = self._note_call(operation, sends=True)
        world.turn("before it sends")
        outage = self._outage()
        if (outage and not outage.status) or world.strikes("connection_refused"):
            world.note("cannot connect", operation)
            raise self._failure(NotSent, operation, outage)
        number = next(world.request_numbers)
        request = Request(number, operation, idempotency_key, body["arguments"], body["expected"])
        self.provider.requests[operation].append(request)
        world.note(
            "sends",
            operation,
            request=request.number,
            claimed=claimed,
            allowed_seconds=self.terms.timeout_seconds or LEASE_SECONDS,
            body=encoded(body),
        )
        if outage and not self.terms.busy_means_nothing_done:
            world.turn("after it was put off")
            world.note(f"hears {outage.status}", operation)
            raise self._failure(Busy, operation, outage)
        if outage or world.strikes("rate_limited"):
            world.turn("after it was put off")
            world.note("is put off", operation)
            raise self._failure(TryLater, operation, outage)
        if world.strikes("turned_away"):  # As by an expired credential, before the key is read.
            world.turn("after it was turned away")
            world.note("is turned away", operation)
            raise EffectRejected
        answer = self._await(operation, *self._transmit(request))
        if world.strikes("failure_reported"):  # Whatever the provider really did.
            raise ReportsFailure
        if answer.word == "pending":
            raise EffectPending
        if answer.word != "applied":
            raise EffectRejected(receipt=answer.word == "receipt")
        return Referenced(answer.result, f"{operation}#{answer.result['request']}")

    def precheck(self, body):
        self.world.sleep(self._delay("reply_late"))
        if (outage := self._outage()) and not outage.spares_lookups:
            raise self._failure(Busy, body["arguments"]["reference"], outage)
        if self.world.strikes("precheck_refuses"):
            self.world.note("fails its check", body["arguments"]["reference"])
            raise EffectRejected(receipt=True, reason="stale")
        if self.world.strikes("precheck_fails"):
            raise TimeoutError

    def probe(self, body, idempotency_key):
        found = self._ask(self.provider.look_up, body["arguments"]["reference"], idempotency_key)
        return StateFound(found.status, found.output) if self.terms.lookup == "state" else found

    def fence(self, body, idempotency_key):
        return self._ask(self.provider.fence, body["arguments"]["reference"], idempotency_key)

    def _note_call(self, operation, *, sends):
        """Return the moment of the call's claim."""
        task = self.world.task
        claimed = task.commits[-1]
        froze = task.process.frozen_since >= claimed.time
        details = {"sends": sends, "claimed": claimed, "thread": task.thread, "froze": froze}
        self.world.note("calls", operation, **details)
        return claimed

    def _outage(self):
        outage = self.world.mix.outage
        if outage and outage.provider == self.terms.name:
            return outage if outage.start <= self.world.time < outage.end else None
        return None

    def _failure(self, kind, operation, outage):
        seconds = outage.retry_after if outage else self.world.random.choice([None, 5])
        words = f"Failed at step {self.world.step}."
        if seconds:
            self.world.note("is asked to wait", operation, seconds=seconds, words=words)
        return kind(words, retry_after=seconds)

    def _transmit(self, request):
        world, answers, delay = self.world, [], self._delay("request_late")

        def arrive():
            request.copies_on_the_way -= 1
            answers.append(self.provider.receive(request))

        delays = [] if world.strikes("request_lost") else [delay]
        # No client can stop a provider without keys from applying what it is handed twice.
        if self.terms.keyed and world.strikes("request_repeated"):
            delays.append(delay + self._delay("request_late"))
        request.copies_on_the_way = len(delays)
        for each in delays:
            world.spawn(arrive, self.provider.process, after=each)
        return answers, delay, "reply_lost"

    def _ask(self, question, operation, key):
        world, answers, delay = self.world, [], self._delay("question_lost")

        def arrive():
            answers.append(question(operation, key))
            world.note(f"answers a {question.__name__}", operation, answer=answers[0].word)

        if world.task.process.sends:  # An operator may ask at any time.
            self._note_call(operation, sends=False)
        world.turn("before it asks")
        if (outage := self._outage()) and not outage.spares_lookups:
            raise self._failure(Busy, operation, outage)
        world.spawn(arrive, self.provider.process, after=delay)
        answer = self._await(operation, answers, delay, "question_lost")
        return OutcomeProbeResult(STATUSES[answer.word], answer.result)

    def _await(self, operation, answers, delay, loss):
        world = self.world
        patience = world.random.choice(PATIENCE_SECONDS)
        round_trip = delay + self._delay("reply_late")
        lost = world.strikes(loss) or round_trip > patience
        world.sleep(patience if lost else round_trip)
        answer = answers[0] if answers and not lost else None
        world.note(f"hears '{answer.word}'" if answer else "hears nothing", operation)
        world.turn("after the call")
        if answer is None:
            raise TimeoutError
        return answer

    def _delay(self, fault):
        random = self.world.random
        return random.choice((5, *STALL_SECONDS)) if self.world.strikes(fault) else random.random()

    def _write_locally(self, body):
        """The row is written first, so that a refusal or a failure must roll it back."""
        number = next(self.world.request_numbers)
        with connection.cursor() as cursor:
            cursor.execute("INSERT INTO local_effect VALUES (%s, %s)", [number, encoded(body)])
        if self.world.strikes("request_lost"):
            raise DatabaseDown
        if self.provider.objects_to(body["arguments"]["reference"], body["expected"]):
            self.world.note("refuses", body["arguments"]["reference"])
            raise EffectRejected(receipt=True)
        return {"request": number, "sound": True}


class Payment(approvals.Action):
    money = ("amount_minor", "currency")
    payee = "supplier"

    class Arguments(approvals.Arguments):
        reference: str
        supplier: str
        amount_minor: approvals.Amount
        currency: str

    def __init__(self, link):
        self.link = link
        self.name = link.terms.name
        self.timeout_seconds = link.terms.timeout_seconds
        vars(self).update(_contract_terms(link.terms))
        if not link.terms.counted:
            del self.max_attempts
        if link.terms.lookup:
            self.probe = lambda plan, idempotency_key: link.probe(_body(plan), idempotency_key)
        if link.terms.fence:
            self.fence = lambda plan, idempotency_key: link.fence(_body(plan), idempotency_key)

    def read(self, arguments):
        supplier = arguments["supplier"]
        return approvals.Reading(expected={supplier: self.link.provider.suppliers[supplier]})

    def send(self, plan, idempotency_key):
        return self.link.send(_body(plan), idempotency_key)

    def postcondition(self, plan, output):
        return output["sound"]


class PaymentInASequence(Payment):
    from_results = ("earlier",)

    class Arguments(Payment.Arguments):
        earlier: int  # The number of the request that applied an earlier step, or 0.


def version(mix):
    """That under which the history's plans are sent."""
    return Payment.version + IN_A_SEQUENCE * bool(mix.sequences)


def register(link):
    """Offer the provider to agents as an action, and return its contract for scripts."""
    terms, mix = link.terms, link.world.mix
    action = approvals.register((PaymentInASequence if mix.sequences else Payment)(link))
    registration = replace(
        registry.find(action.name, version(mix)),
        precheck=link.precheck if terms.prechecked else None,
        limit=terms.at_once and CallLimit(terms.name, terms.at_once),
    )
    registry.add(registration)
    contract = effects.EffectContract(
        f"{link.terms.name}_script",
        operation_id=lambda body: body["arguments"]["reference"],
        provider_idempotency_key=lambda body: body["arguments"]["reference"],
        outcome_probe=link.probe if link.terms.lookup else None,
        fence=link.fence if link.terms.fence else None,
        postcondition=lambda body, output: output["sound"],
        **_contract_terms(link.terms),
    )
    effects.register(contract, link.send, handler_timeout_seconds=link.terms.timeout_seconds)
    return contract


def encoded(body):
    return json.dumps(body, sort_keys=True, separators=(",", ":"))


def _body(plan):
    members = ("action", "version", "arguments", "expected", "facts")
    body = {"schema": 1} | {name: getattr(plan, name) for name in members}
    if place := plan.sequence:
        body |= {"schema": 2, "version": plan.version + IN_A_SEQUENCE, "sequence": vars(place)}
    return body


def _contract_terms(terms):
    giving_up = "keep_unknown" if terms.keeps_unknown else "quarantine"
    return {
        "provider_idempotency_guaranteed": terms.keyed,
        "key_lifetime_seconds": terms.key_lifetime_seconds,
        "settle_within_seconds": terms.settle_within_seconds,
        "unknown_outcome": effects.UnknownOutcomePolicy(giving_up),
        "max_attempts": terms.max_attempts,
        "local": terms.local,
    }
