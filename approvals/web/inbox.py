"""The inbox: its view and rows. The number of queries does not grow with the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.contrib import messages
from django.contrib.auth.models import User
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from approvals.authority import approvers, turns
from approvals.errors import PlanAltered
from approvals.models import Approval, Plan
from approvals.search import conditions, paging
from approvals.statuses import Status
from approvals.web import inbox_filters
from approvals.web.accounts import SignedInRequest
from approvals.web.inbox_filters import FilterForm
from approvals.web.plan import warnings
from approvals.web.plan.warnings import PlanWarning
from effects import canonical, seam
from effects.web import navigation
from effects.web.roles import role_required

PAGE_SIZE = 25
TABS = ("mine", "waiting", "decided", "all")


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


@role_required()
@require_safe
def inbox(request: SignedInRequest) -> HttpResponse:
    person, now, polled = request.user, seam.now(), bool(HtmxDetails(request))
    if not (seats := approvers.seats(person, now)):
        if polled:  # Their inbox is open, so say why it is about to disappear.
            messages.warning(request, "You are no longer an approver, nor standing in for one.")
        home = navigation.home_url(person)
        return HttpResponseClientRedirect(home) if polled else redirect(home)

    waiting = {"mine": turns.waiting_for(person, seats, now), "waiting": turns.waiting(now)}
    tab = request.GET["tab"] if request.GET.get("tab") in TABS else "mine"
    counts = {name: plans.count() for name, plans in waiting.items()}
    form = FilterForm(request.GET, waiting=tab in waiting)
    page: Page[Plan] | paging.Page
    plans: list[Plan] = []
    total = 0
    if not form.is_valid():  # It finds nothing, and the form says why.
        page = paging.Page([])
    elif tab in waiting:
        page = _waiting_page(request, waiting[tab], form, now)
        plans, total = list(page), page.paginator.count
    else:
        condition = form.condition(now)
        if tab == "decided":
            condition &= conditions.decided_by(person.pk)
        page = paging.page(
            Plan.objects.select_related("subject"), condition, request.GET, PAGE_SIZE
        )
        plans = page.plans
    if not (polled or form.errors):
        inbox_filters.remember(request)
    rows = _rows(plans, person, waiting["mine"], now)

    shown = [(row.key, row.status, row.mine, row.plan.detail, row.warnings) for row in rows]
    version = canonical.digest(repr((shown, counts, total)))[:16]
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
        "person": person,
    }
    template = "approvals/_inbox_list.html" if polled else "approvals/inbox.html"
    return render(request, template, context, status=422 if form.errors else 200)


def _waiting_page(
    request: SignedInRequest, plans: QuerySet[Plan], form: FilterForm, now: datetime
) -> "Page[Plan]":
    plans = inbox_filters.matching(plans, form, now).select_related("subject")
    return Paginator(plans, PAGE_SIZE).get_page(request.GET.get("page"))


def _rows(plans: Sequence[Plan], person: User, mine: QuerySet[Plan], now: datetime) -> list[Row]:
    ids = [plan.id for plan in plans]
    statuses = {
        plan.id: Status.EXPIRED if plan.open and now >= plan.expires_at else plan.status
        for plan in plans
    }
    undecided = [plan for plan in plans if statuses[plan.id] == Status.AWAITING_APPROVAL]
    found = warnings.for_plans(undecided, person, now)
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
