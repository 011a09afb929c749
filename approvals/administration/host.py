"""Changes made with the host's commands. They need no quorum, so every admin is told of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db.models import QuerySet

from approvals import conf, history
from approvals.authority import admins, locks
from approvals.event_types import GatewayEvent
from approvals.notifications import outbox
from effects import events, seam
from effects.management import base
from effects.models import Event

SHOWN_DAYS = 30


@contextmanager
def changing(what: str) -> Iterator[str]:
    """Yield the actor for a command's change. `what` continues "They …", as in "added ana"."""
    actor = base.terminal_user()
    if not admins.must_agree():
        yield actor
        return
    with seam.commit("change_on_host"):
        locks.to_change_policy_or_people()
        yield actor
        events.append(
            history.PEOPLE, GatewayEvent.CHANGED_ON_HOST, seam.now(), actor=actor, what=what
        )
        text = (
            f"The user {actor} of the host of {conf.settings.URL} {what}. A command on the host "
            "needs no other admin's agreement. If you did not expect it, find out who ran it."
        )
        for admin in admins.active():
            outbox.queue_mail(admin, "A change was made on the host", text)


def recent_changes(now: datetime) -> QuerySet[Event]:
    recent = events.history(history.PEOPLE).filter(at__gt=now - timedelta(days=SHOWN_DAYS))
    return recent.filter(type=GatewayEvent.CHANGED_ON_HOST).reverse()
