"""The checker's own count of a plan's approvals, stage by stage.

It is not told for which stage the product took an approval. It puts each in the earliest that it
can serve, which finds a way through the stages whenever there is one.
"""

from collections import Counter
from typing import NamedTuple

from tests.simulator import standing
from tests.simulator.history import Stage

CONFIRMATION = Stage("the subject's confirmation")


class Passage(NamedTuple):
    stage: Stage
    groups: list
    approvals: list
    by_fallback: bool


def judged_minor(proposal):
    """Like plans of a sequence are added up. Here a larger amount never has a milder rule."""
    return proposal.details.get("sum_minor", proposal["amount_minor"])


def required(policy, proposal, *, escalated):
    amount = judged_minor(proposal)
    asking = policy.stages or [Stage("", (policy.group,) if policy.group else (), policy.quorum)]
    asking = [stage for stage in asking if amount > stage.above_minor]
    if amount <= policy.allow_up_to_minor:
        return asking if escalated else []
    if amount <= policy.confirm_up_to_minor:
        return [CONFIRMATION, *asking] if escalated else [CONFIRMATION]
    return asking


def last_words(story, moment):
    """The approvals not taken back or replaced by then. So no two share a person or a seat."""
    given = []
    for deed in story.of("approves", "revokes"):
        if deed.at.step > moment.step:
            break
        if deed.kind == "revokes":
            given = [each for each in given if deed["person"] not in (each["person"], each["seat"])]
        else:
            given = [
                e for e in given if e["person"] != deed["person"] and e["seat"] != deed["seat"]
            ]
            given.append(deed)
    return given


def passed(stages, approvals, story, setting, *, subject, amenders):
    """How each stage was met, up to the first that was not."""
    passages, opened, left = [], story.proposal.at, iter(approvals)
    for stage in stages:
        groups = [name.format(**story.proposal.details) for name in stage.groups] or [None]
        tally, counted, by_fallback = Counter(), [], False
        for deed in left:
            if stage is CONFIRMATION:
                served = groups if deed["person"] == deed["seat"] == subject else []
            elif {deed["person"], deed["seat"]} & {subject, *amenders}:
                served = []
            else:
                served = [each for each in groups if _speaks_for(deed, each, story, setting)]
                due = (
                    stage.fallback_group and deed.at.clock >= opened.clock + stage.fallback_seconds
                )
                if due and _speaks_for(deed, stage.fallback_group, story, setting):
                    served, by_fallback = groups, True
            tally.update(served)
            counted += [deed] * bool(served)
            if all(tally[each] >= stage.quorum for each in groups):
                opened = deed.at
                passages.append(Passage(stage, groups, counted, by_fallback))
                break
        else:
            break
    return passages


def _speaks_for(deed, group, story, setting):
    """Standing must be unbroken from the approval until the plan's admission."""
    person, seat, period = deed["person"], deed["seat"], (deed.at, story.admitted)
    return standing.held(setting, seat, *period, role="approver", group=group) and (
        person == seat or standing.stood_in(setting, person, seat, *period)
    )
