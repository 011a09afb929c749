"""Add up the like plans of a sequence, and join the demands of two rules. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import MAX_PREC, Context, Decimal
from functools import reduce

from approvals.policy.stages import Stage

_EXACT = Context(prec=MAX_PREC)


def of_arguments(own: object, amounts: Iterable[object]) -> object:
    """Add up amounts as their agent gave them: `1250`, `12.5` or `"12.50"`. The kind is `own`'s."""
    total = reduce(_EXACT.add, (Decimal(str(each)) for each in amounts))
    if isinstance(own, str):
        return str(total)
    return int(total) if isinstance(own, int) and total == int(total) else float(total)


def both(own: Sequence[Stage], of_sum: Sequence[Stage], own_name: str) -> tuple[Stage, ...]:
    """List stages that meet both lists, each in its order, without asking twice for one thing."""
    if not of_sum:
        return tuple(own)
    stages, place = list(of_sum), 0
    for stage in own:
        for index in range(place, len(stages)):
            if stricter := _stricter(stages[index], stage):
                stages[index], place = replace(stricter, name=stages[index].name), index + 1
                break
        else:
            name = stage.name or own_name
            while any(name == each.name for each in stages):  # An approval names its stage.
                name += " (step)"
            stages.insert(place, replace(stage, name=name))
            place += 1
            # Its approvers also count where the sum's rule takes anyone.
            for index, other in enumerate(stages[place:], place):
                if not other.groups and other.role is stage.role and other.quorum > stage.quorum:
                    stages[index], place = (
                        replace(other, quorum=other.quorum - stage.quorum),
                        index + 1,
                    )
                    break
    return tuple(stages)


def _stricter(first: Stage, second: Stage) -> Stage | None:
    """Return the stage whose approvals would also meet the other one, if either does."""
    return next((a for a, b in ((first, second), (second, first)) if _meets(a, b)), None)


def _meets(stage: Stage, other: Stage) -> bool:
    fallback = (stage.fallback_group, stage.fallback_seconds)
    return (
        stage.role is other.role
        and stage.quorum >= other.quorum
        and {*stage.groups} >= {*other.groups}
        and (
            not other.groups
            or fallback in ((None, None), (other.fallback_group, other.fallback_seconds))
        )
    )
