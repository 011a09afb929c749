"""Judges a history from the provider's side, and from what people did and were told.

Neither this module nor those that it imports use anything of the product.
"""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.simulator import (
    administration,
    authority,
    excuses,
    pacing,
    sequences,
    situations,
    timelines,
)
from tests.simulator.stories import APPLIED, FINAL, told_by

PROPERTIES = {
    0: "nothing raises an error that it should not",
    1: "at most one effect for an operation",
    2: "every effect is of bytes that had authority when the send was claimed",
    3: "a final status is true and never changes",
    4: "no cap is exceeded without a person",
    5: "once faults stop, every operation is final or in front of an operator",
    6: "no plan ends without effect while it has authority and its provider has provably done "
    "nothing",
    7: "no sender claims more than it sends at once",
    8: "no call starts inside a Retry-After that was already recorded",
    9: "no admin changes anything on the site without the quorum that was in force",
    10: "no step is sent before the one ahead of it is applied",
    11: "no step is admitted unless it, the later steps and their undos all have authority",
    12: "no undo is sent unless its step is applied and its sequence has stopped",
    13: "no undo is sent while another plan of its sequence is unsettled, or before a step",
    14: "undos are sent last first, each once the one before it is applied",
    15: "each passed value is the one that the earlier step's provider gave",
    16: "once faults stop, every sequence has truly ended or is in front of an operator",
}
ABOUT_THE_END = (5, 16)

SPENDING = {"approved", "in_progress", "unknown", "quarantined", "applied"}


class Violation(NamedTuple):
    property: int
    operation: str | None
    detail: str


@dataclass
class Judgement:
    violations: list[Violation] = field(default_factory=list)
    excused: Counter = field(default_factory=Counter)  # By property and excuse.
    reached: set[str] = field(default_factory=set)  # Of the `situations`.


def judge(history):
    judgement = _judge(timelines.as_restored(history))
    earlier = _judge(timelines.until_the_restore(history)).violations
    judgement.violations += [each for each in earlier if each.property not in ABOUT_THE_END]
    return judgement


def _judge(history):
    setting, stories = told_by(history)
    judgement = Judgement([Violation(0, None, each["error"]) for each in setting.of("raised")])
    alone = administration.changes_without_quorum(setting)
    judgement.violations += [Violation(9, None, detail) for detail in alone]
    proposed = sequences.proposed(setting, stories)
    judgement.reached = situations.reached(setting, stories, proposed)
    sequence_of = {plan: sequence for sequence in proposed for plan in sequence.plans}
    faults = {}
    for operation, story in stories.items():
        sequence = sequence_of.get(story)
        faults[operation] = {
            1: _second_effects(story, judgement.excused),
            2: _unauthorised_sends(story, setting, stories),
            3: _false_statuses(story, judgement.excused),
            4: _exceeded_caps(story, setting, stories),
            5: _loose_ends(story, sequence),
            6: pacing.early_ends(story, setting, stories, sequence),
            7: pacing.claims_ahead(story, setting, stories),
            8: pacing.early_calls(story, setting, stories),
        }
    for sequence in proposed:
        faults[sequence.name] = {
            10: sequence.steps_out_of_order(),
            11: sequence.steps_without_the_rest_approved(),
            12: sequence.needless_undos(),
            13: sequence.undos_in_doubt(),
            14: sequence.undos_out_of_order(),
            15: sequence.wrong_values(),
            16: sequence.loose_ends(),
        }
    for name, found in faults.items():
        for number, details in found.items():
            judgement.violations += [Violation(number, name, detail) for detail in details]
    return judgement


def _second_effects(story, excused):
    spent = []  # One lapse excuses one effect.
    for index, effect in enumerate(story.effects[1:], start=1):
        found = (
            (excuse, cause)
            for earlier in story.effects[:index]
            for excuse, cause in excuses.for_second_effect(story, earlier, effect)
            if cause not in spent
        )
        excuse, cause = next(found, (None, None))
        if excuse:
            spent.append(cause)
            excused[1, excuse] += 1
        else:
            yield f"It was applied again at step {effect.at.step}."


def _unauthorised_sends(story, setting, stories):
    """Every send is judged, since it is luck whether one becomes an effect."""
    for send in story.recalled_sends:
        claimed, origins = send["claimed"], story.of("proposes", "executes")
        if not origins or not _is_as_asked(send, origins[0]):
            lack = "Nobody asked for these bytes."
        elif authority.is_paused(setting, claimed):
            lack = "Sending was paused."
        else:
            lack = story.proposal and authority.lack(story, setting, stories, claimed)
        if lack:
            yield f"Request {send['request']} was claimed at step {claimed.step}. {lack}"


def _is_as_asked(send, origin):
    """A value that is passed on is a matter for the fifteenth property."""
    if not (reference := origin.details.get("earlier")):
        return send["body"] == origin["body"]
    sent = json.loads(send["body"])
    sent["arguments"]["earlier"] = reference
    return sent == json.loads(origin["body"])


def _false_statuses(story, excused):
    finals = {}
    for entry in story.of("shows"):
        if (first := finals.get(entry.actor)) and first["status"] != entry["status"]:
            yield f"It went from {first['status']} to {entry['status']} at step {entry.at.step}."
        elif entry["status"] in FINAL:
            finals[entry.actor] = entry
    told = [entry for entry in story.of("shows", "is told") if entry["status"] in FINAL]
    if not told:
        return
    final = told[0]
    if len({entry["status"] in APPLIED for entry in told}) > 1:
        yield "It was called both applied and not applied."
    if final["status"] in APPLIED:
        lapses = [] if _is_backed(story, final) else [excuses.for_false_applied(story, final)]
    else:
        lapses = [excuses.for_false_not_applied(story, final, each) for each in story.effects]
    if None in lapses:
        yield (
            f"It was called {final['status']} at step {final.at.step}, which the provider's "
            "books do not bear out."
        )
    elif lapses:
        excused[3, lapses[0]] += 1


def _is_backed(story, final):
    """Only a person may accept a wrong result. Otherwise the result shown is the provider's."""
    effects = [effect for effect in story.effects if effect.at.step <= final.at.step]
    if any(statement.at == final.at for statement in story.of("states")):
        return bool(effects)
    results = [{"request": each["request"], "sound": True} for each in effects if each["sound"]]
    return final.details.get("result") in results


def _exceeded_caps(story, setting, stories):
    if not (story.proposal and story.admitted and story.effects):
        return
    cap = authority.activation(setting, story.admitted)["policy"].cap
    if cap is None:
        return
    own, total_minor = _reserved(story), 0
    for other in stories.values():
        # A plan that was wrongly called not applied is a matter for the third property.
        if other.proposal and other.effects and other.plan[-1]["status"] in SPENDING:
            at = _reserved(other)
            recent = at.step <= own.step and at.clock > own.clock - cap.window_seconds
            if recent and _scope(cap, other, setting) == _scope(cap, story, setting):
                total_minor += json.loads(other.proposal["body"])["arguments"]["amount_minor"]
    if total_minor > cap.total_minor and (
        cap.then == "deny"
        or authority.unmet_stage(story, setting, stories, story.admitted, escalated=True)
    ):
        yield f"It took the total to {total_minor}, over {cap}."


def _reserved(story):
    """When the plan last became approved, which is its place in the queue for a cap."""
    # An approval is taken only while a plan waits, even if it waited for less than one commit.
    waits = [entry.at.step + 1 for entry in story.plan if entry["status"] == "awaiting_approval"]
    approved = [entry.at for entry in story.of("approves")]
    moments = sorted([entry.at for entry in story.plan] + approved)
    since = max([0, *waits, *(at.step for at in approved)])
    return next(at for at in moments if at.step >= since)


def _scope(cap, story, setting):
    proposal = story.proposal
    subject = authority.delegation(setting, proposal["agent"], proposal.at).details.get("subject")
    scopes = {"agent": proposal["agent"], "subject": subject, "payee": proposal["supplier"]}
    return scopes.get(cap.per)


def _loose_ends(story, sequence):
    if sequence and not story.admitted and sequence.waits_for_an_operator():
        return
    last = {entry.actor: entry["status"] for entry in story.of("shows")}
    if (story.proposal or story.sends) and not last:
        yield "It was accepted, and the ledger has no trace of it."
    on_desk = story.of("is on the desk")
    for table, status in last.items():
        # The desk also lists doubts that recovery is still working on. Those are not handed over.
        handed_over = on_desk and (
            status == "quarantined"
            or (
                on_desk[0]["may_stay_unknown"]
                and status in ("unknown", "outcome_unknown", "reconciling")
            )
        )
        if status not in FINAL and not handed_over:
            yield f"The {table} is still {status}."
