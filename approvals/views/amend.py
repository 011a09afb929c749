"""Amending a plan: edit its arguments, see the difference, confirm."""

from typing import TYPE_CHECKING

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals import actions, decisions
from approvals.forms.amend import AmendForm
from approvals.forms.decision import AmendmentNoteForm
from approvals.models import Plan
from approvals.pages import exhibit, outlook
from approvals.views.plan import about_a_plan, page
from effects import seam
from effects.errors import CounterfoilError, InvalidInput

if TYPE_CHECKING:
    from django.contrib.auth.models import User


@about_a_plan
@require_http_methods(["GET", "HEAD", "POST"])
def amend(request: HttpRequest, plan: Plan, person: "User") -> HttpResponse:
    view, action = outlook.of(plan, person, seam.now()), actions.current().get(plan.action)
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
            successor = decisions.amend(
                plan.id, person, arguments=form.arguments, **note.cleaned_data
            )
        except InvalidInput as error:
            form.refuse(error)
        except CounterfoilError as error:
            problem = str(error)
            view = outlook.of(Plan.objects.get(id=plan.id), person, seam.now())
        else:
            messages.success(request, "This is the amended plan. Someone else must approve it.")
            return redirect(successor)
        ready = False

    context = {"plan": plan, "view": view, "form": form, "note": note, "problem": problem}
    if ready:
        context["amendment"] = exhibit.comparison(form.original, form.arguments, action.money)
    status = 409 if problem else 200 if ready or step == "edit" else 422
    return render(request, "approvals/amend.html", context, status=status)
