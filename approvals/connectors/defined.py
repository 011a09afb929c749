"""An action that actions.toml defines: a schema for its arguments, and a connector to send them."""

from collections.abc import Collection, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from approvals import action_steps, actions, hints
from approvals.actions import Action, Reading, currency_of
from approvals.connectors import placeholders
from approvals.connectors.calls import Call
from approvals.connectors.connector import Connector
from approvals.connectors.definitions import WriteKeys
from approvals.connectors.facts import Unreadable
from approvals.connectors.placeholders import Inputs, Placeholders
from approvals.connectors.schemas import Schema
from approvals.expressions import Condition, EvaluationError
from approvals.hints import FACT
from approvals.plans import PlanDocument, in_order
from approvals.references import Guarded, known
from approvals.traits import Traits
from effects import redaction
from effects.contracts import OutcomeProbeResult
from effects.errors import InvalidInput
from effects.money import is_currency

# A connector that times out can say whether anything was sent, and the ledger cannot. So the
# ledger's deadline comes this much later than the connector's.
GRACE_SECONDS = 5
# Stands in for the key, each fact and each pending argument while a proposal is checked.
_SAMPLE = "sample"


class DefinedAction(Action, Traits):
    #: The version that the first release gave the same definition.
    first_version: str | None = None

    def __init__(
        self,
        name: str,
        source: str,
        keys: WriteKeys,
        schema: Schema,
        connector: Connector,
        where: str,
        reserved: Collection[str] = (),
    ) -> None:
        """`reserved` names the arguments that the definition fills in, and no agent may give."""
        self.name, self.title, self.description = name, keys.title, keys.description
        self.source, self.arguments, self.connector = source, schema, connector
        self.reserved, self.call_limit = reserved, connector.limit
        self.destination = connector.call.destination
        self.has_facts = connector.facts is not None
        self.timeout_seconds = connector.seconds + GRACE_SECONDS
        self.settle_within_seconds = keys.settle_within_seconds
        self.payee, self.business_key = keys.payee, tuple(keys.business_key)
        self.business_key_exact = keys.business_key_exact
        if keys.money and connector.amounts:
            self.money = (keys.money.amount, keys.money.currency)
            self.money_is_minor = connector.amounts.are_iso_minor
        if keys.idempotency:
            self.provider_idempotency_guaranteed = True
            if "lifetime_seconds" in keys.idempotency.model_fields_set:
                self.key_lifetime_seconds = keys.idempotency.lifetime_seconds
        if connector.facts:
            self.recheck = connector.facts.recheck
            self.changed_in_sequence = connector.facts.changed_in_sequence
            self.enforces_facts = connector.call.has_a_precondition
        if connector.probe:
            self.probe = self._look
        if connector.listing:
            self.records = connector.records
            connector.listing.values.check_names(schema.properties)
        self._check_names(where)
        self._take_hints(keys, where)
        self._take_from_results(keys, where)
        self._placeholders = Placeholders(
            connector.templates, schema, connector.amounts, partial(currency_of, self)
        )

    def _check_names(self, where: str) -> None:
        money = list(self.money or ())
        if money and is_currency(money[1]) and money[1] not in self.arguments.properties:
            money.pop()
        payee = [] if self.payee is None else [self.payee]
        for key, names in {
            "money": money,
            "payee": payee,
            "business_key": self.business_key,
        }.items():
            for name in names:
                placeholders.require(self.arguments, name, f"{where}.{key}")

    def _take_hints(self, keys: WriteKeys, where: str) -> None:
        self.argument_names = list(self.arguments.properties)
        self.fact_names = list(keys.facts.values) if keys.facts else []
        declared = {name: getattr(keys, name) for name in hints.Hints.model_fields}
        declared["reference"] = keys.reference_argument
        vars(self).update({name: value for name, value in declared.items() if value})
        for key in hints.declared_by(self):
            actions.check_hint(self, key, f"{where}.{key}")
        self._warnings = []
        for place, warning in enumerate(keys.warnings):
            here = f"{where}.warnings.{place}"
            for target in map(hints.target_of, hints.PLACEHOLDER.findall(warning.text)):
                hints.require_target(target, self.schema(), self.fact_names, f"{here}.text")
            condition = Condition(warning.when, ("arguments", "facts"), f"{here}.when")
            self._warnings.append((condition, warning.text))

    def _take_from_results(self, keys: WriteKeys, where: str) -> None:
        self.from_results, where = tuple(keys.from_results), f"{where}.from_results"
        if fault := action_steps.fault_of_sequence_members(self):
            raise InvalidInput(fault.message, where)
        texts = (text for each in self.connector.templates for text in each.placeholders)
        used = [placeholders.parse(text, self.arguments.properties) for text in texts]
        for name in self.from_results:
            if any(each.argument == name and each.format for each in used):
                raise InvalidInput(f"{name} is money, so no result can give it", where)
            if self.connector.facts and self.connector.facts.are_read_by(name):
                raise InvalidInput(f"the facts are read by {name}, so no result can give it", where)

    def schema(self) -> dict[str, Any]:
        return self.arguments.published()

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return what will be sent. An MCP server fills in its own defaults."""
        for name in self.reserved:
            if name in arguments:
                raise InvalidInput("is filled in by the gateway", f"arguments.{name}")
        checked = self.arguments.validate(arguments)
        if self.source == "http":
            checked = self.arguments.with_defaults(checked)
        checked = dict(in_order(checked, self.order_of(checked)))
        if self.money:  # As it was given, since a schema may take 1.0 for the integer 1.
            self.amount_of({**self.with_defaults(checked), **arguments})
        # What could not be sent is refused now, before anybody is asked to approve it.
        facts = self.connector.facts
        inputs = self._inputs(
            checked, _SAMPLE, dict.fromkeys(facts.values if facts else (), _SAMPLE)
        )
        self._check_sendable(inputs)
        if facts:
            facts.call.check(inputs)
        return checked

    def validate_without(
        self, arguments: Mapping[str, Any], pending: Mapping[str, Any]
    ) -> dict[str, Any]:
        lenient = copy(self)
        lenient.arguments = self.arguments.taking_anything_for(pending)
        checked = lenient.validate({**arguments, **dict.fromkeys(pending, _SAMPLE)}) | dict(pending)
        if self.source == "http":
            complete = self.arguments.with_defaults(checked)
            checked |= {name: complete[name] for name in pending}
        return checked

    def with_defaults(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.arguments.with_defaults(arguments)

    def order_of(self, arguments: Mapping[str, Any]) -> dict[str, list[str]]:
        return self.arguments.order_of(arguments)

    def amount_of(self, arguments: Mapping[str, Any]) -> tuple[int, str] | None:
        if self.money_is_minor or not (self.money and self.connector.amounts):
            return super().amount_of(arguments)
        name, currency = self.money[0], currency_of(self, arguments)
        field = f"arguments.{name}"
        return self.connector.amounts.iso_minor(arguments.get(name), currency, field), currency

    def read(self, arguments: Mapping[str, Any]) -> Reading:
        if not self.has_facts:
            self.connector.variables.require()
            return Reading()
        if isinstance(arguments, Guarded):
            arguments = {**arguments.known, **dict.fromkeys(arguments.pending, _SAMPLE)}
        facts = self.connector.read_facts(self._inputs(arguments, _SAMPLE, {}))
        try:
            if facts:
                self._check_sendable(self._inputs(arguments, _SAMPLE, facts))
        except InvalidInput as error:  # The destination's fault, not the agent's.
            raise Unreadable(str(error)) from None
        # A fact that is sent must stay as it is.
        sent = {name for each in self.connector.templates for name in each.placeholders}
        return Reading(
            facts={k: v if FACT + k in sent else redaction.masked(v) for k, v in facts.items()}
        )

    @hints.warning
    def warnings(self, plan: PlanDocument) -> Iterator[str]:
        arguments = known(self.with_defaults(plan.arguments), plan.references)
        names = {"arguments": arguments, "facts": plan.facts}
        for condition, text in self._warnings:
            try:
                if condition.holds(names):
                    yield actions.filled(text, self, plan)
            except EvaluationError as error:
                yield f"A check could not be made: {error}."

    def key_as_sent(self, idempotency_key: str) -> str:
        sent = {text for each in self.connector.call.templates for text in each.placeholders}
        only_as_a_uuid = "key:uuid" in sent and "key" not in sent
        return placeholders.as_uuid(idempotency_key) if only_as_a_uuid else idempotency_key

    def request_text(self, plan: PlanDocument, idempotency_key: str) -> str:
        return self._text(self.connector.call, self.inputs(plan, idempotency_key))

    def probe_text(self, plan: PlanDocument, idempotency_key: str) -> str | None:
        probe = self.connector.probe
        return self._text(probe.call, self.inputs(plan, idempotency_key)) if probe else None

    def send(self, plan: PlanDocument, idempotency_key: str) -> Any:
        return self.connector.send(self.inputs(plan, idempotency_key))

    def query(self, arguments: Mapping[str, Any]) -> Any:
        return self.connector.query(self._inputs(arguments, _SAMPLE, {}))

    def inputs(self, plan: PlanDocument, idempotency_key: str) -> Inputs:
        return self._inputs(plan.arguments, idempotency_key, plan.facts)

    def _inputs(self, arguments: Mapping[str, Any], key: str, facts: Mapping[str, Any]) -> Inputs:
        return self._placeholders.inputs(arguments, key, facts)

    def _text(self, call: Call, inputs: Inputs) -> str:
        shown = replace(inputs, values={**inputs.values, **self.connector.variables.masks()})
        return str(redaction.masked(call.text(shown)))

    def _look(self, plan: PlanDocument, idempotency_key: str) -> OutcomeProbeResult:
        assert self.connector.probe
        self.connector.variables.require()
        inputs = self.inputs(plan, idempotency_key)
        return self.connector.probe.look(inputs, self.connector.sent(inputs))

    def _check_sendable(self, inputs: Inputs) -> None:
        self.connector.call.check(inputs)
        if self.connector.probe:
            self.connector.probe.check(inputs)
