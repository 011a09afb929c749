"""Count the plans that are cleared for sending and still wait, and those that expired waiting."""

from collections.abc import Collection
from datetime import datetime

from django.db import connection
from django.db.models import Count, Exists, F, Min, OuterRef, Q
from django.db.models.functions import Coalesce, Least

from approvals.models import Plan
from approvals.plans import Role
from approvals.statuses import FINAL, Status
from effects.contracts import EffectStatus
from effects.models import Operation
from effects.registry import Unsent

IDS_NAMED = 10

_OF_ITS_SEQUENCE = Plan.objects.filter(sequence=OuterRef("sequence"))
_FAILED = [status for status in FINAL if status is not Status.APPLIED]
_STOPPED = Exists(_OF_ITS_SEQUENCE.filter(role=Role.STEP, status__in=_FAILED))
_UNDECIDED = Exists(_OF_ITS_SEQUENCE.filter(status=Status.AWAITING_APPROVAL))
#: Approved, and yet not cleared for sending: an undo that nothing has called for, or a step of a
#: sequence that still needs an approval.
DORMANT = Q(status=Status.APPROVED, sequence__isnull=False) & (
    Q(~_STOPPED, role=Role.UNDO) | Q(_UNDECIDED, role=Role.STEP)
)

_PREPARED = Exists(Operation.objects.filter(id=OuterRef("id"), status=EffectStatus.PREPARED))
_WAITING = (Q(status=Status.APPROVED) & ~DORMANT) | Q(_PREPARED, status=Status.IN_PROGRESS)
_WAS_APPROVED = Q(decided_at__isnull=False) | Q(rule__isnull=False, quorum=0)
_ENDED_UNSENT = (
    (Q(status=Status.EXPIRED) & _WAS_APPROVED)
    | (Q(status=Status.DENIED, reason="delegation_expired") & _WAS_APPROVED)
    | Q(status=Status.NOT_APPLIED, reason="not_authorised", permit__expires_at__lte=F("ended_at"))
)
_DEADLINE = Coalesce(
    "permit__expires_at", Least("expires_at", Coalesce("delegation__expires_at", "expires_at"))
)


def count(actions: Collection[str] | None, since: datetime, now: datetime) -> Unsent:
    if Plan._meta.db_table not in connection.introspection.table_names():
        return Unsent()  # It is a script's ledger.
    plans = Plan.objects.annotate(deadline=_DEADLINE)
    if actions is not None:
        plans = plans.filter(action__in=actions)
    waiting = plans.filter(_WAITING, deadline__gt=now).aggregate(
        count=Count("*"), first=Min("deadline")
    )
    # An expiry is recorded only when a worker next looks at the plan.
    unrecorded = plans.filter(_WAITING, deadline__range=(since, now))
    recorded = plans.filter(_ENDED_UNSENT, ended_at__range=(since, now), deadline__gte=since)
    recorded = recorded.filter(expires_at__gte=since)  # Implied, but lets an index skip history.
    expired = unrecorded.values_list("deadline", "id").union(
        recorded.values_list("deadline", "id"), all=True
    )
    ids = [plan_id for _, plan_id in expired.order_by("deadline", "id")[:IDS_NAMED]]
    total = expired.count() if len(ids) == IDS_NAMED else len(ids)
    return Unsent(waiting["count"], waiting["first"], total, ids)


def deadline(plan: Plan) -> datetime:
    """Find when the plan's authority to be sent runs out."""
    moment: datetime = Plan.objects.values_list(_DEADLINE, flat=True).get(id=plan.id)
    return moment
