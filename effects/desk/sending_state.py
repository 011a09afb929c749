"""Gathers what pages show about sending. Each `version` changes whenever the rest does."""

from django.contrib.auth.models import AbstractBaseUser, AnonymousUser

from effects import canonical, seam
from effects.desk import unsent
from effects.ledger import holdups, pauses, rests
from effects.running import heartbeats
from effects.web.roles import Role, has_role

Person = AbstractBaseUser | AnonymousUser


def for_banners(person: Person) -> dict[str, object]:
    if not person.is_authenticated:
        return {}
    in_force = pauses.pauses_in_force()
    # A destination's name can be an internal host, so it is for those who may read the desk.
    resting = rests.in_force() if has_role(person, Role.OPERATOR, Role.AUDITOR) else []
    return _with_version(
        paused=[each.contract_name for each in in_force],
        held=unsent.behind_pauses(in_force),
        may_act=bool(in_force) and has_role(person, Role.OPERATOR),
        resting=[each.destination for each in resting],
        no_worker=not heartbeats.live_workers(seam.now()),
    )


def for_desk(person: Person) -> dict[str, object]:
    now = seam.now()
    return _with_version(
        pauses=[
            {
                "action": each.contract_name,
                "actor": each.actor,
                "reason": each.reason,
                "since": each.since,
                "held": unsent.behind_pauses([each]),
            }
            for each in pauses.pauses_in_force()
        ],
        rests=[
            {
                "destination": each.destination,
                "actions": holdups.actions_at(each.destination),
                "since": each.since,
                "until": holdups.until(each, now),
                "error": each.error,
                "held": unsent.behind_rest(each),
            }
            for each in rests.in_force()
        ],
        may_act=has_role(person, Role.OPERATOR),
    )


def _with_version(**context: object) -> dict[str, object]:
    return context | {"version": canonical.digest(ascii(context))[:16]}
