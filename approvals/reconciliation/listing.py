"""Ask an action what its destination holds.

An action lists with `records(start, end)`, which yields one mapping for each record. Those from
actions.toml do so too, so every listed value is checked here, in one way.
"""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

from approvals import records
from approvals.actions import Action, fixed_currency
from approvals.models.reconciliation import start_of
from approvals.outbound import json_values
from approvals.records import ListingFailed, Record
from effects import interface, redaction
from effects.contracts import MAX_NAME_CHARACTERS
from effects.errors import InvalidInput
from effects.money import MAX_AMOUNT_MINOR

# It stops a listing that never ends.
MAX_RECORDS = 10_000_000
_DAY = re.compile(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}")
_UNIX_SECONDS = re.compile(r"[0-9]{9,}(\.[0-9]+)?")
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,19}")


def can_list(action: Action) -> bool:
    """Whether it has `records(start, end)`. Any other member of that name is the action's own."""
    return _method(action) is not None


def listed(action: Action, start: datetime, end: datetime) -> Iterator[Record]:
    """Yield what the destination lists for a period, or raise `ListingFailed` partway.

    A provider may list a record twice, or one from outside the period. Both are passed on.
    """
    if (method := _method(action)) is None:
        raise ListingFailed(f"The action {action.name} cannot list its destination's records.")
    try:
        for number, values in enumerate(interface.call(method, start, end), 1):
            if number > MAX_RECORDS:
                raise ListingFailed(f"There are over {MAX_RECORDS:,} records. Ask for fewer days.")
            try:
                yield _record(action, values)
            except InvalidInput as error:
                raise ListingFailed(f"Record {number:,} cannot be read: {error}.") from None
    except ListingFailed as error:
        raise ListingFailed(redaction.clean(str(error))) from None
    except Exception as error:
        raise ListingFailed(f"The listing failed: {redaction.describe(error)}") from None


def _method(action: Action) -> Callable[..., Any] | None:
    method = getattr(action, "records", None)
    with suppress(TypeError, ValueError):
        if callable(method) and [*inspect.signature(method).parameters][:2] == ["start", "end"]:
            return method  # type: ignore[no-any-return]
    return None


def _record(action: Action, values: object) -> Record:
    if not isinstance(values, Mapping):
        raise InvalidInput("it is not a mapping")
    if (reference := _name(values.get("id"), "id")) is None:
        raise InvalidInput("is missing", "id")
    if not isinstance(applied := values.get("applied"), bool | None):
        raise InvalidInput("must be true or false", "applied")
    amount, currency = _amount(values.get("amount_minor")), values.get("currency")
    if amount is not None or currency:
        currency = records.currency_code(currency or fixed_currency(action))
    return Record(
        id=reference,
        at=_time(values.get("at")),
        key=_name(values.get("key"), "key"),
        amount_minor=amount,
        currency=currency or None,
        arguments=_arguments(action, values),
        applied=applied,
        item=values.get("item", values),
    )


def _name(value: object, field: str) -> str | None:
    if value is None or value == "":
        return None
    if type(value) not in (str, int) or len(str(value)) > MAX_NAME_CHARACTERS:
        message = f"must be text or a whole number, of up to {MAX_NAME_CHARACTERS} characters"
        raise InvalidInput(message, field)
    return str(json_values.cleaned(str(value)))


def _amount(value: object) -> int | None:
    if isinstance(value, str) and _WHOLE_NUMBER.fullmatch(value):
        value = int(value)
    if value is None or (type(value) is int and abs(value) <= MAX_AMOUNT_MINOR):
        return value
    raise InvalidInput("must be a whole number of minor units", "amount_minor")


def _time(value: object) -> datetime | None:
    """Read ISO text or Unix seconds. A time with no zone is in UTC. A day stays that day."""
    if value is None or value == "":
        return None
    with suppress(ValueError, OverflowError, OSError):
        if _DAY.fullmatch(str(value)):
            return start_of(date.fromisoformat(str(value))).astimezone(UTC)
        if type(value) in (int, float) or _UNIX_SECONDS.fullmatch(str(value)):
            return datetime.fromtimestamp(float(str(value)), UTC)
        if isinstance(value, str | date):
            moment = datetime.fromisoformat(str(value))
            return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    raise InvalidInput("must be a time in ISO 8601, or in Unix seconds", "at")


def _arguments(action: Action, values: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the values that are arguments. One with a field's name is written `arguments.id`."""
    keyed_money = {*action.business_key} & {*(action.money or ())}
    arguments = {
        name.removeprefix("arguments."): value
        for name, value in values.items()
        if value is not None and (name not in records.FIELDS or name in keyed_money)
    }
    for name, value in arguments.items():
        if not isinstance(value, str | int | float | list | dict):
            raise InvalidInput("must be a JSON value", name)
    return dict(json_values.cleaned(arguments))
