"""What the names between a template's braces stand for, and their values for one plan. Pure."""

import hashlib
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from approvals.connectors.amounts import Amounts
from approvals.connectors.schemas import Schema
from approvals.connectors.templates import Template, Values
from approvals.hints import FACT
from effects.errors import InvalidInput

KEYS = ("key", "key:uuid")
_ARGUMENT = "arguments."
_FORMATS = {"major": Amounts.major_text, "major_number": Amounts.major_number}


@dataclass(frozen=True)
class Inputs:
    """Everything that a call can be made of."""

    #: As the plan has them.
    arguments: Mapping[str, Any]
    values: Values
    #: The names that a probe's condition sees beside those of the reply.
    names: Mapping[str, Any]


class Placeholder(NamedTuple):
    #: The argument that it stands for. None for the key or a fact.
    argument: str | None
    format: str | None = None


def parse(text: str, declared: Collection[str] = ()) -> Placeholder:
    """Read a placeholder. An argument that has this very name comes first."""
    if text in declared:
        return Placeholder(text)
    if text in KEYS or text.startswith(FACT):
        return Placeholder(None)
    name, _, format = text.removeprefix(_ARGUMENT).rpartition(":")
    if format in _FORMATS and name:
        return Placeholder(name, format)
    return Placeholder(text.removeprefix(_ARGUMENT))


def arguments_in(templates: Iterable[Template]) -> set[str]:
    """Return every name by which the templates could mean an argument."""
    texts = {text for template in templates for text in template.placeholders}
    return (texts - set(KEYS)) | {name for text in texts if (name := parse(text).argument)}


def carry_the_key(templates: Iterable[Template]) -> bool:
    return any(text in KEYS for template in templates for text in template.placeholders)


def as_uuid(key: str) -> str:
    # Some providers insist on version 4. The bytes are a hash, so they look random enough.
    return str(uuid.UUID(bytes=hashlib.sha256(key.encode()).digest()[:16], version=4))


def need_a_plan(template: Template) -> bool:
    """Whether it uses the key or a fact, which a proposal does not have yet."""
    return any(parse(text).argument is None for text in template.placeholders)


class Placeholders:
    """The placeholders of one action, checked against its schema."""

    def __init__(
        self,
        templates: Iterable[Template],
        schema: Schema,
        amounts: Amounts | None,
        currency_of: Callable[[Mapping[str, Any]], str],
    ) -> None:
        self._schema, self._amounts, self._currency_of = schema, amounts, currency_of
        self._used: dict[str, Placeholder] = {}
        for template in templates:
            for text in template.placeholders:
                self._used[text] = self._checked(text, template)

    def _checked(self, text: str, template: Template) -> Placeholder:
        declared = self._schema.properties
        if text == "key" and text in declared:
            message = "{key} is the idempotency key. Write the argument as {arguments.key}"
            raise InvalidInput(message, template.where)
        placeholder = parse(text, declared)
        if placeholder.format and not self._amounts:
            raise InvalidInput(f"{{{text}}} needs the action's money key", template.where)
        if placeholder.argument is not None:
            require(self._schema, placeholder.argument, template.where, not template.optional)
        return placeholder

    def inputs(self, arguments: Mapping[str, Any], key: str, facts: Mapping[str, Any]) -> Inputs:
        complete = self._schema.with_defaults(arguments)
        key_uuid = as_uuid(key)
        values: dict[str, Any] = {"key": key, "key:uuid": key_uuid}
        values |= {FACT + name: fact for name, fact in facts.items()}
        for text, (name, format) in self._used.items():
            if name is None or name not in complete:
                continue
            values[text] = complete[name]
            if format and self._amounts:
                currency, field = self._currency_of(complete), _ARGUMENT + name
                values[text] = _FORMATS[format](self._amounts, complete[name], currency, field)
        names = {"key": key, "key_uuid": key_uuid, "arguments": complete, "facts": facts}
        return Inputs(arguments, values, names)


def require(schema: Schema, name: str, where: str, always: bool = True) -> None:
    """Refuse a definition that counts on an argument which a proposal may lack."""
    if name not in schema.properties:
        raise InvalidInput(f"{name} is not among the schema's properties", where)
    if always and not schema.always_has(name):
        raise InvalidInput(f"{name} must be required by the schema, or have a default", where)
