"""The four things that no client can defend against.

It is not enough that one happened in the history. It must have happened to this operation, at a
point where it explains this very effect or status.
"""

BREACH = "the provider broke its contract"
HELD_UP = "a request was held up beyond its key's lifetime"
FALSE_STATEMENT = "an operator's statement was false"
RESTORED = "a restore lost a send, and its plan ended unsent"
ALL = (BREACH, HELD_UP, FALSE_STATEMENT, RESTORED)


def for_second_effect(story, earlier, later):
    """Each excuse that fits, with the entry that it rests on."""
    send = story.send_of(later)
    for lapse in story.of("has forgotten the key"):
        between = earlier.at.step <= lapse.at.step <= later["arrived"].step
        # A request that could not be expected to arrive in time was not held up, but sent too late.
        in_time = send["claimed"].time + send["allowed_seconds"] <= lapse["promised_until"]
        if between and in_time:
            yield _why_forgotten(lapse), lapse

    first, second = sorted((earlier, later), key=lambda each: story.send_of(each)["claimed"])
    resent = story.send_of(second)["claimed"]
    for denial in story.of("denies its effect"):
        if first.at.step < denial.at.step < resent.step:
            yield BREACH, denial
    for statement in story.of("states"):
        if statement.at.step < resent.step and _overlooks(story, statement, first):
            yield FALSE_STATEMENT, statement


def for_false_applied(story, final):
    confirmed = any(s["verdict"] == "confirm" and s.at == final.at for s in story.of("states"))
    return FALSE_STATEMENT if confirmed else None


def for_false_not_applied(story, final, effect):
    if "lost" in story.send_of(effect).details and not story.admitted:
        return RESTORED
    if any(s.at.step <= final.at.step and _overlooks(story, s, effect) for s in story.of("states")):
        return FALSE_STATEMENT
    if any(effect.at.step < each.at.step < final.at.step for each in story.of("denies its effect")):
        return BREACH
    claimed = story.send_of(effect)["claimed"]
    for lapse in story.of("has forgotten the key"):
        until = lapse["promised_until"]
        # It forgot a success, and refused the key while its word could still be trusted.
        if effect.at.step < lapse.at.step < final.at.step and final.at.time < until:
            return BREACH
        # It forgot its refusal, and applied a request that had been claimed before then.
        in_time = claimed.step < final.at.step and claimed.time < until
        if in_time and lapse.at.step <= effect["arrived"].step:
            return _why_forgotten(lapse)
    return None


def _why_forgotten(lapse):
    return BREACH if lapse.at.time < lapse["promised_until"] else HELD_UP


def _overlooks(story, statement, effect):
    """To reject or retry says that no request which has left is applied, or ever will be.

    Only the separate statement that the senders have stopped speaks for one that has yet to leave.
    """
    send = story.send_of(effect)
    return (
        statement["verdict"] != "confirm"
        and send["claimed"].step < statement["looked"].step
        and (statement["stopped"] or send.at.step < statement["heard"].step)
    )
