"""The inbox's view. The number of queries does not grow with the rows."""

from datetime import datetime

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from approvals.authority import approvers, readers, turns
from approvals.models import Plan
from approvals.search import conditions, paging
from approvals.web import inbox_filters, inbox_rows, polling
from approvals.web.accounts import SignedInRequest
from approvals.web.inbox_filters import FilterForm
from effects import seam
from effects.web import navigation
from effects.web.roles import Role, has_role, role_required

PAGE_SIZE = 25
TABS = ("mine", "waiting", "decided", "all")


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
    counts = {name: turns.one_per_decision(plans).count() for name, plans in waiting.items()}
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
    # A status is a plan's, so a search by it lists the steps that have it.
    join = not form.cleaned_data.get("status")
    rows = inbox_rows.of(plans, person, waiting["mine"], now, join=join)

    shown = [(row.key, row.status, row.mine, row.plan.detail, row.warnings) for row in rows]
    version = polling.mark((shown, counts, total))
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
    plans = turns.one_per_decision(inbox_filters.matching(plans, form, now))
    return Paginator(plans.select_related("subject"), PAGE_SIZE).get_page(request.GET.get("page"))
