"""The values that a plan of a sequence takes from an earlier step's result. Pure.

A reference stands in the plan's bytes as `{"$from": STEP, "pointer": POINTER}`. The argument that
holds it, at any depth, is pending: it has no value until the plan is admitted.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

from approvals import pointers
from effects.errors import InvalidInput
from effects.text import visible

FROM = "$from"


class Reference(NamedTuple):
    at: str  # Its place in the arguments, as a JSON pointer.
    step: str
    pointer: str  # Into that step's result.

    @property
    def argument(self) -> str:
        return pointers.steps(self.at)[0]

    @property
    def field(self) -> str:
        return _field(self.at)

    @property
    def words(self) -> str:
        """What stands for the value in a line of text. The pointer is untrusted."""
        return f'[{self.pointer.removeprefix("/") or "the result"} from step "{self.step}"]'


class Pending(InvalidInput):
    """Something has looked at an argument that has no value yet."""


class Known(dict[str, Any]):
    """A plan's arguments without the pending ones. To ask for one of those raises `Pending`."""

    def __init__(self, arguments: Mapping[str, Any], pending: frozenset[str]) -> None:
        super().__init__((k, v) for k, v in arguments.items() if k not in pending)
        self.pending = pending

    def __missing__(self, name: str) -> NoReturn:
        if name in self.pending:
            raise Pending("is not known until an earlier step is applied", f"arguments.{name}")
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self or name in self.pending else default


class Guarded(Known):
    """As `Known`, for an action's `read`. To go through all the arguments raises `Pending` too."""

    def __init__(self, arguments: Mapping[str, Any], pending: frozenset[str]) -> None:
        super().__init__(arguments, pending)
        self.known = Known(arguments, pending)

    def __contains__(self, name: object) -> bool:
        return name in self.pending or name in self.known

    def _refuse(self) -> NoReturn:
        self.__missing__(min(self.pending))

    __iter__ = keys = values = items = copy = _refuse


def find(arguments: Mapping[str, Any]) -> list[Reference]:
    """List the references in a step's arguments. A malformed one raises `InvalidInput`."""
    if FROM in arguments:
        raise InvalidInput("cannot be taken from a result as a whole", "arguments")
    return list(_find(arguments, ""))


def known(arguments: Mapping[str, Any], references: list[Reference]) -> Mapping[str, Any]:
    pending = frozenset(each.argument for each in references)
    return Known(arguments, pending) if pending else arguments


def guarded(arguments: Mapping[str, Any], references: list[Reference]) -> Mapping[str, Any]:
    pending = frozenset(each.argument for each in references)
    return Guarded(arguments, pending) if pending else arguments


def filled(value: Any, passed: Mapping[str, Any], at: str = "") -> Any:
    """Copy a JSON value, putting each passed value at the pointer that is its key."""
    if at in passed:
        return passed[at]
    if isinstance(value, list):
        return [filled(item, passed, f"{at}/{index}") for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        return {key: filled(item, passed, at + pointers.to(key)) for key, item in value.items()}
    return value


def _find(value: Any, at: str) -> Iterator[Reference]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _find(item, f"{at}/{index}")
    elif isinstance(value, Mapping) and FROM in value:
        yield _read(value, at)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _find(item, at + pointers.to(key))


def _read(value: Mapping[str, Any], at: str) -> Reference:
    match dict(value):
        case {"$from": str(step), "pointer": str(pointer), **rest} if not rest:
            if pointers.is_pointer(pointer):
                return Reference(at, step, pointer)
            raise InvalidInput('must be a JSON pointer, such as "/number"', f"{_field(at)}.pointer")
    raise InvalidInput('must be written as {"$from": "STEP", "pointer": "/FIELD"}', _field(at))


def _field(at: str) -> str:
    return visible(".".join(["arguments", *pointers.steps(at)]))
