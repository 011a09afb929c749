"""One thing that a destination holds, as its listing or a statement gives it. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from effects.errors import InvalidInput
from effects.money import is_currency

#: What a listing can say of a record, beside the action's arguments.
FIELDS = ("id", "key", "at", "amount_minor", "currency", "applied", "item")


@dataclass(frozen=True)
class Record:
    id: str  # The provider's reference. The same in every listing.
    at: datetime | None = None
    key: str | None = None  # The provider key that it was written with.
    amount_minor: int | None = None  # In ISO minor units.
    currency: str | None = None
    #: Arguments of the action, by name: the parts of its business key, and its payee.
    arguments: Mapping[str, Any] = field(default_factory=dict)
    #: Whether it is an effect. None if its source does not say.
    applied: bool | None = None
    #: The item as it was listed, for the action's postcondition. A statement's row has none.
    item: Any = None


class ListingFailed(Exception):
    """A listing failed or was cut short. The records that it gave before still stand."""


def currency_code(value: object) -> str:
    if not (isinstance(value, str) and value.isascii() and is_currency(value.upper())):
        raise InvalidInput("must be an ISO 4217 currency code", "currency")
    return value.upper()
