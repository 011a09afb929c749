"""Warnings for a policy that needs more people than there are, or names a missing agent."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from approvals.administration import people
from approvals.authority import admins, approvers, chain, shortfall
from approvals.authority.chain import Seat
from approvals.expressions import EvaluationError
from approvals.models import Agent, Delegation, Plan
from approvals.policy import patterns
from approvals.policy.lint import title
from approvals.policy.rules import Policy, Route, Rule, Then
from approvals.policy.stages import MAX_GROUPS, Stage, StageRule
from approvals.policy.wording import count
from effects import seam


def warnings(policy: Policy) -> list[str]:
    return [*of_approvers(policy), *_of_admins(policy), *_of_agents(policy)]


def of_approvers(policy: Policy) -> list[str]:
    seats, existing = _own_seats(), people.groups_in_use()
    live = list(Delegation.objects.filter(revoked_at=None).select_related("subject").order_by("id"))
    return [
        f"{title(number, rule)} {problem}"
        for number, rule in enumerate(policy.rules, 1)
        if rule.then is Then.ASK
        for problem in (*_misspelt(rule, existing), *_unfilled(rule, seats, existing, live))
    ]


def _of_admins(policy: Policy) -> Iterator[str]:
    if policy.admin_quorum and policy.admin_quorum > (present := admins.active().count()):
        yield (
            f"[administration] needs {count(policy.admin_quorum, 'admin')} to agree to a change, "
            f"but this installation has {count(present, 'active admin')}."
        )


def _of_agents(policy: Policy) -> Iterator[str]:
    agents = {agent.name.lower(): agent for agent in Agent.objects.all()}
    for number, rule in enumerate(policy.rules, 1):
        for name in rule.agents:
            if (agent := agents.get(name.lower())) is None:
                yield f'{title(number, rule)} names the agent "{name}", which does not exist.'
            elif agent.revoked_at:
                yield f'{title(number, rule)} names the agent "{name}", which is revoked.'


def _own_seats() -> list[Seat]:
    """Leave stand-ins out: they come and go, and add no seat."""
    seats = approvers.roster([Stage()], None, seam.now())
    return [seat for seat in seats if seat.holder == seat.owner]


def _misspelt(rule: Rule, existing: Sequence[str]) -> Iterator[str]:
    spellings = {name.casefold(): name for name in existing}
    for name in sorted(Policy((rule,)).groups - {*existing}):
        if other := spellings.get(name.casefold()):
            yield f'names the group "{name}", but people are in "{other}". Capitals matter.'


def _unfilled(
    rule: Rule, seats: Sequence[Seat], existing: Sequence[str], live: Sequence[Delegation]
) -> list[str]:
    stated = rule.stages or (StageRule("", rule.group, quorum=rule.quorum),)
    possible = {each: _possible_stages(each, existing) for each in stated}
    found: list[str] = []
    for each, stages in possible.items():
        for stage in stages:
            found += _too_few(rule, stage, seats, live)
        if each.groups and not stages and (per := patterns.GroupPerValue.read(each.groups.source)):
            found.append(
                f'needs groups that start with "{per.prefix}" in the stage "{each.name}", '
                "but nobody is in one."
            )
        if each.fallback_group and not _members(each.fallback_group, seats):
            found.append(
                f'falls back to the group "{each.fallback_group}" in the stage "{each.name}", '
                "but it has no active approvers."
            )
    return found or list(dict.fromkeys(_shared_people(rule, possible, seats)))


def _possible_stages(stated: StageRule, existing: Sequence[str]) -> list[Stage]:
    """List what a stage can become for some plan, as far as that is known without one."""
    always = replace(stated, when=None)
    if stated.groups and (per := patterns.GroupPerValue.read(stated.groups.source)):
        names = [name for name in existing if per.prefix and name.startswith(per.prefix)]
        each = [replace(always, groups=None, group=name) for name in names[:MAX_GROUPS]]
        choices = each if per.prefix else [replace(always, groups=None)]
    else:
        choices = [always]
    with suppress(EvaluationError):  # Its groups depend on the plan.
        return [stage for choice in choices if (stage := choice.stage_for({}))]
    return []


def _members(group: str | None, seats: Sequence[Seat]) -> set[object]:
    return {seat.owner for seat in seats if group is None or group in seat.groups}


def _too_few(
    rule: Rule, stage: Stage, seats: Sequence[Seat], live: Sequence[Delegation]
) -> Iterator[str]:
    within = f' in the stage "{stage.name}"' if stage.name else ""
    for group in stage.groups or [None]:
        members = _members(group, seats)
        has = f'the group "{group}" has' if group else "this installation has"
        staff = (
            f"needs {count(stage.quorum, 'approval')}{within}, "
            f"but {has} {count(len(members), 'active approver')}"
        )
        if len(members) < stage.quorum:
            yield f"{staff}."
        elif len(members) == stage.quorum and not stage.fallback_group:
            for each in live:
                delegated = not rule.actions or any(map(each.covers, rule.actions))
                if each.subject_id in members and delegated and rule.covers_agent(each.agent_id):
                    yield (
                        f"{staff}, and {each.subject.get_username()} may not approve "
                        f"what their own agent {each.agent_id} proposes."
                    )


def _shared_people(
    rule: Rule, possible: dict[StageRule, list[Stage]], seats: Sequence[Seat]
) -> Iterator[str]:
    """Find stages that have enough people each, but not when a person counts only once.

    Each possible stage is tried beside the stages that every large plan has. Stages with other
    conditions may exclude one another, so they are not tried together.
    """
    now = seam.now()
    plan, expires_at = Plan(created_at=now), now + timedelta(seconds=rule.expires_seconds)
    certain = {
        stated: stages[0]
        for stated, stages in possible.items()
        if len(stages) == 1 and _applies_to_large_plans(stated)
    }
    for tried, stages in possible.items() if len(possible) > 1 else ():
        for stage in stages:
            chosen = certain | {tried: stage}
            route = [chosen[stated] for stated in possible if stated in chosen]
            followed = chain.follow(plan, Route(rule, tuple(route)), [], seats, (), {}, now)
            if short := shortfall.find(followed, expires_at):
                plans = f' for a plan that needs "{stage.groups[0]}"' if len(stages) > 1 else ""
                yield (
                    f'has too few people for the stage "{short[0].stage.name}"{plans}, '
                    "because a person counts in one stage only."
                )
                if len(stages) == 1:
                    return


def _applies_to_large_plans(stage: StageRule) -> bool:
    above, rest = patterns.split_condition(stage.when.source) if stage.when else (None, "")
    return not rest and (above is None or above.or_other_currency)
