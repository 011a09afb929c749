"""Read an action's facts from its destination."""

from typing import Any

from approvals.connectors.calls import Call
from approvals.connectors.definitions import FactsDefinition
from approvals.connectors.masks import without_credentials
from approvals.connectors.placeholders import Inputs, arguments_in, need_a_plan
from approvals.connectors.verdicts import with_lower_case_headers
from approvals.expressions import Condition, Expression
from approvals.outbound.http import NoAnswer
from approvals.tomlfiles import require_known
from effects import canonical
from effects.errors import InvalidInput, NotSent, TryLater


class Unreadable(TryLater):
    """The destination gave no facts. It may do so later."""


class Facts:
    def __init__(self, definition: FactsDefinition, call: Call, where: str) -> None:
        self.call = call
        if not definition.values:
            raise InvalidInput("must name at least one fact", f"{where}.values")
        names = (*call.NAMES, "arguments")
        self.values = {
            name: Expression(with_lower_case_headers(source), names, f"{where}.values.{name}")
            for name, source in definition.values.items()
        }
        self._valid = None
        if (source := definition.valid_when) is not None:
            self._valid = Condition(with_lower_case_headers(source), names, f"{where}.valid_when")
        self.recheck = tuple(self.values if definition.recheck is None else definition.recheck)
        for name in self.recheck:
            require_known("fact", name, self.values, f"{where}.recheck")
        self.changed_in_sequence = tuple(definition.changed_in_sequence)
        for name in self.changed_in_sequence:
            require_known("fact", name, self.values, f"{where}.changed_in_sequence")
        if template := next(filter(need_a_plan, call.templates), None):
            raise InvalidInput("is read before there is a key or a fact to use", template.where)

    def are_read_by(self, argument: str) -> bool:
        expressions = filter(None, (*self.values.values(), self._valid))
        paths = {path[:1] for each in expressions for path in each.paths("arguments")}
        return argument in arguments_in(self.call.templates) or bool(paths & {(), (argument,)})

    def read(self, inputs: Inputs) -> dict[str, Any]:
        """Return the facts. `InvalidInput` means that the record is missing, or not valid."""
        try:
            reply = self.call.ask(inputs)
        except (NotSent, NoAnswer) as error:
            raise Unreadable(str(error), retry_after=error.retry_after) from None
        # A definition whose values all look at the status has its own use for a missing record.
        expected = reply.missing and all(
            expression.uses(self.call.STATUS) for expression in self.values.values()
        )
        if not (reply.answers or expected):
            if reply.missing:
                raise InvalidInput(f"The destination has no such record. {reply.summary}")
            raise Unreadable(reply.summary)
        data = {**reply.data, "arguments": inputs.names["arguments"]}
        if self._valid and not self._valid.holds(data):
            demand = " ".join(self._valid.source.split())
            raise InvalidInput(f"The destination's record does not meet the condition {demand}")
        facts = {name: without_credentials(each.value(data)) for name, each in self.values.items()}
        try:
            canonical.encode(facts, "facts")
        except InvalidInput as error:
            raise Unreadable(str(error)) from None
        return facts
