"""The pauses in force, for the banner on every page."""

from django import template
from django.template import Context

from effects.ledger import pauses
from effects.models import Pause
from effects.roles import Role, has_role

register = template.Library()


@register.simple_tag(takes_context=True)
def pauses_in_force(context: Context) -> list[Pause]:
    """Who paused what, and why, is for people who have signed in."""
    request = getattr(context, "request", None)
    return pauses.in_force() if request and request.user.is_authenticated else []


@register.simple_tag(takes_context=True)
def may_resume(context: Context) -> bool:
    return has_role(context.request.user, Role.OPERATOR)  # type: ignore[attr-defined]
