"""The tags with which a page draws a plan, or values that belong to one."""

from collections.abc import Iterable, Mapping
from typing import Any

from django import template
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from approvals.authority import sequences
from approvals.errors import PlanAltered
from approvals.lifecycle import corrections, questions
from approvals.models import Plan
from approvals.web import display
from approvals.web.display.budget import MAX_ELEMENTS
from approvals.web.plan import attachments, forms
from effects.templatetags.counterfoil import money

# A batch shows up to 50 plans.
BRIEF_ELEMENTS = 2_000

register = template.Library()
register.filter("listed_attachments", attachments.listed)
register.filter("shown_attachments", attachments.shown)
register.filter("questions", questions.about)
register.filter("corrections", corrections.of)
register.filter("named", sequences.named)
register.filter("suffix", forms.suffix)


@register.inclusion_tag("approvals/display/_contents.html")
def plan_contents(plan: Plan | None, *, brief: bool = False) -> dict[str, Any]:
    """Draw every value of a plan. An altered plan has none that can be trusted."""
    try:
        contents = plan and display.contents(plan, BRIEF_ELEMENTS if brief else MAX_ELEMENTS)
    except PlanAltered:
        contents = None
    return {"plan": plan, "contents": contents, "brief": brief}


@register.simple_tag(takes_context=True)
def include_with(context: template.Context, name: str, values: Mapping[str, Any]) -> SafeString:
    """Include a template with these values added to the context."""
    assert context.template
    with context.push(values):
        return context.template.engine.get_template(name).render(context)


@register.filter
def drawn(values: Mapping[str, Any], plan: Plan) -> SafeString:
    return display.values(values, plan.definition)


@register.filter
def added(totals: Iterable[tuple[str, int]]) -> SafeString:
    """Draw totals, given as currencies and amounts, with plus signs between them."""
    return format_html_join(" + ", "{}", ([money(minor, currency)] for currency, minor in totals))


@register.filter
def plan_with_id(plan_id: str) -> Plan | None:
    return Plan.objects.filter(id=plan_id).first()
