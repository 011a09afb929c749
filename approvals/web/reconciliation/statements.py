"""The pages that upload a statement, map its columns beside a preview, and start its run."""

from itertools import islice
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals import actions
from approvals.actions import Action
from approvals.models import StatementUpload
from approvals.models.reconciliation import day_of
from approvals.reconciliation import runs
from approvals.reconciliation.statements import columns, remembered
from approvals.reconciliation.statements.columns import Question
from approvals.reconciliation.statements.reading import Reading, Unreadable
from approvals.reconciliation.statements.sheets import Sheet
from approvals.web.reconciliation.forms import last_month
from approvals.web.reconciliation.statement_forms import MappingForm, UploadForm
from effects import canonical
from effects.errors import InvalidInput, Refused
from effects.web.roles import Role, role_required

FIRST_ROWS = 3


@transaction.non_atomic_requests
@role_required(Role.OPERATOR)
@require_http_methods(["GET", "HEAD", "POST"])
def upload(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        form = UploadForm(request.POST, request.FILES)
    else:
        form = UploadForm(initial=last_month() | request.GET.dict())
    if form.is_valid():
        given = form.cleaned_data
        action = actions.named(given["action"])
        kept = remembered.keep(form.statement, action, given["first_day"], given["last_day"])
        return redirect("approvals:statement_columns", kept.pk)
    template = "approvals/reconciliation/statement_upload.html"
    return render(request, template, {"form": form}, status=422 if form.errors else 200)


@transaction.non_atomic_requests
@role_required(Role.OPERATOR, previews=True)
@require_http_methods(["GET", "HEAD", "POST"])
def map_columns(request: HttpRequest, key: int) -> HttpResponse:
    kept = remembered.uploads().filter(pk=key).first()
    if kept is None or kept.action not in actions.registered:
        messages.info(request, "That statement is no longer kept. Upload it again.")
        return redirect("approvals:statement_upload")
    action, file = actions.named(kept.action), remembered.file_of(kept)
    context: dict[str, Any] = {"upload": kept, "action": action, "sheets": file.sheets}
    template = "approvals/reconciliation/statement_columns.html"
    try:
        sheet = columns.sheet_of(file, request.GET.get("sheet", ""))
    except Question:
        return render(request, template, context)
    except InvalidInput:
        raise Http404 from None

    if request.method == "POST":
        form = MappingForm(request.POST, action, sheet)
    else:
        form = MappingForm.filled_with(remembered.mapping_for(action, sheet), action, sheet)
        context["saved"] = remembered.saved(action, sheet)
    context |= {"sheet": sheet, "form": form, "first_rows": _first_rows(sheet)}
    context |= _preview(form, action, sheet, kept)
    reading = context.get("reading")
    if reading and "reconcile" in request.POST:
        # Only what the person has seen is run. After a change, they see it first.
        if request.POST["reconcile"] == context["previewed"]:
            try:
                return _start(reading, kept, request.user.get_username())
            except (InvalidInput, Refused) as refusal:
                form.add_error(None, refusal.message)
        else:
            context["is_changed"] = True
    is_refused = "reconcile" in request.POST and (form.errors or not reading)
    return render(request, template, context, status=422 if is_refused else 200)


def _preview(
    form: MappingForm, action: Action, sheet: Sheet, kept: StatementUpload
) -> dict[str, Any]:
    if not form.is_valid():
        return {}
    try:
        reading = Reading(action, sheet, form.cleaned_data)
    except Unreadable as error:
        return {"problems": error.problems}
    except InvalidInput as error:
        form.add_error(error.field if error.field in form.fields else None, error.message)
        return {}
    days = [day_of(moment) for moment in reading.span or ()]
    return {
        "reading": reading,
        "previewed": canonical.digest(canonical.encode(reading.mapping)),
        "totals": sorted(reading.totals.items()),
        "days": days,
        "warning": reading.warning_for(kept.first_day, kept.last_day),
        "sample": [(record, record.at and day_of(record.at)) for record in reading.sample],
    }


def _start(reading: Reading, kept: StatementUpload, actor: str) -> HttpResponse:
    statement = runs.Statement(kept.name, reading.records())
    run = runs.start(kept.action, kept.first_day, kept.last_day, actor=actor, statement=statement)
    remembered.remember(reading, actor)
    return redirect(run.period)


def _first_rows(sheet: Sheet) -> list[tuple[str, list[str]]]:
    """Pair each column with its first few cells, as the file has them."""
    rows = [cells for _, cells in islice(sheet.rows(), FIRST_ROWS)]
    return [
        (name, [str(cells[place])[:80] for cells in rows if place < len(cells)])
        for place, name in enumerate(sheet.columns)
    ]
