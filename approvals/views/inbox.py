"""The inbox."""

from typing import TYPE_CHECKING, cast

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from approvals.authority import standing
from approvals.forms.inbox import FilterForm
from approvals.pages import inbox as lists
from effects import canonical, seam
from effects.web import navigation
from effects.web.roles import role_required

if TYPE_CHECKING:
    from django.contrib.auth.models import User

PAGE_SIZE = 25


@role_required()
@require_safe
def inbox(request: HttpRequest) -> HttpResponse:
    person, now, polled = cast("User", request.user), seam.now(), bool(HtmxDetails(request))
    if not (seats := standing.seats(person, now)):
        if polled:  # The inbox was open, so it must not just vanish.
            messages.warning(request, "You are no longer an approver, nor standing in for one.")
        home = navigation.home_url(person)
        return HttpResponseClientRedirect(home) if polled else redirect(home)

    tabs = {
        "mine": lists.waiting_for(person, seats, now),
        "waiting": lists.waiting(now),
        "decided": lists.decided_by(person),
        "all": lists.everything(),
    }
    tab = request.GET["tab"] if request.GET.get("tab") in tabs else "mine"
    counts = {name: tabs[name].count() for name in ("mine", "waiting")}
    form = FilterForm(request.GET, waiting=tab in counts)
    plans = form.narrow(tabs[tab], now).select_related("subject")
    page = Paginator(plans, PAGE_SIZE).get_page(request.GET.get("page"))
    rows = lists.rows(list(page), person, seats, now)

    shown = [(row.key, row.status, row.mine, row.plan.detail, row.concerns) for row in rows]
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
    }
    template = "approvals/inbox/_live.html" if polled else "approvals/inbox.html"
    return render(request, template, context, status=422 if form.errors else 200)
