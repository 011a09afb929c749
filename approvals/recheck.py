"""Compare a plan's facts with those that its destination gives now. Pure."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from effects import canonical
from effects.errors import EffectRejected, UsageError

STALE = "stale"


def same(first: object, second: object) -> bool:
    """Compare JSON values by what they mean: `5` is `5.0`, but neither is `"5"`, nor `1` `true`."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same(first[k], second[k]) for k in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    return isinstance(first, bool) == isinstance(second, bool) and first == second


def require_known(names: Sequence[str], *readings: Mapping[str, Any]) -> None:
    """Refuse a name that is in no reading, because to check it would protect nothing."""
    known = sorted({name for facts in readings for name in facts})
    if unknown := [name for name in names if name not in known]:
        raise UsageError(
            f"The action's recheck names {', '.join(unknown)}, which is not among its facts. "
            f"They are: {', '.join(known) or 'none'}."
        )


def refuse_changes(
    names: Sequence[str], signed: Mapping[str, Any], read: Mapping[str, Any]
) -> None:
    """Raise `EffectRejected` if a named fact has changed, appeared or gone."""
    now = json.loads(canonical.encode(dict(read)))  # As a plan would hold them.
    require_known(names, signed, now)
    changed = [
        name
        for name in names
        if name not in signed or name not in now or not same(signed[name], now[name])
    ]
    if changed:
        raise EffectRejected(
            f"The destination no longer has the {', '.join(changed)} that the plan was made with.",
            reason=STALE,
            evidence={
                moment: {name: facts[name] for name in changed if name in facts}
                for moment, facts in (("in_the_plan", signed), ("before_sending", now))
            },
        )
