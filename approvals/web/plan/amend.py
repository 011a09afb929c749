"""The page that amends a plan: edit its arguments, see the difference, confirm."""

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals import actions
from approvals.lifecycle import decide
from approvals.models import Plan
from approvals.web.plan.amend_form import AmendForm
from approvals.web.plan.forms import AmendmentNoteForm
from approvals.web.plan.state import current_state
from approvals.web.plan.views import plan_view, render_plan
from effects import seam
from effects.errors import CounterfoilError, InvalidInput


@plan_view
@require_http_methods(["GET", "HEAD", "POST"])
def amend(request: HttpRequest, plan: Plan, person: User) -> HttpResponse:
    state, action = current_state(plan, person, seam.now()), actions.current().get(plan.action)
    if state.altered or action is None:
        problem = state.altered or f"It cannot be amended, as {plan.action} is not registered."
        return render_plan(request, plan, person, problem=problem, status=409)

    data = request.POST if request.method == "POST" else None
    form, note = AmendForm(action, plan.document.arguments, data), AmendmentNoteForm(data)
    step = request.POST.get("step", "review") if data is not None else "edit"
    problem = "" if state.may_decline else f"You cannot amend this plan. {state.why_not}"
    ready = step != "edit" and not problem and form.is_valid() and note.is_valid()
    if ready and step == "confirm":
        try:
            successor = decide.amend(plan.id, person, arguments=form.arguments, **note.cleaned_data)
        except InvalidInput as error:
            form.add_refusal(error)
        except CounterfoilError as error:
            problem = str(error)
            state = current_state(Plan.objects.get(id=plan.id), person, seam.now())
        else:
            messages.success(request, "This is the amended plan. Someone else must approve it.")
            return redirect(successor)
        ready = False

    context = {"plan": plan, "state": state, "form": form, "note": note, "problem": problem}
    if ready:
        context["amendment"] = form.difference()
    status = 409 if problem else 200 if ready or step == "edit" else 422
    return render(request, "approvals/amend.html", context, status=status)
