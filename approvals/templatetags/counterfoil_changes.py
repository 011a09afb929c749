"""The tags with which pages show the changes that admins must agree to."""

from typing import Any

from django import template
from django.contrib.auth.models import User

from approvals import history
from approvals.administration import agents, agreement, host
from approvals.authority import admins
from approvals.errors import PlanAltered
from approvals.models import Plan
from approvals.web.plan import change
from effects import seam

register = template.Library()
register.simple_tag(admins.quorum, name="admin_quorum")


@register.inclusion_tag("approvals/plan/_change.html")
def administrative_change(plan: Plan, reader: User) -> dict[str, Any]:
    try:
        return {"plan": plan, **change.context(plan, reader)}
    except PlanAltered:  # The page says so.
        return {}


@register.inclusion_tag("approvals/administration/_pending.html", takes_context=True)
def pending_changes(context: template.Context, stream: str, name: str = "") -> dict[str, Any]:
    """Show what waits in the policy, people or agents, or for the one of that name."""
    now = seam.now()
    tokens = agents.uncollected_tokens(context["user"]) if stream == history.AGENTS else {}
    quorum = admins.quorum() or 0
    able = len(admins.able_to_sign_in()) if quorum else 0
    return {
        "waiting": agreement.waiting_in(stream, name, now),
        "tokens": [agent for agent in tokens if name in ("", agent)],
        "on_host": [] if name else list(host.recent_changes(now)),
        "days": host.SHOWN_DAYS,
        "shortfall": able < quorum and {"quorum": quorum, "able": able},
    }
