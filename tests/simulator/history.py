"""What happened, in words that owe nothing to the product."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple


class Moment(NamedTuple):
    step: int  # One actor's turn. It holds at most one commit.
    time: float  # True seconds since the history began.
    clock: float  # What the gateway's clock showed.


@dataclass(frozen=True)
class Entry:
    at: Moment
    actor: str
    kind: str
    operation: str | None = None
    details: dict = field(default_factory=dict)

    def __getitem__(self, name):
        return self.details[name]

    def __str__(self):
        details = (f"{name}={_short(value)}" for name, value in self.details.items())
        words = " ".join(filter(None, [self.operation, self.kind, *details]))
        return f"{self.at.step:5} {self.at.time:7.2f}s  {self.actor:<12} {words}"


def _short(value):
    """Bytes show as the start of their digest, which is enough to see where they differ."""
    if isinstance(value, Moment):
        return f"step:{value.step}"
    if isinstance(value, str) and value.startswith("{"):
        return f"sha256:{digest(value)[:8]}"
    return value


def digest(body):
    return hashlib.sha256(body.encode()).hexdigest()


@dataclass(frozen=True)
class Cap:
    per: str
    total_minor: int
    window_seconds: int
    then: str


@dataclass(frozen=True)
class Stage:
    name: str
    groups: tuple[str, ...] = ()  # "{supplier}" in a name stands for the plan's supplier.
    quorum: int = 1
    above_minor: int = 0
    fallback_group: str | None = None
    fallback_seconds: int | None = None


@dataclass(frozen=True)
class Policy:
    """Small amounts pass, larger ones need the subject or approvers, and the rest are denied."""

    allow_up_to_minor: int
    ask_up_to_minor: int
    group: str | None = None
    quorum: int = 1
    hold_seconds: int = 0
    expires_seconds: int = 300
    cap: Cap | None = None
    confirm_up_to_minor: int = 0
    stages: tuple[Stage, ...] = ()  # In place of `group` and `quorum`.
    admin_quorum: int | None = None
