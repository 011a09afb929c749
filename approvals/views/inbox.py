"""The inbox."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from approvals.authority import standing
from approvals.models import Plan
from approvals.statuses import Status
from effects import navigation, seam
from effects.roles import role_required


@role_required()
def inbox(request: HttpRequest) -> HttpResponse:
    if not standing.seats(request.user, seam.now()):
        return redirect(navigation.home_url(request.user))
    plans = Plan.objects.filter(status=Status.AWAITING_APPROVAL).order_by("expires_at")[:50]
    return render(request, "approvals/inbox.html", {"plans": plans})
