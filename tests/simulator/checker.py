"""Judges a history from the provider's side, and from what people did and were told.

Neither this module nor those that it imports use anything of the product.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.simulator import administration, authority, excuses, pacing, situations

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
}

APPLIED = {"applied", "confirmed"}
NOT_APPLIED = {
    "not_applied",
    "rejected",
    "denied",
    "declined",
    "expired",
    "withdrawn",
    "superseded",
}
FINAL = APPLIED | NOT_APPLIED
ADMITTED = {"in_progress", "unknown", "quarantined", "applied", "not_applied"}
SPENDING = {"approved", "in_progress", "unknown", "quarantined", "applied"}


class Violation(NamedTuple):
    property: int
    operation: str | None
    detail: str


@dataclass
class Judgement:
    violations: list[Violation] = field(default_factory=list)
    excused: Counter = field(default_factory=Counter)  # By property and excuse.
    reached: set[str] = field(default_factory=set)  # Of `situations.ALL`.


class Story:
    """The entries about one operation. Those about none make a story too."""

    def __init__(self, entries):
        self.entries = entries
        self.effects = self.of("applies")
        self.sends = {entry["request"]: entry for entry in self.of("sends")}
        self.proposal = next(iter(self.of("proposes")), None)
        self.plan = [entry for entry in self.of("shows") if entry.actor == "plan"]
        self.admitted = next((each.at for each in self.plan if each["status"] in ADMITTED), None)

    def of(self, *kinds):
        return [entry for entry in self.entries if entry.kind in kinds]

    def send_of(self, effect):
        return self.sends[effect["request"]]


def judge(history):
    entries = defaultdict(list)
    for entry in history:
        entries[entry.operation].append(entry)
    setting = Story(entries.pop(None, []))
    stories = {operation: Story(found) for operation, found in entries.items()}
    judgement = Judgement([Violation(0, None, each["error"]) for each in setting.of("raised")])
    alone = administration.changes_without_quorum(setting)
    judgement.violations += [Violation(9, None, detail) for detail in alone]
    judgement.reached = situations.reached(setting, stories)
    for operation, story in stories.items():
        faults = {
            1: _second_effects(story, judgement.excused),
            2: _unauthorised_sends(story, setting, stories),
            3: _false_statuses(story, judgement.excused),
            4: _exceeded_caps(story, setting, stories),
            5: _loose_ends(story),
            6: pacing.early_ends(story, setting, stories),
            7: pacing.claims_ahead(story, setting, stories),
            8: pacing.early_calls(story, setting, stories),
        }
        for number, details in faults.items():
            judgement.violations += [Violation(number, operation, detail) for detail in details]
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
    for send in story.sends.values():
        claimed, origins = send["claimed"], story.of("proposes", "executes")
        if not origins or send["body"] != origins[0]["body"]:
            lack = "Nobody asked for these bytes."
        elif authority.is_paused(setting, claimed):
            lack = "Sending was paused."
        else:
            lack = story.proposal and authority.lack(story, setting, stories, claimed)
        if lack:
            yield f"Request {send['request']} was claimed at step {claimed.step}. {lack}"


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


def _loose_ends(story):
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
