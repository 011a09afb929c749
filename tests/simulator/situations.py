"""What a history reached. A property says little unless some histories put it to the test."""

import math
from itertools import pairwise

from tests.simulator import administration, authority, stages, standing
from tests.simulator.stories import NOT_APPLIED, UNSETTLED

OF_PLANS = (
    IN_STAGES := "An effect after several stages",
    GROUPS := "An effect after several groups in one stage",
    FALLBACK := "An effect on a fallback group's approval",
    CONFIRMED := "An effect on the subject's confirmation",
    ESCALATED := "An effect on a confirmation, then an approval",
    STAND_IN := "An effect on a stand-in's approval",
    TAKEN_BACK := "An approval taken back after a later one was given",
    REACTIVATED := "A giver deactivated and reactivated meanwhile",
    REJOINED := "A giver out of a group or role and back meanwhile",
    STAND_IN_ENDED := "A giver's stand-in ended meanwhile",
    AGREED := "A change that several admins agreed to",
    NOT_MADE := "A change that was proposed and not made",
    ADMIN_LEFT := "An admin out of office after agreeing to a change not made",
)
OF_SEQUENCES = (
    COMPLETE := "A sequence applied",
    UNDONE := "A sequence undone",
    PARTLY := "A sequence partly applied",
    UNSTARTED := "A sequence that ended with no step applied",
    STUCK := "A sequence that waits for an operator",
    PASSED := "An effect with a passed value",
    AFTER_DOUBT := "A step sent after the one ahead was in doubt",
    AFTER_OPERATOR := "A step sent after an operator confirmed the one ahead",
    APPROVED_MIDWAY := "A step sent on an approval given after the start",
    DECLINED_MIDWAY := "A sequence declined after the start",
    STOPPED_IN_DOUBT := "A later step ended while an earlier was unsettled",
    SEVERAL_UNDOS := "Two undos sent in one sequence",
    UNDO_FAILED := "An undo sent and not applied",
    AFTER_RESTORE := "A step applied whose send a restore had lost",
)


def reached(setting, stories, sequences):
    found = set(_among_admins(setting))
    for sequence in sequences:
        found.update(_in_a_sequence(sequence))
    for story in stories.values():
        if story.proposal and story.of("approves"):
            found.update(_while_it_waited(story, setting))
            if story.effects and story.admitted:
                found.update(_on_its_way(story, setting, stories))
    return found


def _in_a_sequence(sequence):
    steps, end = sequence.steps, sequence.shown[-1]
    undos = [undo for undo in sequence.undos.values() if undo.recalled_sends]
    followed = [ahead for ahead, step in pairwise(steps) if step.recalled_sends]
    start = steps[0].admitted.step if steps[0].admitted else math.inf
    later = [(step, deed) for step in steps for deed in step.entries if deed.at.step > start]
    facts = {
        COMPLETE: end == "applied",
        UNDONE: end == "undone",
        PARTLY: end == "partly_applied",
        UNSTARTED: end in NOT_APPLIED,
        STUCK: end in UNSETTLED,
        PASSED: any(plan.effects and plan.proposal["earlier"] for plan in sequence.plans),
        AFTER_DOUBT: any(each["status"] == "unknown" for step in followed for each in step.plan),
        AFTER_OPERATOR: any(e["verdict"] == "confirm" for s in followed for e in s.of("states")),
        APPROVED_MIDWAY: any(deed.kind == "approves" and step.sends for step, deed in later),
        DECLINED_MIDWAY: any(deed.kind == "declines" for _, deed in later),
        STOPPED_IN_DOUBT: any(
            step.plan[-1]["status"] in NOT_APPLIED
            and ahead.status(step.plan[-1].at.step) in UNSETTLED
            for ahead, step in pairwise(steps)
        ),
        SEVERAL_UNDOS: len(undos) > 1,
        UNDO_FAILED: any(undo.plan[-1]["status"] == "not_applied" for undo in undos),
        AFTER_RESTORE: any(
            step.plan[-1]["status"] == "applied" and "lost" in step.send_of(effect).details
            for step in steps
            for effect in step.effects
        ),
    }
    return [name for name, holds in facts.items() if holds]


def _among_admins(setting):
    changes = setting.of("changes")
    if any(len(administration.in_agreement(each, setting)) > 1 for each in changes):
        yield AGREED
    for deed in setting.of("agrees"):
        if deed["plan"] not in [each["plan"] for each in changes]:
            yield NOT_MADE
            if not standing.held(
                setting, deed["person"], deed.at, setting.entries[-1].at, role="admin"
            ):
                yield ADMIN_LEFT


def _on_its_way(story, setting, stories):
    passages = authority.passages(story, setting, stories, story.admitted, escalated=True)
    confirmed = any(each.stage is stages.CONFIRMATION for each in passages)
    approvals = [deed for each in passages for deed in each.approvals]
    facts = {
        IN_STAGES: len(passages) - confirmed > 1,
        GROUPS: any(len(each.groups) > 1 and len(each.approvals) > 1 for each in passages),
        FALLBACK: any(each.by_fallback for each in passages),
        CONFIRMED: confirmed,
        ESCALATED: confirmed and len(passages) > 1,
        STAND_IN: any(each["person"] != each["seat"] for each in approvals),
    }
    return [name for name, holds in facts.items() if holds]


def _while_it_waited(story, setting):
    still_open = ("awaiting_approval", "approved")
    end = next((e.at for e in story.plan if e["status"] not in still_open), story.plan[-1].at)
    for deed in story.of("approves"):
        meanwhile = [each for each in setting.entries if deed.at.step < each.at.step < end.step]
        own = [each for each in meanwhile if each.details.get("person") == deed["seat"]]
        if {"deactivates", "reactivates"} <= {each.kind for each in own}:
            yield REACTIVATED
        if sum(each.kind == "seats" for each in own) > 1:
            yield REJOINED
        if deed["person"] != deed["seat"] and any(
            e.kind == "cancels a stand-in" for e in meanwhile
        ):
            yield STAND_IN_ENDED
    for deed in story.of("revokes"):
        before = deed.at._replace(step=deed.at.step - 1)
        *earlier, _ = [*stages.last_words(story, before)] or [None]
        in_stages = len(authority.activation(setting, before)["policy"].stages) > 1
        if (
            in_stages
            and deed.at.step < end.step
            and deed["person"] in [e["person"] for e in earlier]
        ):
            yield TAKEN_BACK
