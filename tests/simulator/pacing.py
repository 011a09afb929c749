"""The checker's rules for when to send: never give up early, claim ahead or call too soon."""

import json
import math

from tests.simulator import authority
from tests.simulator.mix import LEASE_SECONDS

# Once faults stop, time for the last stall and Retry-After to end, and for a call to try the
# provider again. That call may come five minutes later if an earlier one was left in doubt.
PATIENCE_SECONDS = 200
PATIENCE_AFTER_DOUBT_SECONDS = 500
# A plan in quarantine has not ended, but it is tried no more.
GIVEN_UP = {"not_applied", "quarantined", "expired", "denied"}


def early_ends(story, setting, stories, sequence):
    end = next((entry for entry in story.plan if entry["status"] in GIVEN_UP), None)
    if not end or story.of("applies", "refuses", "is turned away", "fails its check"):
        return
    moment, ready = end.at, sequence.ready_since(story) if sequence else story.plan[0].at
    if ready is None:
        return
    if _was_in_doubt(story, setting):
        # It is still owed a resend once a lookup has proved it absent, unless that is barred.
        terms = next(e["terms"] for e in setting.of("connects") if e["terms"].name == _lane(story))
        if end["status"] == "quarantined" or terms.fence or terms.counted or story.of("states"):
            return
    elif calm := setting.of("stops the faults"):
        # To leave it waiting until its authority runs out is to give up too.
        doubt = any(_was_in_doubt(other, setting) for other in _neighbours(story, stories))
        patience = PATIENCE_AFTER_DOUBT_SECONDS if doubt else PATIENCE_SECONDS
        since = max(calm[0].at, ready).clock
        moment = moment._replace(clock=min(moment.clock, since + patience))
    if authority.is_certain(story, setting, stories, moment):
        yield (
            f"It became {end['status']} at step {end.at.step}. It had authority when the clock "
            f"showed {moment.clock:.0f} s, and the provider had done nothing."
        )


def claims_ahead(story, setting, stories):
    for claim in story.of("claims"):
        at_once = next(e["at_once"] for e in setting.of("starts") if e.actor == claim.actor)
        if at_once is None:
            continue
        held = [
            (other, each)
            for other in _neighbours(story, stories)
            for each in other.of("claims")
            if each.actor == claim.actor and each.at.step <= claim.at.step < _closed(other, each)
        ]
        threads = [
            call["thread"]
            for other, _ in held
            for call in other.of("calls")
            if call["claimed"] == claim.at
        ]
        if len(held) > at_once:
            yield f"At step {claim.at.step} its sender held {len(held)} claims, for {at_once}."
        elif len(set(threads)) < len(threads):
            yield f"A send that was claimed at step {claim.at.step} had to wait for another."


def early_calls(story, setting, stories):
    """An action's Retry-After holds back all of its plans, and a script's only that operation."""
    for other in _neighbours(story, stories) if story.proposal else [story]:
        for asked, recorded in _retry_afters(other):
            for call in story.of("calls"):
                # Only the send of a plan is checked once more after its claim.
                checked = story.proposal and call["sends"] and not call["froze"]
                known = recorded.step < call["claimed"].step or (
                    checked and recorded.time < call.at.time
                )
                early = call.at.time < asked.at.time + asked["seconds"]
                if known and early and not _clock_moved(setting, asked.at.step, call.at.step):
                    yield f"Step {call.at.step} is inside the Retry-After of step {asked.at.step}."


def _retry_afters(story):
    """Each one, with the moment from which anyone could read the provider's words in the ledger."""
    for asked in story.of("is asked to wait"):
        stored = (each.at for each in story.of("records") if asked["words"] in each["error"])
        if recorded := next(stored, None):
            yield asked, recorded


def _was_in_doubt(story, setting):
    """Whether a request has no proof that it did nothing, or a sender could not hand that in."""
    if story.admitted and setting.of("restores"):
        return True
    return len(story.sends) > len(story.of("is put off")) or any(
        _was_cut_short(claim, _record_of(story, claim), setting) for claim in story.of("claims")
    )


def _was_cut_short(claim, record, setting):
    if record is None or record.at.time >= claim.at.time + LEASE_SECONDS:
        return True
    return _clock_moved(setting, claim.at.step, record.at.step) or any(
        claim.at.step <= entry.at.step <= record.at.step
        and entry.details.get("process", entry.actor) == claim.actor
        and entry.kind.startswith(("dies", "kills", "stops waiting"))
        for entry in setting.entries
    )


def _record_of(story, claim):
    return next((each for each in story.of("records") if each["attempt"] == claim["attempt"]), None)


def _closed(story, claim):
    record = _record_of(story, claim)
    return record.at.step if record else math.inf


def _clock_moved(setting, first_step, last_step):
    return any(first_step <= each.at.step <= last_step for each in setting.of("moves the clock"))


def _neighbours(story, stories):
    return [other for other in stories.values() if _lane(other) == _lane(story)]


def _lane(story):
    """The action of a plan. All the scripts of a history have one contract."""
    return story.proposal and json.loads(story.proposal["body"])["action"]
