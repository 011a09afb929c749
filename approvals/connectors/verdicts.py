"""Judge the reply to a write, by the conditions that its definition states. Pure."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple

from approvals.connectors import failures
from approvals.connectors.calls import Form, Reply
from approvals.connectors.definitions import Conditions
from approvals.expressions import Condition, EvaluationError, Expression
from effects.contracts import MAX_NAME_CHARACTERS

_HEADER_NAME = re.compile(
    r"""\bheaders(?:\s*\[\??\s*["'][\w-]+["']|\.\??\w+(?![\w(]))|["'][\w-]+["']\s+in\s+headers\b"""
)


class Verdict(StrEnum):
    APPLIED = "applied"
    PENDING = "pending"
    REFUSED = "refused"
    RETRY = "retry"
    UNKNOWN = "unknown"
    #: Unknown, and never resent.
    REPORTS_FAILURE = "reports_failure"


STATED = (Verdict.APPLIED, Verdict.PENDING, Verdict.REFUSED, Verdict.RETRY)


class Judgement(NamedTuple):
    verdict: Verdict
    #: A sentence, or nothing where the reply speaks for itself.
    why: str = ""


def with_lower_case_headers(source: str) -> str:
    """Spell the names of headers in an expression as a reply holds them."""
    return _HEADER_NAME.sub(lambda found: found[0].lower(), source)


class Verdicts:
    def __init__(
        self, action: str, tables: Mapping[str, Conditions], names: Collection[str]
    ) -> None:
        """`tables` are by their place in the file. A later one overrides an earlier one's keys."""
        self._action = action
        self._conditions: dict[Verdict, Condition] = {}
        self._reference: Expression | None = None
        for where, table in tables.items():
            for verdict in STATED:
                if (source := getattr(table, f"{verdict}_when")) is not None:
                    self._conditions[verdict] = Condition(
                        with_lower_case_headers(source), names, f"{where}.{verdict}_when"
                    )
            if table.reference is not None:
                source = with_lower_case_headers(table.reference)
                self._reference = Expression(source, names, f"{where}.reference")

    def judge(self, reply: Reply, sent: Any) -> Judgement:
        """`sent` is what the call carried, which a provider may repeat."""
        if reply.form is Form.TOKEN_REFUSED:
            return Judgement(Verdict.RETRY, "The token was turned away, so a fresh one is used.")
        holding, errors = self._evaluate(reply.data)
        if reply.listed and not holding.keys() & {Verdict.REFUSED, Verdict.RETRY}:
            holding[Verdict.REFUSED] = "rejected_on"
        if len(holding) > 1:
            return self._doubt(reply, sent, f"Both {' and '.join([*holding.values()][:2])} hold.")
        for verdict, key in holding.items():
            if reply.form is Form.INCONCLUSIVE and verdict in (Verdict.REFUSED, Verdict.RETRY):
                why = f"{key} holds, but such an error cannot show that nothing happened."
                return Judgement(Verdict.UNKNOWN, why)
            return Judgement(verdict)
        if errors:
            return self._doubt(reply, sent, f"{errors[0]}.")
        if Verdict.APPLIED in self._conditions:
            return self._doubt(reply, sent, "applied_when does not hold.")
        if reply.form is Form.SUCCESS:
            return self._failure(reply, sent) or Judgement(Verdict.APPLIED)
        return Judgement(Verdict.PENDING if reply.form is Form.ACCEPTED else Verdict.UNKNOWN)

    def judge_found(self, record: Any, reply: Reply, sent: Any) -> Judgement:
        """Judge a record that a probe found. It can be pending or have failed, like a reply."""
        holding, _ = self._evaluate({**reply.data, "body": record}, on_body=True)
        if Verdict.PENDING in holding:
            return Judgement(Verdict.PENDING, "pending_when holds for what the probe found.")
        stated = [f"{key} holds" for each, key in holding.items() if each is not Verdict.APPLIED]
        guess = None if holding else reply.warning or failures.reported(record, sent, self._action)
        if sign := stated[0] if stated else guess:
            why = f"What the probe found reports a failure: {sign}."
            return Judgement(Verdict.REPORTS_FAILURE, why)
        return Judgement(Verdict.APPLIED)

    def reference(self, data: Mapping[str, Any]) -> str | None:
        """Return the provider's ID. A reply that has none is still what it is."""
        with suppress(EvaluationError):
            value = self._reference.value(data) if self._reference else None
            if type(value) in (str, int) and 0 < len(str(value)) <= MAX_NAME_CHARACTERS:
                return str(value)
        return None

    def _evaluate(
        self, data: Mapping[str, Any], *, on_body: bool = False
    ) -> tuple[dict[Verdict, str], list[str]]:
        """Return the key of each condition that holds, and the errors of those that failed."""
        holding, errors = {}, []
        for verdict, condition in self._conditions.items():
            try:
                if (condition.uses("body") or not on_body) and condition.holds(data):
                    holding[verdict] = f"{verdict}_when"
            except EvaluationError as error:
                errors.append(str(error))
        return holding, errors

    def _doubt(self, reply: Reply, sent: Any, why: str) -> Judgement:
        failure = self._failure(reply, sent) if reply.form is Form.SUCCESS else None
        return Judgement(failure.verdict if failure else Verdict.UNKNOWN, why)

    def _failure(self, reply: Reply, sent: Any) -> Judgement | None:
        if sign := reply.warning or failures.reported(reply.data.get("body"), sent, self._action):
            why = f"The reply has the form of a success, but {sign}."
            return Judgement(Verdict.REPORTS_FAILURE, why)
        return None
