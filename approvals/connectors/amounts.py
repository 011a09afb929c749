"""Convert between the units in which a provider counts money and ISO minor units. Pure."""

import re
from decimal import Decimal
from fractions import Fraction

from approvals import hints
from approvals.connectors.definitions import Money
from effects import money
from effects.errors import InvalidInput

_DECIMAL = re.compile(r"[0-9]{1,30}(?:\.(?P<fraction>[0-9]{1,30}))?")


class Amounts:
    """Reads the amounts of one action. Nothing is rounded: a finer amount is refused."""

    def __init__(self, definition: Money, where: str) -> None:
        self.definition = definition
        self.are_iso_minor = definition.unit == "minor" and not definition.decimals
        for code in definition.decimals:
            if not money.is_currency(code):
                message = "is not an ISO 4217 code in capitals"
                raise InvalidInput(message, f"{where}.decimals.{code}")

    def iso_minor(self, value: object, currency: str, field: str) -> int:
        places = money.decimals_of(currency)
        minor = self._major(value, currency, field) * 10**places
        if minor.denominator != 1:
            step = money.format_money(1, currency)
            raise InvalidInput(f"must come to a multiple of {step}", field)
        if not 1 <= minor <= money.MAX_AMOUNT_MINOR:
            most = money.format_money(money.MAX_AMOUNT_MINOR, currency)
            raise InvalidInput(f"must be above 0, and at most {most}", field)
        return int(minor)

    def listed(self, value: object, currency: str, name: str) -> int:
        """Convert a record's `amount_minor`, or its amount in the action's unit, of any sign."""
        if (amount := hints.number(value)) is None:
            raise InvalidInput("must be a number, with no separator for thousands", name)
        if name == "amount_minor" or self.definition.unit == "minor":
            amount /= 10 ** self._places(currency)
        minor = amount * 10 ** money.decimals_of(currency)
        if minor.denominator != 1:
            step = money.format_money(1, currency)
            raise InvalidInput(f"must come to a multiple of {step}", name)
        return int(minor)

    def major_text(self, value: object, currency: str, field: str) -> str:
        """Write an amount with every decimal place that the provider counts: "10.90"."""
        places = self._places(currency)
        whole, fraction = divmod(int(self._major(value, currency, field) * 10**places), 10**places)
        return f"{whole}.{fraction:0{places}}" if places else str(whole)

    def major_number(self, value: object, currency: str, field: str) -> int | float:
        text = self.major_text(value, currency, field)
        number = float(text) if "." in text else int(text)
        if Decimal(repr(number)) != Decimal(text):
            raise InvalidInput("has too many digits to be sent exactly as a number", field)
        return number

    def _places(self, currency: str) -> int:
        return self.definition.decimals.get(currency, money.decimals_of(currency))

    def _major(self, value: object, currency: str, field: str) -> Fraction:
        places = self._places(currency)
        if self.definition.unit == "minor":
            if type(value) is not int or value < 0:
                raise InvalidInput("must be a whole number of minor units, with no sign", field)
            return Fraction(value, 10**places)
        text = f"{Decimal(repr(value)).normalize():f}" if isinstance(value, float) else str(value)
        if not (parts := _DECIMAL.fullmatch(text)):
            message = f"must be an amount such as {1250:.{places}f}, with no sign or separator"
            raise InvalidInput(message, field)
        if len(parts["fraction"] or "") > places:
            raise InvalidInput(f"has more decimal places than the {places} of {currency}", field)
        return Fraction(text)
