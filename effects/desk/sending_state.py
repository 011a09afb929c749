"""Gathers what pages show about sending. Each `version` changes whenever the rest does."""

from django.contrib.auth.models import AbstractBaseUser, AnonymousUser

from effects import canonical, seam
from effects.desk import unsent
from effects.ledger import pauses
from effects.running import heartbeats
from effects.web.roles import Role, has_role

Person = AbstractBaseUser | AnonymousUser


def for_banners(person: Person) -> dict[str, object]:
    if not person.is_authenticated:
        return {}
    in_force = pauses.pauses_in_force()
    return _with_version(
        paused=[each.contract_name for each in in_force],
        held=unsent.behind_pauses(in_force),
        may_act=bool(in_force) and has_role(person, Role.OPERATOR),
        no_worker=not heartbeats.live_workers(seam.now()),
    )


def for_desk(person: Person) -> dict[str, object]:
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
        may_act=has_role(person, Role.OPERATOR),
    )


def _with_version(**context: object) -> dict[str, object]:
    return context | {"version": canonical.digest(ascii(context))[:16]}
