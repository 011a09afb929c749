"""Tags that say why nothing is being sent: a pause, a rest, or no running worker."""

from django import template
from django.template import Context

from effects import seam
from effects.desk import backlog, sending_state
from effects.ledger import pauses

register = template.Library()


@register.inclusion_tag("effects/_pause_banner.html", takes_context=True)
def banners(context: Context) -> dict[str, object]:
    request = getattr(context, "request", None)
    return sending_state.for_banners(request.user) if request else {}


@register.inclusion_tag("effects/_sending_state.html", takes_context=True)
def state_of_sending(context: Context) -> dict[str, object]:
    return sending_state.for_desk(context.request.user)  # type: ignore[attr-defined]


@register.simple_tag
def pausable_actions() -> list[str]:
    in_doubt = backlog.in_doubt(seam.now()).order_by().values_list("contract_name", flat=True)
    return sorted(pauses.registered_names().union(in_doubt.distinct()))
