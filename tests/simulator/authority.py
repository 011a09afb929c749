"""The checker's own account of authority, worked out from what people did."""

import json
import math
from copy import copy

from tests.simulator import stages
from tests.simulator.history import digest


def lack(story, setting, stories, claimed):
    """Why the plan had no authority at the moment of a claim, if it had none."""
    proposal, admitted = story.proposal, story.admitted
    arguments = json.loads(proposal["body"])["arguments"]
    if any(proposal[name] != value for name, value in arguments.items()):
        return "The plan is not what was proposed."
    if admitted is None or admitted.step > claimed.step:
        return "It had not been admitted."
    if ended := _last(story.of("withdraws", "declines", "amends"), claimed):
        return f"Someone had ended it at step {ended.at.step}."

    granted = delegation(setting, proposal["agent"], proposal.at)
    if (
        granted.kind != "delegates"
        or delegation(setting, proposal["agent"], claimed) is not granted
    ):
        return "The delegation under which it was proposed had ended."
    if claimed.clock >= (granted["until"] or math.inf):
        return "Its delegation had expired."
    if stages.judged_minor(proposal) > (granted["limit_minor"] or math.inf):
        return "It is over its delegation's limit."

    revision = activation(setting, admitted)
    policy = revision["policy"]
    if activation(setting, claimed) is not revision:
        return "The policy revision that admitted it was no longer active."
    if stages.judged_minor(proposal) > policy.ask_up_to_minor:
        return "The policy denies it."
    first_life = activation(setting, proposal.at)["policy"].expires_seconds
    life = min(policy.expires_seconds, first_life) + first_life * _is_undo(proposal)
    if claimed.clock >= proposal.at.clock + life:
        return "The plan had expired."
    escalated = bool(_amenders(story, stories)) or "restored" in proposal.details
    if stage := unmet_stage(story, setting, stories, claimed, escalated=escalated):
        return f"It lacked the approvals for {stage.name or 'its rule'}."
    return None


def is_certain(story, setting, stories, moment):
    """Whether the plan had authority beyond question. `lack` gives it the benefit of any doubt."""
    proposal = story.proposal
    first = activation(setting, proposal.at).at.step
    policies = [e["policy"] for e in setting.of("activates") if first <= e.at.step <= moment.step]
    lives = 1 + _is_undo(proposal)
    ends = [proposal.at.clock + lives * policy.expires_seconds for policy in policies]
    ends += [each.at.clock + (each["valid_seconds"] or math.inf) for each in story.of("approves")]
    if moment.clock >= min(ends):
        return False
    if story.admitted is None:
        # A cap or a look-alike may stop a plan that the rules allow.
        was_approved = [entry["status"] for entry in story.plan[-2:-1]] == ["approved"]
        cap = policies[-1].cap
        if not was_approved or (
            story.plan[-1]["status"] == "denied" and cap and cap.then == "deny"
        ):
            return False
        story = copy(story)
        story.admitted = moment
    return lack(story, setting, stories, moment) is None


def unmet_stage(story, setting, stories, claimed, *, escalated):
    """The first stage that the plan had not met, if there is one."""
    policy = activation(setting, story.admitted)["policy"]
    met = passages(story, setting, stories, claimed, escalated=escalated)
    return next(
        iter(stages.required(policy, story.proposal, escalated=escalated)[len(met) :]), None
    )


def passages(story, setting, stories, claimed, *, escalated):
    """Standing and holds are judged at admission; expiry and revocation at the claim."""
    proposal, admitted = story.proposal, story.admitted
    policy = activation(setting, admitted)["policy"]
    required = stages.required(policy, proposal, escalated=escalated)
    hold_seconds = 0 if required == [stages.CONFIRMATION] else policy.hold_seconds
    approvals = [
        deed
        for deed in stages.last_words(story, claimed)
        if deed["digest"] == digest(proposal["body"])
        and (not hold_seconds or admitted.clock >= deed.at.clock + hold_seconds)
        and claimed.clock < deed.at.clock + (deed["valid_seconds"] or math.inf)
    ]
    subject = delegation(setting, proposal["agent"], proposal.at).details.get("subject")
    amenders = _amenders(story, stories)
    return stages.passed(required, approvals, story, setting, subject=subject, amenders=amenders)


def activation(setting, moment):
    return _last(setting.of("activates"), moment)


def delegation(setting, agent, moment):
    deeds = setting.of("delegates", "ends the delegation")
    return _last([deed for deed in deeds if deed["agent"] == agent], moment)


def is_paused(setting, moment):
    deed = _last(setting.of("pauses", "resumes"), moment)
    return deed is not None and deed.kind == "pauses"


def _is_undo(proposal):
    """An undo's life begins where the steps' lives end."""
    return proposal.details.get("is_undo", False)


def _amenders(story, stories):
    for other in stories.values():
        for deed in other.of("amends"):
            if deed["successor"] == story.proposal.operation:
                return {deed["person"]} | _amenders(other, stories)
    return set()


def _last(entries, moment):
    return next((entry for entry in reversed(entries) if entry.at.step <= moment.step), None)
