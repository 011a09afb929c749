"""Asking the agent a question from the plan page."""

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals.lifecycle import questions
from approvals.models import Plan
from approvals.web.plan.forms import QuestionForm
from approvals.web.plan.state import current_state
from approvals.web.plan.views import plan_view, render_plan
from effects import seam
from effects.errors import InvalidInput, Refused


@plan_view
@require_http_methods(["GET", "HEAD", "POST"])
def ask(request: HttpRequest, plan: Plan, person: User) -> HttpResponse:
    if request.method != "POST":  # As after signing in again, with the question kept.
        return render_plan(request, plan, person)
    form = QuestionForm(request.POST)
    status = record(form, plan, person)
    if "HX-Request" in request.headers:  # Only this section changes, so a typed reason stays.
        context = {
            "plan": plan,
            "state": current_state(plan, person, seam.now()),
            "question_form": form if form.errors else QuestionForm(),
        }
        return render(request, "approvals/plan/_asked.html", context, status=status)
    if form.errors:
        problem = " ".join(map(str, form.errors["question"]))
        return render_plan(request, plan, person, None, problem, status, question_form=form)
    messages.success(request, "Your question is recorded.")
    return redirect(plan)


def record(form: QuestionForm, plan: Plan, person: User) -> int:
    """Ask the form's question, or add an error to the form. Return the HTTP status."""
    try:
        if form.is_valid():
            questions.ask(plan.id, person, form.cleaned_data["question"])
            return 200
    except InvalidInput as error:
        form.add_error("question", f"A question {error.message}.")
    except Refused as refusal:
        form.add_error("question", str(refusal))
        return 409
    return 422
