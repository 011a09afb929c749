"""Judge the reply to a write, by the conditions that its definition states. Pure."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple

from approvals.connectors import failures
from approvals.connectors.calls import Form, Reply
from approvals.connectors.definitions import Conditions
from approvals.expressions import Condition, EvaluationError, Expression, with_lower_case_keys
from effects.contracts import MAX_NAME_CHARACTERS

# A probe's own status says nothing about the write, so a found record is tried with each of these.
_SUCCESSES = (200, 201, 202)


class Verdict(StrEnum):
    APPLIED = "applied"
    PENDING = "pending"
    REFUSED = "refused"
    RETRY = "retry"
    UNKNOWN = "unknown"
    #: Unknown, and never resent.
    REPORTS_FAILURE = "reports_failure"


_NOTHING_HAPPENED = (Verdict.REFUSED, Verdict.RETRY)
_STATED = (Verdict.APPLIED, Verdict.PENDING, *_NOTHING_HAPPENED)


class Judgement(NamedTuple):
    verdict: Verdict
    #: A sentence, or nothing where the reply speaks for itself.
    why: str = ""


def with_lower_case_headers(source: str) -> str:
    """Spell the names of headers in an expression as a reply holds them."""
    return with_lower_case_keys(source, "headers")


class Verdicts:
    def __init__(
        self, action: str, tables: Mapping[str, Conditions], names: Collection[str]
    ) -> None:
        """`tables` are by their place in the file. A later one overrides an earlier one's keys."""
        self._action = action
        self._conditions: dict[Verdict, Condition] = {}
        self._reference: Expression | None = None
        for where, table in tables.items():
            for verdict in _STATED:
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
        if reply.listed and holding.keys().isdisjoint(_NOTHING_HAPPENED):
            holding[Verdict.REFUSED] = "rejected_on"
        if len(holding) > 1:
            return self._doubt(reply, sent, f"Both {' and '.join([*holding.values()][:2])} hold.")
        if holding:
            [(verdict, key)] = holding.items()
            if reply.form is Form.INCONCLUSIVE and verdict in _NOTHING_HAPPENED:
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

    def judge_found(
        self, record: Any, reply: Reply, sent: Any, tested: Collection[str] | None
    ) -> Judgement:
        """Judge a record that a probe found, by the conditions that read fields which it has.

        `tested` are the fields that the probe has tested itself, or None if it has the last word.
        """
        holding = {
            verdict: _holds_for(condition, body, reply)
            for verdict, condition in self._conditions.items()
            if (body := _as_a_body(record, condition)) is not None
        }
        if holding.get(Verdict.PENDING):
            return Judgement(Verdict.PENDING, "pending_when holds for what the probe found.")
        signs = [f"{each}_when holds" for each in _NOTHING_HAPPENED if holding.get(each)]
        if not holding.get(Verdict.APPLIED):
            signs += filter(None, [reply.warning, failures.reported(record, sent, self._action)])
        if signs:
            why = f"What the probe found reports a failure: {signs[0]}."
            return Judgement(Verdict.REPORTS_FAILURE, why)
        if holding.get(Verdict.APPLIED) is False and tested is not None:
            read = {path[-1] for path in self._conditions[Verdict.APPLIED].paths("body") if path}
            if read.isdisjoint(tested):
                why = "applied_when does not hold for what the probe found."
                return Judgement(Verdict.UNKNOWN, why)
        return Judgement(Verdict.APPLIED)

    def reference(self, data: Mapping[str, Any]) -> str | None:
        """Return the provider's ID. A reply that has none is still what it is."""
        with suppress(EvaluationError):
            value = self._reference.value(data) if self._reference else None
            if type(value) in (str, int) and 0 < len(str(value)) <= MAX_NAME_CHARACTERS:
                return str(value)
        return None

    def _evaluate(self, data: Mapping[str, Any]) -> tuple[dict[Verdict, str], list[str]]:
        """Return the key of each condition that holds, and the errors of those that failed."""
        holding, errors = {}, []
        for verdict, condition in self._conditions.items():
            try:
                if condition.holds(data):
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


def _as_a_body(record: Any, condition: Condition) -> Any:
    """Put a record where the condition looks for it: `body.refund.status` needs it in `refund`."""
    fields = record.keys() if isinstance(record, dict) else ()
    paths = [path for path in condition.paths("body") if path]
    if any(path[0] in fields for path in paths):
        return record
    return next(({path[0]: record} for path in paths if path[1:] and path[1] in fields), None)


def _holds_for(condition: Condition, body: Any, reply: Reply) -> bool:
    """Whether it holds because of the body, and not because of a status alone."""

    def holds(**data: Any) -> bool:
        with suppress(EvaluationError):
            return condition.holds({**reply.data, **data})
        return False

    statuses = _SUCCESSES if reply.data["status"] else [None]
    return any(holds(status=s, body=body) and not holds(status=s, body=None) for s in statuses)
