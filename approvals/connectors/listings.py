"""List what an action's destination holds for a period, page by page."""

import logging
import math
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from approvals import records
from approvals.connectors import failures
from approvals.connectors.amounts import Amounts
from approvals.connectors.calls import Call, Reply
from approvals.connectors.definitions import RecordsDefinition, WriteKeys
from approvals.connectors.http import HttpCall
from approvals.connectors.masks import without_credentials
from approvals.connectors.placeholders import Inputs
from approvals.connectors.variables import Variables
from approvals.connectors.verdicts import with_lower_case_headers
from approvals.expressions import Condition, EvaluationError, Expression
from approvals.outbound.http import NoAnswer
from approvals.records import ListingFailed
from approvals.tomlfiles import require_known
from effects import redaction
from effects.errors import EffectRejected, InvalidInput, NotSent
from effects.money import is_currency

logger = logging.getLogger(__name__)

MAX_PAGES = 100_000
#: After a 429, a page is asked for again after each of these, or after its `Retry-After`.
WAIT_SECONDS = (1, 2, 4, 8)
MAX_WAIT_SECONDS = 60
#: The placeholder for what `next` gave. Without it, `next` gives an address.
CURSOR = "next"
_PLACEHOLDERS = ("start", "start:unix", "start:date", "end", "end:unix", "end:date", CURSOR)
_FIELDS = ("id", "key", "at", "amount_minor", "currency")
_FAILURES = (ListingFailed, NotSent, NoAnswer, EffectRejected, EvaluationError, InvalidInput)
_MORE = re.compile(
    r"(?i)has_?more|@?odata\.nextLink|__next|(has_?)?next(_?(page|cursor|link|url))?(_?token)?"
)


class Listing:
    def __init__(
        self,
        definition: RecordsDefinition,
        keys: WriteKeys,
        call: Call,
        amounts: Amounts | None,
        variables: Variables,
        where: str,
    ) -> None:
        """`variables` are its own, so that they are no part of the action's version."""
        self.call, self.variables = call, variables
        self.values = Values(definition, keys, call, amounts, where)
        source = with_lower_case_headers(definition.items)
        self._items = Expression(source, call.NAMES, f"{where}.items")
        self._next = None
        if definition.next is not None:
            source = with_lower_case_headers(definition.next)
            self._next = Expression(source, (*call.NAMES, "page"), f"{where}.next")
        self._has_a_cursor = any(CURSOR in each.placeholders for each in call.templates)
        self._check_placeholders(where)

    def _check_placeholders(self, where: str) -> None:
        for template in self.call.templates:
            for text in template.placeholders:
                require_known("placeholder", text, _PLACEHOLDERS, template.where)
            if CURSOR in template.placeholders and not template.optional:
                message = "{next} must be a whole value, so that the first page can leave it out"
                raise InvalidInput(message, template.where)
        if self._has_a_cursor and not self._next:
            raise InvalidInput("uses {next}, so it needs next", where)
        if self._next and not (self._has_a_cursor or isinstance(self.call, HttpCall)):
            raise InvalidInput("needs {next} in the tool's arguments", f"{where}.next")

    def read(
        self, start: datetime, end: datetime, ask: Callable[[Call, Inputs], Reply]
    ) -> Iterator[dict[str, Any]]:
        """Yield each record's values, as `Action.records` does."""
        call, period = self.call, _period(start, end)
        inputs, visited, previous = Inputs({}, period, {}), set(), None
        never_read = set(self.values.names)
        for page in range(1, MAX_PAGES + 1):
            try:
                reply = _ask_until_answered(partial(ask, call, inputs))
                items = self._items_of(reply)
                if items and items == previous:
                    raise ListingFailed("It repeats the page before it")
                for values in map(self.values.of, previous := items):
                    never_read -= values.keys()
                    yield values
                if (following := self._following(reply, page)) is None:
                    self._warn_of(never_read)
                    return
                if following in visited:
                    raise ListingFailed("It leads back to an earlier page")
                visited.add(following)
                if isinstance(call, HttpCall) and not self._has_a_cursor:
                    call = call.at(str(following), inputs)
                else:
                    inputs = Inputs({}, {**period, CURSOR: following}, {})
            except _FAILURES as error:
                cause = str(error).rstrip(".")
                raise ListingFailed(f"The listing stopped at page {page:,}. {cause}.") from None
        raise ListingFailed(f"The listing has over {MAX_PAGES:,} pages. Ask for fewer days.")

    def _warn_of(self, never_read: set[str]) -> None:
        """An item may lack a value. If they all do, its expression probably has a typo."""
        for name in sorted(never_read) if "id" not in never_read else ():
            logger.warning("%s.%s failed for every listed item.", self.values.where, name)

    def _items_of(self, reply: Reply) -> list[Any]:
        if not reply.answers:
            raise ListingFailed(reply.summary)
        if not isinstance(items := self._items.value(reply.data), list):
            raise ListingFailed(f"{self._items.where} did not give a list")
        # A record may well have failed. Only the fields round the list speak for the page.
        if sign := reply.warning or failures.reported(_fields(reply), None, ""):
            raise ListingFailed(f"The reply has the form of a success, but {sign}")
        return items

    def _following(self, reply: Reply, page: int) -> str | int | None:
        if self._next is None:
            if _says_there_is_more(reply):
                raise ListingFailed("The reply says that there is more, and there is no next key")
            return None
        value = self._next.value({**reply.data, "page": page})
        if value is None or value == "":
            return None
        if isinstance(value, str) or (type(value) is int and self._has_a_cursor):
            return value
        raise ListingFailed(f"{self._next.where} gave neither text nor null")


class Values:
    """Reads one item of a list."""

    def __init__(
        self,
        definition: RecordsDefinition,
        keys: WriteKeys,
        call: Call,
        amounts: Amounts | None,
        where: str,
    ) -> None:
        self.where, self._mask, self._amounts = f"{where}.values", call.mask, amounts
        self._business_key = keys.business_key
        self._expressions = {
            name: Expression(source, ["item"], f"{self.where}.{name}")
            for name, source in definition.values.items()
        }
        self._applied = None
        if definition.applied_when is not None:
            self._applied = Condition(definition.applied_when, ["item"], f"{where}.applied_when")
            if not self._applied.uses("item"):
                raise InvalidInput("must look at item", self._applied.where)
        if "id" not in self._expressions:
            raise InvalidInput("needs id, the provider's reference", self.where)
        money = keys.money
        given = {"amount_minor", *([money.amount] if money else [])} & self._expressions.keys()
        if len(given) > 1:
            raise InvalidInput("gives the amount twice", self.where)
        self._amount = next(iter(given), None)
        self._currency = money.currency if money and is_currency(money.currency) else None
        if self._amount and not ("currency" in self._expressions or self._currency):
            raise InvalidInput("has an amount, so it needs currency", self.where)

    @property
    def names(self) -> set[str]:
        """Those that it has an expression for, but for the amount, which it may rename."""
        return self._expressions.keys() - {self._amount}

    def check_names(self, arguments: Collection[str]) -> None:
        known = [*_FIELDS, *(f"arguments.{a}" if a in records.FIELDS else a for a in arguments)]
        for name in self._expressions:
            if name not in [f"arguments.{each}" for each in arguments]:
                require_known("value", name, known, self.where)

    def of(self, item: Any) -> dict[str, Any]:
        values, data = {}, {"item": item}
        for name, expression in self._expressions.items():
            # What was written round the gateway has no key, and may lack an argument.
            needed = name in ("id", "at", "currency", self._amount)
            with suppress(*() if needed else [EvaluationError]):
                values[name] = redaction.masked(without_credentials(expression.value(data)))
        if self._amounts and self._amount and values[self._amount] is not None:
            currency = records.currency_code(values.get("currency") or self._currency)
            amount = values.pop(self._amount)
            values["amount_minor"] = self._amounts.listed(amount, currency, self._amount)
            if self._amount in self._business_key:
                values[f"arguments.{self._amount}"] = amount
        applied = self._applied.holds(data) if self._applied else None
        return values | {"applied": applied, "item": redaction.masked(self._mask.value(item))}


def _ask_until_answered(ask: Callable[[], Reply]) -> Reply:
    for seconds in WAIT_SECONDS:
        reply = ask()
        wait = reply.retry_after or seconds
        if reply.data.get("status") != 429 or wait > MAX_WAIT_SECONDS:
            return reply
        time.sleep(wait)
    return ask()


def _period(start: datetime, end: datetime) -> dict[str, Any]:
    """Fill the placeholders. Each is rounded outwards, so that it covers the whole period."""
    first = datetime.fromtimestamp(math.floor(start.timestamp()), UTC)
    last = datetime.fromtimestamp(math.ceil(end.timestamp()), UTC)
    days = first.date(), (last - timedelta(seconds=1)).date() + timedelta(days=1)
    values: dict[str, Any] = {}
    for name, moment, day in zip(("start", "end"), (first, last), days, strict=True):
        values[name] = moment.isoformat().replace("+00:00", "Z")
        values[f"{name}:unix"] = int(moment.timestamp())
        values[f"{name}:date"] = day.isoformat()
    return values


def _says_there_is_more(reply: Reply) -> bool:
    """Look for the usual signs of a further page. This guess can only add doubt."""
    fields = _fields(reply)
    groups = [fields, *(each for each in fields.values() if isinstance(each, dict))]
    named = any(each and _MORE.fullmatch(name) for group in groups for name, each in group.items())
    return named or 'rel="next"' in reply.data.get("headers", {}).get("link", "")


def _fields(reply: Reply) -> dict[str, Any]:
    return body if isinstance(body := reply.data["body"], dict) else {}
