"""The view of the overview page."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from approvals import actions
from approvals.authority import policies, readers
from approvals.models import Plan
from approvals.notifications import dead_ends, health
from approvals.plans import ADMINISTRATION
from approvals.policy import wording
from approvals.web.accounts import SignedInRequest
from approvals.web.overview import chart, figures
from approvals.web.reconciliation import findings
from effects import seam
from effects.web.roles import Role, has_role, role_required


@role_required(*Role)
@require_safe
def overview(request: SignedInRequest) -> HttpResponse:
    now, (revision, policy, policy_error) = seam.now(), policies.in_force()
    caps = zip(policy.caps, wording.caps(policy, actions.current()), strict=True)
    # The figures are about what agents propose, so they also leave out admins' changes.
    changes = Plan.objects.filter(private=True, agent=ADMINISTRATION)
    hidden = readers.hidden_from(request.user, now) | changes
    days = figures.outcomes_by_day(hidden, now)
    rows = [day.counts for day in days]
    drawing = chart.stacked(rows)
    sees_desk = has_role(request.user, Role.OPERATOR, Role.AUDITOR)
    context = {
        "now": now,
        "any_plans": Plan.objects.exclude(id__in=hidden).exists(),
        "has_policy": revision is not None,
        "policy_error": policy_error,
        "has_private_rules": any(rule.private for rule in policy.rules),
        "waiting": figures.waiting(hidden, now),
        "in_doubt": figures.in_doubt(hidden),
        "under_way": figures.under_way(hidden),
        "decision_times": figures.decision_times(hidden, now),
        "caps": [(cap, line, figures.top_cap_usage(cap, hidden, now)) for cap, line in caps],
        "days": days,
        "ended": sum(day.total for day in days),
        "outcomes": list(zip(figures.OUTCOMES, map(sum, zip(*rows, strict=True)), strict=True)),
        "ticks": drawing.ticks,
        "columns": list(zip(days, drawing.columns, strict=True)),
        "dead_ends": dead_ends.summary(request.user, now),
        "channels": health.of_channels(now),
        "unreachable": health.unreachable(),
        "is_admin": has_role(request.user, Role.ADMIN),
        "sees_inbox": has_role(request.user, Role.APPROVER),
        "sees_desk": sees_desk,
        "open_findings": findings.open_by_action() if sees_desk else {},
    }
    return render(request, "approvals/overview.html", context)
