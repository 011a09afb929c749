from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe

from effects import canonical
from effects.errors import CounterfoilError, InvalidInput
from effects.web.roles import Role, has_role, role_required
from erp_mock import faults, payments, suppliers
from erp_mock.demo.playground import board, moves
from erp_mock.demo.playground.forms import FaultForm, OrderForm, StepForm, SupplierForm
from erp_mock.models import ArmedFault, PaymentModes, Supplier


@role_required()
@require_http_methods(["GET", "HEAD", "POST"])
def playground(request: HttpRequest) -> HttpResponse:
    move, problem = request.POST.get("move"), ""
    order_form = OrderForm(request.POST if move == "order" else None)
    if request.method == "POST":
        try:
            _make(move, request, order_form)
            # On a phone the board lies below the controls, and out of sight.
            return redirect(f"{reverse('demo:playground')}#board")
        except CounterfoilError as error:
            problem = str(error)
    rows = board.rows()
    tried = {moves.step_of(row.plan) for row in rows}
    context = {
        "problem": problem,
        "ticket": moves.new_ticket(),
        "steps": moves.STEPS.values(),
        "next_step": next((step for step in moves.STEPS.values() if step not in tried), None),
        "order_form": order_form,
        "fault_form": FaultForm(),
        "suppliers": Supplier.objects.all(),
        **_board(request, rows),
    }
    return render(request, "erp_mock/playground.html", context, status=422 if problem else 200)


@role_required()
@require_safe
def live_board(request: HttpRequest) -> HttpResponse:
    context = _board(request, board.rows())
    if request.GET.get("seen") == context["board_digest"]:
        return HttpResponse(status=204)  # Swapping in the same board would only lose the focus.
    return render(request, "erp_mock/_live_board.html", context)


def _board(request: HttpRequest, rows: list[board.Row]) -> dict[str, str]:
    modes, usual = payments.modes(), PaymentModes()
    markup = render_to_string(
        "erp_mock/_board.html",
        {
            "rows": rows,
            "faults": [(board.FAULTS[f.name], f.remaining) for f in ArmedFault.objects.all()],
            "modes": None if (modes.keys, modes.lookup) == (usual.keys, usual.lookup) else modes,
            "is_approver": has_role(request.user, Role.APPROVER),
            "is_operator": has_role(request.user, Role.OPERATOR),
        },
    )
    return {"board": markup, "board_digest": canonical.digest(markup)}


def _make(move: str | None, request: HttpRequest, order_form: OrderForm) -> None:
    match move:
        case "step":
            given = _cleaned(StepForm(request.POST))
            moves.take(moves.STEPS[given["step"]], given["ticket"])
        case "order":
            given = _cleaned(order_form)
            moves.order(f"own-{given['ticket']}", given["supplier"], given["amount"])
        case "fault":
            faults.arm(_cleaned(FaultForm(request.POST))["fault"])
        case "supplier":
            given = _cleaned(SupplierForm(request.POST))
            if given["change"] == "account":
                moves.change_bank_account(given["supplier"])
            else:
                suppliers.change(given["supplier"], blocked=given["change"] == "block")
        case "mend":
            moves.reset_erp()
        case _:
            raise InvalidInput("The form named no move. Use one of the buttons below.")


def _cleaned(form: forms.Form) -> dict[str, Any]:
    for name, errors in form.errors.items():
        raise InvalidInput(str(errors[0]), str(form[name].label))
    return form.cleaned_data
