"""The inbox: its view, filters and rows. The number of queries does not grow with the rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from approvals import actions
from approvals.authority import approvers
from approvals.errors import PlanAltered
from approvals.models import Agent, Approval, Plan
from approvals.statuses import OPEN, Status
from approvals.web.accounts import SignedInRequest
from approvals.web.plan import warnings
from approvals.web.plan.warnings import PlanWarning
from effects import canonical, seam
from effects.web import navigation
from effects.web.roles import role_required

PAGE_SIZE = 25
MAX_SEARCH_WORDS = 8
_AMOUNT = re.compile(r"[0-9][0-9.,']*")


@dataclass(frozen=True)
class Row:
    plan: Plan
    status: str
    warnings: Sequence[PlanWarning]
    mine: bool  # Waiting for this person.
    decision: str  # What this person did with it, if anything.

    @property
    def key(self) -> str:
        """Name the row for HTML ids. It stays with the plan when the list changes."""
        return canonical.digest(self.plan.id)[:16]

    @property
    def selectable(self) -> bool:
        return self.mine and not self.warnings

    @property
    def altered(self) -> bool:
        return any(each.code == PlanAltered.code for each in self.warnings)


class FilterForm(forms.Form):
    q = forms.CharField(
        label="Search",
        required=False,
        max_length=300,
        widget=forms.TextInput({"type": "search", "placeholder": "Payee, amount, ID or note"}),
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
            "agent": list(Agent.objects.order_by("name").values_list("name", "name")),
        }
        for name, options in choices.items():
            self.fields[name] = forms.ChoiceField(required=False, choices=[("", "Any"), *options])

    def apply(self, plans: QuerySet[Plan], now: datetime) -> QuerySet[Plan]:
        """Filter and sort the plans. An invalid filter finds nothing, and the form says why."""
        if not self.is_valid():
            return plans.none()
        wanted = self.cleaned_data
        plans = plans.filter(**{name: wanted[name] for name in ("action", "agent") if wanted[name]})
        if wanted.get("status"):
            plans = _with_status(plans, wanted["status"], now)
        if wanted.get("order"):
            plans = plans.order_by("-created_at", "id")
        return _matching(plans, wanted["q"])


@role_required()
@require_safe
def inbox(request: SignedInRequest) -> HttpResponse:
    person, now, polled = request.user, seam.now(), bool(HtmxDetails(request))
    if not (seats := approvers.seats(person, now)):
        if polled:  # Their inbox is open, so say why it is about to disappear.
            messages.warning(request, "You are no longer an approver, nor standing in for one.")
        home = navigation.home_url(person)
        return HttpResponseClientRedirect(home) if polled else redirect(home)

    tabs = {
        "mine": approvers.waiting_for(person, seats, now),
        "waiting": approvers.waiting(now),
        "decided": _decided_by(person),
        "all": Plan.objects.order_by("-created_at", "id"),
    }
    tab = request.GET["tab"] if request.GET.get("tab") in tabs else "mine"
    counts = {name: tabs[name].count() for name in ("mine", "waiting")}
    form = FilterForm(request.GET, waiting=tab in counts)
    plans = form.apply(tabs[tab], now).select_related("subject")
    page = Paginator(plans, PAGE_SIZE).get_page(request.GET.get("page"))
    rows = _rows(list(page), person, tabs["mine"], now)

    shown = [(row.key, row.status, row.mine, row.plan.detail, row.warnings) for row in rows]
    version = canonical.digest(repr((shown, counts, page.paginator.count)))[:16]
    if polled and request.headers.get("X-Shown") == version:
        return HttpResponse(status=204)
    context = {
        "tab": tab,
        "counts": counts,
        "live": tab in counts,
        "form": form,
        "page": page,
        "rows": rows,
        "any_selectable": any(row.selectable for row in rows),
        "version": version,
        "polled": polled,
    }
    template = "approvals/_inbox_list.html" if polled else "approvals/inbox.html"
    return render(request, template, context, status=422 if form.errors else 200)


def _decided_by(person: User) -> QuerySet[Plan]:
    approved = Approval.objects.filter(person=person).values("plan_id")
    amended = Plan.objects.filter(amended_by=person).values("predecessor_id")
    declined = Plan.objects.filter(declined_by=person).values("id")
    decided = Plan.objects.filter(id__in=approved.union(amended, declined, all=True))
    return decided.order_by("-created_at", "id")


def _matching(plans: QuerySet[Plan], text: str) -> QuerySet[Plan]:
    """Find every word in a plan's ID, bytes, note or digest. "12,500.00" finds that amount."""
    for word in text.split()[:MAX_SEARCH_WORDS]:
        found = Q(id__icontains=word) | Q(canonical__icontains=word) | Q(note__icontains=word)
        if _AMOUNT.fullmatch(word):
            found |= Q(amount_minor__contains=re.sub(r"\D", "", word))
        elif len(word) >= 8:  # A shorter word would match digests by chance.
            found |= Q(digest__startswith=word.lower())
        plans = plans.filter(found)
    return plans


def _with_status(plans: QuerySet[Plan], status: str, now: datetime) -> QuerySet[Plan]:
    """Filter by the status that a row shows: expired as soon as its time has passed."""
    lapsed = Q(status__in=OPEN, expires_at__lte=now)
    if status == Status.EXPIRED:
        return plans.filter(Q(status=status) | lapsed)
    return plans.filter(status=status).exclude(lapsed)


def _rows(plans: Sequence[Plan], person: User, mine: QuerySet[Plan], now: datetime) -> list[Row]:
    ids = [plan.id for plan in plans]
    statuses = {
        plan.id: Status.EXPIRED if plan.open and now >= plan.expires_at else plan.status
        for plan in plans
    }
    undecided = [plan for plan in plans if statuses[plan.id] == Status.AWAITING_APPROVAL]
    found = warnings.for_plans(undecided, now)
    my_ids = set(mine.filter(id__in=ids).values_list("id", flat=True))
    decisions = _decisions(plans, person)
    return [
        Row(plan, statuses[key], found.get(key, ()), key in my_ids, decisions.get(key, ""))
        for key, plan in zip(ids, plans, strict=True)
    ]


def _decisions(plans: Sequence[Plan], person: User) -> dict[str, str]:
    ids = [plan.id for plan in plans]
    approvals = Approval.objects.filter(plan__in=ids, person=person).order_by("id")
    found = {
        each.plan_id: "You took your approval back" if each.revoked_at else "You approved"
        for each in approvals
    }
    amended = Plan.objects.filter(predecessor__in=ids, amended_by=person)
    found |= dict.fromkeys(amended.values_list("predecessor_id", flat=True), "You amended")
    return found | {plan.id: "You declined" for plan in plans if plan.declined_by_id == person.pk}
