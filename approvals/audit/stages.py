"""The check that a permit's approvals met every stage, in order, by different people. Pure.

It shares no code with `authority.chain`, which counted them for admission.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from approvals.audit.report import Discrepancy
from approvals.audit.tables import Record
from approvals.policy.rules import Route
from approvals.policy.stages import Stage
from effects.events import timestamp


def of_approval(name: str, approval: Record, route: Route, policy_since: str) -> Stage:
    """Find the stage in which an approval was used.

    If a later policy has no stage of its name, an unsigned approval is for the first stage.
    """
    if stage := {each.name: each for each in route.stages}.get(approval["stage"]):
        return stage
    if approval["signature"] or policy_since < approval["created_at"] or not route.stages:
        raise Discrepancy(name, f'The rule "{route.rule.name}" does not have its stage.')
    return route.stages[0]


def count(
    stream: str,
    route: Route,
    approvals: Sequence[tuple[str, Record, Stage]],
    proposed_at: str,
) -> Mapping[str, Sequence[str]]:
    """Check the approvals, which come in the order given, each with its name and its stage.

    Return, by name, the groups on which each one's place in its stage rests.
    """
    _require_different_people(approvals)
    relied_on: dict[str, Sequence[str]] = {}
    opened_at, opened_by = proposed_at, -1
    for stage in route.stages:
        tally: Counter[str | None] = Counter()
        met_by = None
        for place, (name, approval, own_stage) in enumerate(approvals):
            if own_stage is not stage:
                continue
            if place < opened_by:
                raise Discrepancy(name, "It was given before the stage before its own was met.")
            counts_for, relied_on[name] = _groups_of(name, approval, stage, opened_at)
            tally.update(counts_for)
            if met_by is None and not _shortfall(route, stage, tally):
                met_by = place
        if met_by is None:
            raise Discrepancy(f"{stream}, permit", _shortfall(route, stage, tally))
        opened_at, opened_by = approvals[met_by][1]["created_at"], met_by
    return relied_on


def _require_different_people(approvals: Sequence[tuple[str, Record, Stage]]) -> None:
    for column in ("person", "seat"):
        seen = set()
        for name, approval, _ in approvals:
            if approval[column] in seen:
                raise Discrepancy(name, f"The permit counts {approval[column]} twice.")
            seen.add(approval[column])


def _groups_of(
    name: str, approval: Record, stage: Stage, opened_at: str
) -> tuple[Sequence[str | None], Sequence[str]]:
    """List the groups that an approval counts for, and those of its giver that make it count."""
    if not stage.groups:
        return [None], []
    if (groups := approval["groups"]) is None:  # An older approval. The report says so.
        return stage.groups, []
    own = [group for group in stage.groups if group in groups]
    if stage.fallback_group and stage.fallback_group in groups:
        wait = timedelta(seconds=stage.fallback_seconds or 0)
        if timestamp(datetime.fromisoformat(opened_at) + wait) <= approval["created_at"]:
            return stage.groups, [*own, stage.fallback_group]
        if not own:
            raise Discrepancy(name, f"It was given before {stage.fallback_group} could decide.")
    if not own:
        raise Discrepancy(name, "Its giver was in none of the groups of its stage.")
    return own, own


def _shortfall(route: Route, stage: Stage, tally: Counter[str | None]) -> str:
    """Say what the stage still lacks, if anything."""
    asker = f'stage "{stage.name}"' if stage.name else f'rule "{route.rule.name}"'
    for group in stage.groups or [None]:
        if tally[group] < stage.quorum:
            who = f"the {stage.role}s" + (f" in {group}" if group else "")
            return f"The {asker} needs {stage.quorum} of {who}, and it had {tally[group]}."
    return ""
