"""The tools that a model may call, and who says whether it may."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from effects import redaction
from effects.contracts import (
    Arguments,
    EffectContract,
    Handler,
    check_call,
    check_name,
    check_seconds,
)
from effects.errors import InvalidInput, UsageError
from effects.tools import json_schema


@dataclass(frozen=True)
class ToolDefinition:
    """A tool that writes has a contract, and its handler is called like any other.

    Without a contract it is called as `handler(arguments)`, and may be called again after a
    crash, so it must only read.
    """

    name: str
    input_schema: Mapping[str, Any]
    handler: Handler
    effect_contract: EffectContract | None = None
    _: KW_ONLY
    description: str = ""
    handler_timeout_seconds: float | None = None
    _validator: Any = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_name(self.name, "name")
        contract = self.effect_contract
        check_call(self.handler, f"The handler of {self.name}", keyed=contract is not None)
        if contract and contract.operation_id is None:
            raise UsageError(f"Contract {contract.name} has no operation_id function.")
        if self.handler_timeout_seconds is not None:
            check_seconds(self.handler_timeout_seconds, "handler_timeout_seconds")
            if contract is None:
                raise UsageError(f"{self.name} has a handler timeout, which needs a contract.")
        validator = json_schema.validator(self.input_schema, "input_schema")
        object.__setattr__(self, "_validator", validator)

    def validate(self, arguments: Arguments) -> None:
        if error := next(self._validator.iter_errors(arguments), None):
            path = error.json_path.replace("$", "arguments", 1)
            raise InvalidInput(redaction.clean(error.message), path)


@dataclass(frozen=True)
class PermissionPolicy:
    """Allows the named tools. Any function of the same shape as this call is a policy too."""

    allowed_tools: Collection[str]

    def __post_init__(self) -> None:
        if isinstance(self.allowed_tools, str):  # Or every part of the name would be allowed.
            raise InvalidInput("must be a collection of names", "allowed_tools")

    def __call__(self, tool: ToolDefinition, arguments: Arguments) -> bool:
        return tool.name in self.allowed_tools
