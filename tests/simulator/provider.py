"""The outside world: it applies requests, keeps its terms, and writes down what really happened."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from tests.simulator.mix import SETBACK_SECONDS
from tests.simulator.scheduler import Process

LAG_SECONDS = 30


class Answer(NamedTuple):
    word: str  # applied, refused, receipt (refused for good), pending, absent or empty.
    result: dict | None = None


@dataclass(eq=False)
class Request:
    number: int
    operation: str
    key: str
    arguments: dict
    expected: dict
    copies_on_the_way: int = 0
    void: bool = False


@dataclass
class Memory:
    answer: Answer
    until: float


class Provider:
    def __init__(self, world, terms, suppliers):
        self.world = world
        self.terms = terms
        self.suppliers = suppliers
        self.process = Process(terms.name)
        self.margin_seconds = SETBACK_SECONDS if "clock" in world.mix.changes else 0
        self.requests = defaultdict(list)
        self.effects = defaultdict(list)  # By operation, each with its time.
        self.queue = []
        self.keys = {}
        self.fenced = set()

    def receive(self, request):
        if request.void:
            return None
        if request.key in self.fenced:
            return Answer("receipt")
        if memory := self._recall(request.operation, request.key):
            return memory.answer
        arrived = self.world.moment
        if self.terms.pends and self.world.random.random() < 0.6:
            self.queue.append(request)
            delay = self.world.random.choice([3, 15, 50])
            self.world.spawn(lambda: self._finish(request, arrived), self.process, after=delay)
            answer = Answer("pending")
        else:
            answer = self._carry_out(request, arrived)
        if self.terms.keyed:
            lifetime = self.terms.key_lifetime_seconds or float("inf")
            self.keys[request.key] = Memory(answer, arrived.time + lifetime + self.margin_seconds)
        return answer

    def look_up(self, operation, key):
        if self.terms.lookup == "lagging":
            return self._applied(operation, LAG_SECONDS) or Answer("empty")
        if self.terms.lookup == "state":
            return self._applied(operation) or Answer("absent")
        if self.terms.lookup == "prompt":
            return self._known(operation, key) or Answer("empty")
        if self.effects[operation] and self.world.strikes("effect_denied"):
            self.world.note("denies its effect", operation)
            return Answer("absent")
        if answer := self._applied(operation) or self._known(operation, key):
            return answer
        for request in self.requests[operation]:
            request.void = True  # What has left can never commit. What has not left yet still can.
        return Answer("absent")

    def fence(self, operation, key):
        answer = self._known(operation, key)
        if answer and answer.word == "applied":
            return answer
        self.fenced.add(key)
        self.keys.pop(key, None)
        self.queue = [request for request in self.queue if request.key != key]
        return Answer("receipt")

    def may_yet_apply(self, operation):
        return any(
            each.copies_on_the_way or each in self.queue for each in self.requests[operation]
        )

    def objects_to(self, operation, expected):
        stale = any(self.suppliers[name] != revision for name, revision in expected.items())
        return stale or operation.endswith(self.world.mix.refused) or self.world.strikes("declined")

    def _known(self, operation, key):
        """With keys, a provider knows an operation for only as long as it remembers the key."""
        if self.terms.keyed:
            memory = self._recall(operation, key)
            answer = memory and memory.answer
        elif any(request.key == key for request in self.queue):
            answer = Answer("pending")
        else:
            answer = self._applied(operation)
        return answer or (Answer("receipt") if key in self.fenced else None)

    def _applied(self, operation, lag_seconds=0):
        seen_by = self.world.time - lag_seconds
        return next((answer for time, answer in self.effects[operation] if time <= seen_by), None)

    def _recall(self, operation, key):
        memory = self.keys.get(key)
        if memory is None or memory.answer.word == "pending":
            return memory
        if self.world.time >= memory.until or self.world.strikes("key_forgotten_early"):
            self.world.note("has forgotten the key", operation, promised_until=memory.until)
            del self.keys[key]
        return self.keys.get(key)

    def _finish(self, request, arrived):
        if request in self.queue:
            self.queue.remove(request)
            answer = self._carry_out(request, arrived)
            if self.terms.keyed:
                self.keys[request.key].answer = answer

    def _carry_out(self, request, arrived):
        if self.objects_to(request.operation, request.expected):
            self.world.note("refuses", request.operation, request=request.number)
            return Answer("receipt" if self.terms.keyed else "refused")
        wrong = self.world.strikes("wrong_result")
        result = {"request": request.number, "sound": not wrong}
        self.world.note("applies", request.operation, arrived=arrived, **result)
        self.effects[request.operation].append((self.world.time, Answer("applied", result)))
        return Answer("applied", result)
