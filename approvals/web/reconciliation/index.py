"""The list of actions and periods, and the form that starts a run."""

from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from approvals import actions
from approvals.models import Period
from approvals.reconciliation import listing, runs
from approvals.web.accounts import SignedInRequest
from approvals.web.reconciliation import findings
from approvals.web.reconciliation.forms import RunForm, last_month
from effects import canonical
from effects.errors import InvalidInput, Refused
from effects.web.errors import wrong_role
from effects.web.roles import Role, has_role, role_required

PERIODS_PER_PAGE = 20


@transaction.non_atomic_requests
@role_required(Role.OPERATOR, Role.AUDITOR)
@require_http_methods(["GET", "HEAD", "POST"])
def index(request: SignedInRequest) -> HttpResponse:
    if request.method != "POST":
        return _page(request, RunForm(initial=last_month() | request.GET.dict()))
    if not has_role(request.user, Role.OPERATOR):
        return wrong_role(request, [Role.OPERATOR])
    form = RunForm(request.POST)
    if form.is_valid():
        typed, actor = form.cleaned_data, request.user.get_username()
        try:
            run = runs.start(typed["action"], typed["first_day"], typed["last_day"], actor=actor)
            return redirect(run.period)
        except InvalidInput as error:
            form.add_invalid_input(error)
        except Refused as refusal:
            form.add_error(None, str(refusal))
    return _page(request, form, status=422)


def _page(request: SignedInRequest, form: RunForm, status: int = 200) -> HttpResponse:
    periods = Period.objects.order_by("-last_day", "action", "first_day")
    if chosen := canonical.storable(request.GET.get("action", "")):
        periods = periods.filter(action=chosen)
    page = Paginator(periods, PERIODS_PER_PAGE).get_page(request.GET.get("page"))
    writes = [each for each in actions.current().values() if not each.read_only]
    still_open = findings.open_by_action()
    context = {
        "form": form,
        "may_act": has_role(request.user, Role.OPERATOR),
        "any_listing": any(map(listing.can_list, writes)),
        "time_zone": timezone.get_default_timezone_name(),
        "actions": [(each, listing.can_list(each), still_open.get(each.name)) for each in writes],
        "chosen": chosen,
        "page": page,
        "periods": [(each, findings.open_in(each).count()) for each in page],
    }
    return render(request, "approvals/reconciliation/index.html", context, status=status)
