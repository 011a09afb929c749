"""Amending a plan: edit its arguments, see the difference, confirm."""

from typing import TYPE_CHECKING

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals import actions
from approvals.lifecycle import decide
from approvals.models import Plan
from approvals.web.plan import fields, state
from approvals.web.plan.amend_form import AmendForm
from approvals.web.plan.forms import AmendmentNoteForm
from approvals.web.plan.views import about_a_plan, page
from effects import seam
from effects.errors import CounterfoilError, InvalidInput

if TYPE_CHECKING:
    from django.contrib.auth.models import User


@about_a_plan
@require_http_methods(["GET", "HEAD", "POST"])
def amend(request: HttpRequest, plan: Plan, person: "User") -> HttpResponse:
    view, action = state.of(plan, person, seam.now()), actions.current().get(plan.action)
    if view.altered or action is None:
        problem = view.altered or f"It cannot be amended, as {plan.action} is not registered."
        return page(request, plan, person, problem=problem, status=409)

    data = request.POST if request.method == "POST" else None
    form, note = AmendForm(action, plan.document.arguments, data), AmendmentNoteForm(data)
    step = request.POST.get("step", "review") if data is not None else "edit"
    problem = "" if view.may_decline else f"You cannot amend this plan. {view.why_not}"
    ready = step != "edit" and not problem and form.is_valid() and note.is_valid()
    if ready and step == "confirm":
        try:
            successor = decide.amend(plan.id, person, arguments=form.arguments, **note.cleaned_data)
        except InvalidInput as error:
            form.refuse(error)
        except CounterfoilError as error:
            problem = str(error)
            view = state.of(Plan.objects.get(id=plan.id), person, seam.now())
        else:
            messages.success(request, "This is the amended plan. Someone else must approve it.")
            return redirect(successor)
        ready = False

    context = {"plan": plan, "view": view, "form": form, "note": note, "problem": problem}
    if ready:
        context["amendment"] = fields.comparison(form.original, form.arguments, action.money)
    status = 409 if problem else 200 if ready or step == "edit" else 422
    return render(request, "approvals/amend.html", context, status=status)
