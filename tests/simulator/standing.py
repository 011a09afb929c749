"""The checker's own account of who held which role, group or seat, and when."""


def held(setting, person, since, until, *, role=None, group=None):
    """Whether the person was active, and in the role and the group, at every step between."""
    deeds = setting.of("seats", "deactivates", "reactivates")
    active, member, holds = True, False, False
    for deed in (each for each in deeds if each["person"] == person):
        if deed.at.step > until.step:
            break
        if deed.at.step > since.step and not holds:
            return False
        if deed.kind == "seats":
            member = role in (None, *deed["roles"]) and group in (None, *deed["groups"])
        else:
            active = deed.kind == "reactivates"
        holds = active and member
    return holds


def stood_in(setting, person, seat, since, until):
    """Whether one naming of the stand-in lasted from the one moment to the other."""
    cancelled = {e["key"] for e in setting.of("cancels a stand-in") if e.at.step <= until.step}
    return held(setting, person, since, until) and any(
        (named["person"], named["seat"]) == (person, seat)
        and named.at.step <= since.step
        and until.clock < named["until"]
        and named["key"] not in cancelled
        for named in setting.of("names a stand-in")
    )
