"""Writes a history's policy as the product reads it."""

import json
from dataclasses import asdict
from functools import partial


def text(policy):
    rule = partial(_table, "rule", currency="EUR", expires_seconds=policy.expires_seconds)
    tables = [rule(name="Small", then="allow", up_to_minor=policy.allow_up_to_minor)]
    if policy.confirm_up_to_minor:
        tables.append(rule(name="Own", then="confirm", up_to_minor=policy.confirm_up_to_minor))
    terms = {"up_to_minor": policy.ask_up_to_minor, "hold_seconds": policy.hold_seconds}
    if not policy.stages:
        terms |= {"group": policy.group, "quorum": policy.quorum}
    tables += [rule(name="Middling", then="ask", **terms), *map(_stage, policy.stages)]
    if policy.cap:
        tables.append(_table("cap", name="Total", currency="EUR", **asdict(policy.cap)))
    if policy.admin_quorum:
        tables.append(f"[administration]\nquorum = {policy.admin_quorum}\n")
    return "".join(tables)


def _stage(stage):
    return _table(
        "rule.stage",
        name=stage.name,
        groups=json.dumps(stage.groups).replace('{supplier}"', '" + payee'),
        quorum=stage.quorum,
        when=f"amount_minor > {stage.above_minor}" if stage.above_minor else None,
        fallback_group=stage.fallback_group,
        fallback_seconds=stage.fallback_seconds,
    )


def _table(kind, **values):
    lines = (f"{key} = {value!r}\n" for key, value in values.items() if value is not None)
    return f"[[{kind}]]\n{''.join(lines)}"
