"""Internal hooks that actions from actions.toml have in addition to those of `Action`.

Users subclass `Action`, and their own members may have any name. So a new hook goes here, and
is reached through `traits.of`.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from approvals.plans import PlanDocument
from effects.contracts import CallLimit


class Traits:
    """A mixin for actions that override these hooks. All other actions get the defaults."""

    source = "python"
    call_limit: CallLimit | None = None
    #: The host or upstream that it shares with other actions. They are rested together.
    destination: str | None = None
    #: Whether the amount is in ISO minor units. If it is not, `amount_of` must convert it.
    money_is_minor = True
    #: Whether the action's `read`, if it has one, asks the destination for anything.
    has_facts = True
    #: Whether the request carries a fact as a condition, such as `If-Match`.
    enforces_facts = False
    #: The names of its facts, if they are known before it reads them.
    fact_names: Collection[str] | None = None
    #: Its arguments in the schema's order, if it has no `Arguments` model to give them.
    argument_names: Sequence[str] = ()

    def with_defaults(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return a plan's arguments as its provider reads them. Policy, money and keys use this."""
        return arguments

    def validate_without(
        self, arguments: Mapping[str, Any], pending: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Do as `validate` does, taking for granted that the pending arguments will fit."""
        raise NotImplementedError

    def order_of(self, arguments: Mapping[str, Any]) -> dict[str, list[str]]:
        """Map the JSON pointer of each object whose keys must not be sorted to their order."""
        return {}

    def key_as_sent(self, idempotency_key: str) -> str:
        """Return an operation's key in the form in which its provider gets it, and lists it."""
        return idempotency_key

    def request_text(self, plan: PlanDocument, idempotency_key: str) -> str | None:
        """Write out the request that will be sent, with secrets masked, if it is known."""
        return None


def of(action: object) -> Traits:
    return action if isinstance(action, Traits) else Traits()
