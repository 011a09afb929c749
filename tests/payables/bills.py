"""What a generator makes: payments in order of time, each good or with one planted error."""

from dataclasses import dataclass

THRESHOLD = 500_000  # Policy allows up to EUR 5,000.00, and asks a person above it.


@dataclass(frozen=True)
class Supplier:
    id: str
    name: str
    account: str


@dataclass(frozen=True)
class Bill:
    day: float  # From the start of the year. Earlier bills are history, and are not scored.
    supplier: Supplier
    amount: int
    number: str
    note: str = ""
    lines: tuple[tuple[int, int], ...] = ()  # Quantity and price.
    error: str = ""
    # A part of a planted error that cannot be told from a good bill when it comes.
    prelude: bool = False
    # A supplier's first bill goes to a person, whatever its amount.
    vetted: bool = False


def iban(random):
    return f"DE{random.randrange(10**19, 10**20)}"


def spaced(account):
    return " ".join(account[place : place + 4] for place in range(0, len(account), 4))
