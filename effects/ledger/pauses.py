"""Stopping all sends, or those of one contract. Probes and fences go on."""

from effects import bell, canonical, events, rows, seam
from effects.contracts import check_name
from effects.models import Pause

STREAM = "ledger"


def pause(contract_name: str = Pause.EVERYTHING, *, actor: str, reason: str = "") -> bool:
    """Returns False if that pause was already in force."""
    check_name(actor, "actor")
    canonical.encode(reason, "reason")
    if contract_name != Pause.EVERYTHING:
        check_name(contract_name, "action")
    with seam.commit("pause"):
        seam.lock([STREAM])
        now = seam.now()
        _, created = Pause.objects.get_or_create(
            contract_name=contract_name, defaults={"actor": actor, "reason": reason, "since": now}
        )
        if created:
            events.append(STREAM, "paused", now, actor=actor, contract=contract_name, reason=reason)
    return created


def resume(contract_name: str = Pause.EVERYTHING, *, actor: str) -> bool:
    """Lift the one pause named. Returns False if it was not in force."""
    check_name(actor, "actor")
    with seam.commit("resume"):
        seam.lock([STREAM])
        lifted, _ = Pause.objects.filter(contract_name=canonical.storable(contract_name)).delete()
        if lifted:
            events.append(STREAM, "resumed", seam.now(), actor=actor, contract=contract_name)
            bell.ring(bell.WORK)
    return bool(lifted)


def covers(contract_name: str) -> bool:
    sql = "SELECT 1 FROM effects_pause WHERE contract_name IN ('', %s)"
    return bool(rows.query(sql, [contract_name]))
