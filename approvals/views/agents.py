"""The agents pages. A token is shown in the answer to the POST that made it, and nowhere else."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from approvals.directory import agents, history
from approvals.forms.directory import AgentForm, ChangeForm, DelegationForm
from approvals.views import changes
from effects.errors import NotFound
from effects.web.roles import Role, role_required


@role_required(Role.ADMIN)
@require_safe
def listing(request: HttpRequest) -> HttpResponse:
    page = Paginator(agents.everyone(), changes.PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"page": page, "entries": agents.entries(page)}
    return render(request, "approvals/directory/agents.html", context)


@role_required(Role.ADMIN)
@require_safe
def agent(request: HttpRequest, name: str) -> HttpResponse:
    context = _about(_entry(name)) | changes.told(request, history.of_agent(name))
    return render(request, "approvals/directory/agent.html", context)


@role_required(Role.ADMIN)
def add(request: HttpRequest) -> HttpResponse:
    form = AgentForm(changes.posted(request))

    def perform() -> HttpResponse:
        name, subject = form.cleaned_data["name"], form.cleaned_data["subject"]
        return _token(request, name, agents.add(name, subject, form.grant, actor=_actor(request)))

    return changes.page(request, "agent_add.html", form, perform)


@role_required(Role.ADMIN)
def delegate(request: HttpRequest, name: str) -> HttpResponse:
    events = history.of_agent(name)
    seen, entry = history.position(events), _entry(name)
    initial = {"seen": seen, **DelegationForm.showing(entry.delegation)}
    form = DelegationForm(changes.posted(request), initial=initial)

    def perform() -> HttpResponse:
        if entry.status == "active" and form.repeats(entry.delegation):
            return _done(request, name, "The delegation is as it was, so its plans go on.")
        agents.delegate(name, form.grant, actor=_actor(request), seen=form.cleaned_data["seen"])
        return _done(request, name, "The new delegation is in force.")

    return changes.page(request, "agent_delegate.html", form, perform, events, **_about(entry))


@role_required(Role.ADMIN)
def change(request: HttpRequest, name: str, change: str) -> HttpResponse:
    """The changes that ask nothing but a yes: "rotate", "suspend" and "revoke"."""
    events = history.of_agent(name)
    form = ChangeForm(changes.posted(request), initial={"seen": history.position(events)})

    def perform() -> HttpResponse:
        actor, seen = _actor(request), form.cleaned_data["seen"]
        if change == "rotate":
            return _token(request, name, agents.rotate(name, actor=actor, seen=seen))
        if change == "suspend":
            agents.revoke_delegation(name, actor=actor, seen=seen)
            return _done(request, name, f"{name} is suspended.")
        agents.revoke(name, actor=actor, seen=seen)
        return _done(request, name, f"{name} is revoked.")

    about = _about(_entry(name))
    return changes.page(request, f"agent_{change}.html", form, perform, events, **about)


def _entry(name: str) -> agents.Entry:
    try:
        return agents.entries([agents.find(name)])[0]
    except NotFound:
        raise Http404 from None


def _about(entry: agents.Entry) -> dict[str, object]:
    return {"entry": entry, "open_plans": agents.open_plans(entry.delegation).count()}


def _actor(request: HttpRequest) -> str:
    return request.user.get_username()


def _token(request: HttpRequest, name: str, token: str) -> HttpResponse:
    return render(request, "approvals/directory/token.html", {"name": name, "token": token})


def _done(request: HttpRequest, name: str, words: str) -> HttpResponse:
    messages.success(request, words)
    return redirect("approvals:agent", name)
