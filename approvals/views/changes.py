"""What the agents and people pages share: a page that says what will happen, then does it."""

from collections.abc import Callable
from typing import Any

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.forms import Form
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from approvals.directory import history
from effects.errors import InvalidInput, Refused
from effects.models import Event

PAGE_SIZE = 50
EVENTS_PER_PAGE = 20


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST.copy() if request.method == "POST" else None


def page(
    request: HttpRequest,
    template: str,
    form: Form,
    perform: Callable[[], HttpResponse],
    events: QuerySet[Event] | None = None,
    /,
    **context: object,
) -> HttpResponse:
    """Show the form, or `perform` it. A refusal comes back on the form, with what was typed.

    `events` is the history that a `ChangeForm` must not overtake.
    """
    status = 422 if form.is_bound else 200
    if form.is_valid():
        try:
            return perform()
        except InvalidInput as error:
            _show(form, error)
        except Refused as refusal:
            status = 409
            form.add_error(None, str(refusal))
            if refusal.code == "changed_meanwhile" and events is not None:
                # Now they know. A reload still sends the old position, and is refused again.
                form.data["seen"] = history.position(events)  # type: ignore[index]
    return render(
        request, f"approvals/directory/{template}", {"form": form, **context}, status=status
    )


def told(request: HttpRequest, events: QuerySet[Event]) -> dict[str, Any]:
    """The context of `_history.html`."""
    shown = Paginator(events, EVENTS_PER_PAGE).get_page(request.GET.get("page"))
    return {"page": shown, "history": [history.tell(event) for event in shown]}


def _show(form: Form, error: InvalidInput) -> None:
    if error.field in form.fields:
        words = error.message
        form.add_error(error.field, words if words[0].isupper() else f"This {words}.")
    else:
        form.add_error(None, str(error))
