"""Pauses and resumes sending, for every contract or for one. Probes and fences go on."""

from datetime import datetime

from django.db.models import Q

from effects import events, registry, seam, sql
from effects.contracts import check_name
from effects.errors import NotFound
from effects.events import LedgerEvent
from effects.host import wakeups
from effects.ledger import values
from effects.models import Operation, Pause

STREAM = "ledger"


def pause(contract_name: str = Pause.EVERYTHING, *, actor: str, reason: str = "") -> bool:
    """Pause sending. Returns False if that pause was already in force."""
    check_name(actor, "actor")
    reason = values.checked_remark(reason, "reason")
    _refuse_unknown(contract_name, "Nothing was paused.")
    with seam.commit("pause"):
        seam.lock([STREAM])
        now = seam.now()
        _, created = Pause.objects.get_or_create(
            contract_name=contract_name, defaults={"actor": actor, "reason": reason, "since": now}
        )
        if created:
            events.append(
                STREAM, LedgerEvent.PAUSED, now, actor=actor, contract=contract_name, reason=reason
            )
    return created


def resume(contract_name: str = Pause.EVERYTHING, *, actor: str) -> bool:
    """Lift the one pause named. Returns False if it was not in force."""
    check_name(actor, "actor")
    _refuse_unknown(contract_name, "Nothing was resumed.")
    with seam.commit("resume"):
        seam.lock([STREAM])
        lifted, _ = Pause.objects.filter(contract_name=contract_name).delete()
        if lifted:
            events.append(
                STREAM, LedgerEvent.RESUMED, seam.now(), actor=actor, contract=contract_name
            )
            wakeups.notify(wakeups.WORK)
    return bool(lifted)


def paused(field: str) -> Q:
    """Build a filter for the rows whose `field` names a paused contract. Combine it with `&`."""
    names = [each.contract_name for each in pauses_in_force()]
    return Q() if Pause.EVERYTHING in names else Q(**{f"{field}__in": names})


def is_paused(contract_name: str) -> bool:
    statement = "SELECT 1 FROM effects_pause WHERE contract_name IN ('', %s)"
    return bool(sql.query(statement, [contract_name]))


def was_lifted_since(moment: datetime) -> bool:
    return events.history(STREAM).filter(type=LedgerEvent.RESUMED, at__gt=moment).exists()


def pauses_in_force() -> list[Pause]:
    """List the pauses. A pause of everything comes first."""
    return list(Pause.objects.order_by("contract_name"))


def named(contract_name: str) -> list[Pause]:
    """List the pause of exactly this name, if it is in force."""
    return list(Pause.objects.filter(contract_name=contract_name))


def registered_names() -> set[str]:
    return {name for (name, _), each in registry.registrations.items() if each.pausable}


def _refuse_unknown(contract_name: str, outcome: str) -> None:
    """Raise for an unknown name, so that a typo does not look like a successful pause."""
    if contract_name == Pause.EVERYTHING or contract_name in registered_names():
        return
    check_name(contract_name, "action")
    for model in (Pause, Operation):
        if model.objects.filter(contract_name=contract_name).exists():
            return
    names = registered_names().union(
        Operation.objects.values_list("contract_name", flat=True).distinct()
    )
    known = f" The actions are: {', '.join(sorted(names))}." if names else ""
    raise NotFound(f"There is no action {contract_name}. {outcome}{known}")
