"""The inbox's search and filters. The session remembers them, for the pages that lead back."""

from datetime import datetime
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from django.http import HttpRequest, QueryDict
from django.urls import reverse

from approvals import actions
from approvals.administration import agents
from approvals.authority import approvers, turns
from approvals.models import Plan
from approvals.search import conditions, words
from approvals.search.conditions import Condition
from approvals.statuses import Status
from effects import seam

_LAST_QUERY = "counterfoil_inbox"  # In the session.


class FilterForm(forms.Form):
    q = forms.CharField(
        label="Search",
        required=False,
        max_length=300,
        widget=forms.TextInput(
            {"type": "search", "placeholder": "Title, payee, amount, person or ID"}
        ),
    )
    action = forms.ChoiceField(required=False)
    agent = forms.ChoiceField(required=False)
    status = forms.ChoiceField(
        required=False,
        choices=[("", "Any"), *((s.value, s.replace("_", " ").capitalize()) for s in Status)],
    )
    order = forms.ChoiceField(
        label="Sort", required=False, choices=[("", "Expiring first"), ("newest", "Newest first")]
    )

    def __init__(self, data: Any, *, waiting: bool) -> None:
        super().__init__(data)
        del self.fields["status" if waiting else "order"]
        choices = {
            "action": [(name, action.label) for name, action in actions.current().items()],
            "agent": list(agents.everyone().values_list("name", "name")),
        }
        for name, options in choices.items():
            self.fields[name] = forms.ChoiceField(required=False, choices=[("", "Any"), *options])

    def condition(self, now: datetime) -> Condition:
        wanted = self.cleaned_data
        found = words.condition(wanted["q"])
        if wanted["action"]:
            found &= conditions.action(wanted["action"])
        if wanted.get("agent"):
            found &= conditions.agent(wanted["agent"])
        if wanted.get("status"):
            found &= conditions.shown_status(wanted["status"], now)
        return found


def remember(request: HttpRequest) -> None:
    if (query := request.GET.urlencode()) != request.session.get(_LAST_QUERY, ""):
        request.session[_LAST_QUERY] = query


def last_url(request: HttpRequest) -> str:
    """Return the address of the inbox as this person last saw it: its tab, search and page."""
    query = request.session.get(_LAST_QUERY, "")
    return reverse("approvals:inbox") + (f"?{query}" if query else "")


def trail(request: HttpRequest, plan: Plan, person: User, now: datetime) -> dict[str, Any]:
    """Find the links that lead on from the page of this plan, or of its sequence."""
    seats = approvers.seats(person, now)
    following = _next_after(request, plan, turns.waiting_for(person, seats, now))
    return {
        "has_inbox": bool(seats) or turns.has_inbox(person),
        "inbox_url": last_url(request),
        "next": following and (following.sequence or following),
    }


def _next_after(request: HttpRequest, plan: Plan, waiting: QuerySet[Plan]) -> Plan | None:
    """Find the waiting plan that follows this one in the person's list. The first follows the last.

    Once their search has no other plan, the rest of the inbox follows.
    """
    others = waiting.exclude(Q(sequence=plan.sequence_id) if plan.sequence_id else Q(id=plan.id))
    later = Q(expires_at__gt=plan.expires_at) | Q(expires_at=plan.expires_at, id__gt=plan.id)
    query = QueryDict(request.session.get(_LAST_QUERY, ""))
    if query and query.get("tab") not in ("decided", "all"):
        form = FilterForm(query, waiting=True)
        if form.is_valid() and (found := matching(others, form, seam.now())).exists():
            others = found
            if form.cleaned_data["order"]:
                tied = Q(created_at=plan.created_at, id__gt=plan.id)
                later = Q(created_at__lt=plan.created_at) | tied
    others = turns.one_per_decision(others)
    return others.filter(later).first() or others.first()


def matching(plans: QuerySet[Plan], form: FilterForm, now: datetime) -> QuerySet[Plan]:
    plans = form.condition(now).filter(plans)
    return plans.order_by("-created_at", "id") if form.cleaned_data["order"] else plans
