"""What HTTP actions and the tools of MCP servers have in common."""

from collections.abc import Mapping
from typing import Any

from approvals.actions import Action, Reading
from approvals.connectors.definitions import CommonKeys
from approvals.connectors.schemas import Schema
from approvals.connectors.variables import Variables
from approvals.plans import PlanDocument
from effects import canonical
from effects.errors import InvalidInput

VERSION_CHARACTERS = 16
# A connector that times out can say whether anything was sent, and the ledger cannot. So the
# ledger's deadline comes this much later than the connector's.
GRACE_SECONDS = 5
MAX_SUMMARY_VALUE_CHARACTERS = 80


class DefinedAction(Action):
    """An action that actions.toml defines. Its version is a digest of that definition."""

    source: str

    def __init__(
        self, name: str, keys: CommonKeys, schema: Schema, variables: Variables, where: str
    ) -> None:
        self.name, self.title, self.description = name, keys.title, keys.description
        self.arguments, self.variables = schema, variables
        self.money = (keys.money.amount, keys.money.currency) if keys.money else None
        self.payee, self.business_key = keys.payee, tuple(keys.business_key)
        named = {
            "money": self.money or (),
            "payee": [] if self.payee is None else [self.payee],
            "business_key": self.business_key,
        }
        for key, names in named.items():
            for argument in names:
                self.require_argument(argument, f"{where}.{key}")

    def require_argument(self, name: str, where: str, *, always: bool = True) -> None:
        if name not in self.arguments.properties:
            raise InvalidInput(f"{name} is not among the schema's properties", where)
        if always and not self.arguments.always_has(name):
            raise InvalidInput(f"{name} must be required by the schema, or have a default", where)

    def set_version(self, definition: object) -> None:
        """Set the version to a digest. Call it once every variable has been read."""
        encoded = canonical.encode([definition, self.variables.addresses])
        self.version = canonical.digest(encoded)[:VERSION_CHARACTERS]

    def schema(self) -> dict[str, Any]:
        return self.arguments.published()

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return self.arguments.with_defaults(self.arguments.validate(arguments))

    def read(self, arguments: Mapping[str, Any]) -> Reading:
        # Without its variables, this process would freeze a version that no worker has.
        self.variables.require()
        return Reading()

    def describe(self, plan: PlanDocument) -> str:
        """Summarise the plan. With no payee to name, add its first short text argument."""
        summary = super().describe(plan)
        for name in (*self.business_key, *self.arguments.document.get("required", ())):
            value = plan.arguments.get(name)
            usable = isinstance(value, str) and name not in (self.money or ())
            if usable and not self.payee and len(str(value)) <= MAX_SUMMARY_VALUE_CHARACTERS:
                return f"{summary}: {name} {value}"
        return summary
