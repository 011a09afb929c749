"""Every scenario, and how a typed name finds one."""

from collections.abc import Iterable
from difflib import get_close_matches

from effects.errors import InvalidInput, NotFound
from erp_mock.demo.scenarios import counterexamples, orders, payments, quotas, sequences
from erp_mock.demo.scenarios.stage import Scenario

SCENARIOS = sorted(
    (
        each
        for module in (orders, payments, quotas, sequences, counterexamples)
        for each in vars(module).values()
        if isinstance(each, Scenario)
    ),
    key=lambda each: each.family,
)


def select(names: Iterable[str]) -> list[Scenario]:
    return list(dict.fromkeys(map(_find, names)))


def _find(name: str) -> Scenario:
    found = [each for each in SCENARIOS if name in (each.name, each.name.partition(":")[2])]
    if len(found) > 1:
        raise InvalidInput(f"{name} could be {' or '.join(each.name for each in found)}.")
    if not found:
        close = get_close_matches(name, [each.name for each in SCENARIOS], n=1)
        hint = f"Did you mean {close[0]}?" if close else "`demo --list` names them all."
        raise NotFound(f"There is no scenario {name!r}. {hint}")
    return found[0]
