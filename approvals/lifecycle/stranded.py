"""Find stranded plans: unfinished ones whose version of their action is no longer registered.

Nothing is written. Registering the version again lets them continue, and one process with the
wrong definitions cannot end the plans of the others.
"""

from django.db import connection
from django.db.models import Count, Q

from approvals import actions
from approvals.models import Plan
from approvals.plans import own_version
from approvals.statuses import OPEN, UNSETTLED
from effects import seam
from effects.errors import Refused
from effects.text import counted, visible

REASON = "version_not_registered"


def refusal(plan: Plan) -> Refused | None:
    """Say why an open plan can be neither approved nor sent, if it is stranded."""
    if not plan.open or plan.definition:
        return None
    version = own_version(plan.version)
    return Refused(
        REASON,
        f"The action {plan.action} {_what_happened(plan.action)} since this was proposed. The plan "
        f"cannot be approved or sent unless version {version} is registered again.",
    )


def warnings() -> list[str]:
    """Say how much unfinished work each missing version strands. With no ledger, there is none."""
    if Plan._meta.db_table not in connection.introspection.table_names():
        return []
    unsent, unsettled = Q(status__in=OPEN, expires_at__gt=seam.now()), Q(status__in=UNSETTLED)
    counts = (
        Plan.objects.filter(unsent | unsettled)
        .values_list("action", "version")
        .annotate(unsent=Count("id", filter=unsent), unsettled=Count("id", filter=unsettled))
        .order_by("action", "version")
    )
    return [_warning(*row) for row in counts if actions.find(row[0], row[1]) is None]


def _warning(action: str, version: str, unsent: int, unsettled: int) -> str:
    losses = []
    if unsent:
        losses.append(f"{counted(unsent, 'open plan')} cannot be approved or sent")
    if unsettled:
        losses.append(f"{counted(unsettled, 'unsettled operation')} cannot be sent or looked up")
    return visible(
        f"The action {action} {_what_happened(action)}, so {', and '.join(losses)}. "
        f"Bring back version {own_version(version)} to continue that work."
    )


def _what_happened(action: str) -> str:
    return "has changed" if action in actions.registered else "has been removed"
