"""Tags for the banners that say why nothing is being sent: a pause, or no running worker."""

from django import template
from django.template import Context

from effects import seam
from effects.ledger import pauses
from effects.models import Pause
from effects.running import heartbeats
from effects.web.roles import Role, has_role

register = template.Library()


@register.simple_tag(takes_context=True)
def pauses_in_force(context: Context) -> list[Pause]:
    """List the pauses. Only people who have signed in may see who paused what, and why."""
    return pauses.pauses_in_force() if _is_signed_in(context) else []


@register.simple_tag(takes_context=True)
def no_worker_runs(context: Context) -> bool:
    return _is_signed_in(context) and not heartbeats.live_workers(seam.now())


@register.simple_tag(takes_context=True)
def may_resume(context: Context) -> bool:
    return has_role(context.request.user, Role.OPERATOR)  # type: ignore[attr-defined]


def _is_signed_in(context: Context) -> bool:
    request = getattr(context, "request", None)
    return bool(request and request.user.is_authenticated)
