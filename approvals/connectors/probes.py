"""Look at the provider for the effect of a write whose reply was lost."""

from collections.abc import Mapping
from typing import Any

from approvals import pointers
from approvals.connectors.calls import Call, Reply
from approvals.connectors.definitions import ProbeDefinition, WriteKeys
from approvals.connectors.placeholders import Inputs, arguments_in, carry_the_key
from approvals.connectors.templates import Structure
from approvals.connectors.variables import Variables
from approvals.connectors.verdicts import Verdict, Verdicts, with_lower_case_headers
from approvals.expressions import Condition, EvaluationError, tokens
from approvals.outbound import json_values
from effects.contracts import OutcomeProbeResult, ProbeStatus, StateFound
from effects.errors import InvalidInput, ReportsFailure

_PLAN_NAMES = ("key", "key_uuid", "arguments", "facts")


class Probe:
    def __init__(
        self,
        definition: ProbeDefinition,
        keys: WriteKeys,
        call: Call,
        verdicts: Verdicts,
        variables: Variables,
        where: str,
    ) -> None:
        self.call, self._verdicts, self._where = call, verdicts, where
        self._items, self._sets_state = definition.items, keys.sets_state
        if (definition.match is None) == (definition.found_when is None):
            raise InvalidInput("needs either match or found_when", where)
        for key, given in {"match": definition.match, "items": [self._items or ""]}.items():
            if not all(map(pointers.is_pointer, given or ())):
                raise InvalidInput('takes JSON pointers, such as "/data"', f"{where}.{key}")
        if definition.match == {}:
            raise InvalidInput("is empty, so anything would match", f"{where}.match")
        self._match = Structure(definition.match or {}, f"{where}.match", variables)
        self._match.require_all()
        self._found = self._condition("found_when", definition.found_when)
        self._refused = self._condition("refused_when", definition.refused_when)
        self.templates = [*call.templates, *self._match.templates]
        self._check_grounds(keys)
        words = tokens(definition.found_when or "")
        words += [step for pointer in definition.match or () for step in pointers.steps(pointer)]
        self._tested = None if keys.sets_state else {word.strip('"') for word in words}

    def _condition(self, key: str, source: str | None) -> Condition | None:
        if source is None:
            return None
        names = (*self.call.NAMES, *_PLAN_NAMES, *(() if self._items is None else ("item",)))
        condition = Condition(with_lower_case_headers(source), names, f"{self._where}.{key}")
        needed = self.call.NAMES if self._items is None else ("item",)
        if not any(map(condition.uses, needed)):
            raise InvalidInput(f"must look at {' or '.join(needed)}", condition.where)
        return condition

    def _check_grounds(self, keys: WriteKeys) -> None:
        """Refuse a probe that could take another effect for this one."""
        # A condition can leave the selecting to the request. `match` does its own.
        templates = self.call.selecting if self._found else self._match.templates
        named = arguments_in(templates)
        by_business_key = keys.business_key and all(
            name in named or (self._found and self._found.uses("arguments", name))
            for name in keys.business_key
        )
        by_key = carry_the_key(templates) or _uses_the_key(self._found)
        if not (by_key or by_business_key or keys.sets_state):
            raise InvalidInput(
                "must use {key} or the whole business_key, or else an earlier effect could "
                "confirm a lost one",
                self._found.where if self._found else f"{self._where}.match",
            )
        if self._refused:
            by_key = carry_the_key(self.call.selecting) or _uses_the_key(self._refused)
            if keys.sets_state or not (by_key and keys.idempotency):
                raise InvalidInput(
                    "needs idempotency and must use the key, since only a refusal that the "
                    "provider keeps under the key is final",
                    self._refused.where,
                )

    def check(self, inputs: Inputs) -> None:
        self.call.check(inputs)
        self._match.fill(inputs.values)

    def look(self, inputs: Inputs, sent: Any) -> OutcomeProbeResult:
        """Ask the provider. To find nothing proves nothing."""
        reply = self.call.ask(inputs)
        status = self.call.STATUS
        evidence = {status: reply.data[status]}
        # A write that removes a record is confirmed by its absence.
        wants_absence = self._sets_state and self._found and self._found.uses(status)
        if reply.missing and not wants_absence:
            return OutcomeProbeResult(ProbeStatus.UNKNOWN, evidence=evidence)
        match = self._match.fill(inputs.values)
        found, refused, errors = [], [], list[str]()
        for record in self._records(reply):
            data = {**reply.data, **inputs.names, "item": record}
            if _matches(record, match) and _holds(self._found, data, errors) is not False:
                found.append(record)
            if _holds(self._refused, data, errors):
                refused.append(record)
        evidence |= {"looked_for": match} if match else {}
        evidence |= {"matches": len(found)} | ({"error": errors[0]} if errors else {})
        if refused and not found:
            evidence["record"] = self.call.mask.value(refused[0])
            return OutcomeProbeResult(ProbeStatus.REFUSED, evidence=evidence)
        if refused or not found:
            return OutcomeProbeResult(ProbeStatus.UNKNOWN, evidence=evidence)
        wanted = [{"status": text} for text in self._found.compared_with] if self._found else match
        return self._confirm(found, reply, [sent, wanted], evidence)

    def _records(self, reply: Reply) -> list[Any]:
        from approvals.outbound.http import NoAnswer

        if not (reply.answers or reply.missing):
            raise NoAnswer(reply.summary, reply.retry_after)
        body = reply.data.get("body")
        records = [body] if self._items is None else pointers.at(body, self._items)
        if not isinstance(records, list):
            raise NoAnswer(f'The reply has no list at "{self._items}".')
        return records

    def _confirm(
        self, found: list[Any], reply: Reply, sent: Any, evidence: Mapping[str, Any]
    ) -> OutcomeProbeResult:
        doubts = {}
        for record in found:
            verdict, why = self._verdicts.judge_found(record, reply, sent, self._tested)
            if verdict is Verdict.APPLIED or reply.missing:
                output = reply.result if record is None else self.call.mask.value(record)
                reference = self._verdicts.reference({"body": record})
                answer = StateFound if self._sets_state else OutcomeProbeResult
                return answer(ProbeStatus.COMMITTED, output, reference, evidence)
            doubts[verdict] = why
        if Verdict.PENDING in doubts:
            return OutcomeProbeResult(ProbeStatus.PENDING, evidence=evidence)
        if Verdict.REPORTS_FAILURE in doubts:
            raise ReportsFailure(doubts[Verdict.REPORTS_FAILURE])
        return OutcomeProbeResult(ProbeStatus.UNKNOWN, evidence={**evidence, "error": why})


def _uses_the_key(condition: Condition | None) -> bool:
    return condition is not None and (condition.uses("key") or condition.uses("key_uuid"))


def _matches(record: Any, match: Mapping[str, Any]) -> bool:
    return all(json_values.same(pointers.at(record, at), value) for at, value in match.items())


def _holds(condition: Condition | None, data: Mapping[str, Any], errors: list[str]) -> bool | None:
    """Return None for no condition. One that fails does not hold, and adds to `errors`."""
    try:
        return condition.holds(data) if condition else None
    except EvaluationError as error:
        errors.append(str(error))
        return False
