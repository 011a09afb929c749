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

from approvals.authority import approvers, readers, turns
from approvals.errors import PlanAltered
from approvals.models import Approval, Plan
from approvals.search import conditions, paging
from approvals.statuses import Status
from approvals.web import inbox_filters
from approvals.web.accounts import SignedInRequest
from approvals.web.inbox_filters import FilterForm
from approvals.web.plan import warnings
from approvals.web.plan.state import is_confirmation
from approvals.web.plan.warnings import PlanWarning
from effects import canonical, seam
from effects.web import navigation
from effects.web.roles import Role, has_role, role_required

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
    seats = approvers.seats(person, now)
    # The list of a subject or an admin stays open when its last plan has gone.
    if not (seats or (polled and "X-No-Seat" in request.headers) or turns.has_inbox(person)):
        if polled:  # Their inbox is open, so say why it is about to disappear.
            messages.warning(request, "You are no longer an approver, nor standing in for one.")
        home = navigation.home_url(person)
        return HttpResponseClientRedirect(home) if polled else redirect(home)

    readable = readers.readable_by(person, now)
    waiting = {
        "mine": turns.waiting_for(person, seats, now),
        "waiting": turns.waiting(now).filter(readable),
    }
    tab = request.GET["tab"] if request.GET.get("tab") in TABS else "mine"
    counts = {name: plans.count() for name, plans in waiting.items()}
    form = FilterForm(request.GET, waiting=tab in waiting)
    if not (seats or readers.may_read(person, None, now)):
        del form.fields["agent"]  # Its choices would name other people's agents.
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
        history = Plan.objects.filter(readable).select_related("subject")
        page = paging.page(history, condition, request.GET, PAGE_SIZE)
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
        "has_seat": bool(seats),
        "verb": "approve" if seats or has_role(person, Role.ADMIN) else "confirm",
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
    by_id = {plan.id: plan for plan in plans}
    approvals = Approval.objects.filter(plan__in=by_id, person=person).order_by("id")
    found = {each.plan_id: _decision(each, by_id[each.plan_id]) for each in approvals}
    amended = Plan.objects.filter(predecessor__in=by_id, amended_by=person)
    found |= dict.fromkeys(amended.values_list("predecessor_id", flat=True), "You amended")
    return found | {plan.id: "You declined" for plan in plans if plan.declined_by_id == person.pk}


def _decision(approval: Approval, plan: Plan) -> str:
    confirmed = is_confirmation(approval, plan)
    noun = "confirmation" if confirmed else "approval"
    if approval.revoked_at:
        return f"Your {noun} is void" if approval.why_void else f"You took your {noun} back"
    return "You confirmed" if confirmed else "You approved"
