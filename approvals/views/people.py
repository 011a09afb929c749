"""The people pages. A new password is shown in the answer to its POST, and nowhere else."""

from typing import TYPE_CHECKING, cast

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db.models import Q
from django.forms import Form
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from approvals.directory import agents, history, people, stand_ins
from approvals.forms.directory import ChangeForm, NewPersonForm, PersonForm, StandInForm
from approvals.models import Delegation, StandIn
from approvals.passkeys import enrolments
from approvals.policy import revisions, staffing
from approvals.policy.parsing import PolicyError
from approvals.views import changes
from effects import canonical, seam
from effects.text import visible
from effects.web import navigation
from effects.web.roles import Role, has_role, role_required

if TYPE_CHECKING:
    from django.contrib.auth.models import User


@role_required(Role.ADMIN)
@require_safe
def listing(request: HttpRequest) -> HttpResponse:
    page = Paginator(people.everyone(), changes.PAGE_SIZE).get_page(request.GET.get("page"))
    try:
        warnings = staffing.of_approvers(revisions.policy_of(revisions.active()))
    except PolicyError:
        warnings = []  # The policy page says what is wrong with it.
    context = {
        "page": page,
        "entries": people.entries(page),
        "warnings": warnings,
        "stand_ins": stand_ins.current(seam.now()),
    }
    return render(request, "approvals/directory/people.html", context)


@role_required(Role.ADMIN)
def person(request: HttpRequest, key: str) -> HttpResponse:
    found = _find(key)
    events = history.of_person(found.get_username())
    # The position first: a change in between then makes the form stale, not blind.
    seen, entry = history.position(events), people.entry(_find(key))
    initial = {"seen": seen, "roles": entry.roles, "groups": entry.groups, "email": entry.email}
    form = PersonForm(changes.posted(request), initial=initial)

    def perform() -> HttpResponse:
        seen = form.cleaned_data["seen"]
        people.set_membership(found, **form.membership, actor=_admin(request), seen=seen)
        return _done(request, found, "Saved.")

    return changes.page(
        request,
        "person.html",
        form,
        perform,
        events,
        entry=entry,
        is_self=found == request.user,
        may_change=_admin(request).is_superuser or not found.is_superuser,
        delegations=_delegations(found),
        passkeys=enrolments.of(found),
        has_enrolled=not enrolments.is_first(found),
        stand_ins=stand_ins.current(seam.now()).filter(Q(person=found) | Q(absent=found)),
        **changes.told(request, events),
    )


@role_required(Role.ADMIN)
def add(request: HttpRequest) -> HttpResponse:
    form = NewPersonForm(changes.posted(request))

    def perform() -> HttpResponse:
        name, password = form.cleaned_data["name"], people.new_password()
        added = people.add(name, **form.membership, password=password, actor=_admin(request))
        return _password(request, added, password)

    return changes.page(request, "person_add.html", form, perform)


@role_required(Role.ADMIN)
def change(request: HttpRequest, key: str, change: str) -> HttpResponse:
    """The changes that ask only for a yes: "password", "passkeys", "deactivate", "reactivate"."""
    found = _find(key)
    if change == "password" and found == request.user:
        # That page asks for the old one, which whoever finds an open session does not have.
        return redirect("approvals:password_change")
    events = history.of_person(found.get_username())
    form = ChangeForm(changes.posted(request), initial={"seen": history.position(events)})

    def perform() -> HttpResponse:
        actor, seen = _admin(request), form.cleaned_data["seen"]
        if change == "password":
            password = people.new_password()
            people.set_password(found, password, actor=actor, seen=seen)
            return _password(request, found, password)
        if change == "passkeys":
            enrolments.reset(found, actor=actor, seen=seen)
            return _done(request, found, "Their passkeys are reset. They can now add a new one.")
        people.set_active(found, change == "reactivate", actor=actor, seen=seen)
        return _done(request, found, f"{visible(found.get_username())} is {change}d.")

    delegations = _delegations(found)
    return changes.page(
        request,
        f"person_{change}.html",
        form,
        perform,
        events,
        entry=people.entry(found),
        delegations=delegations,
        open_plans=sum(agents.open_plans(each).count() for each in delegations),
    )


@role_required(Role.ADMIN)
def add_stand_in(request: HttpRequest) -> HttpResponse:
    form = StandInForm(changes.posted(request), initial={"absent": request.GET.get("for")})

    def perform() -> HttpResponse:
        chosen = form.cleaned_data
        stand_ins.add(chosen["person"], chosen["absent"], *form.period, actor=_admin(request))
        messages.success(request, "The stand-in is named.")
        return redirect("approvals:people")

    return changes.page(request, "stand_in_add.html", form, perform)


@role_required(Role.ADMIN)
def cancel_stand_in(request: HttpRequest, key: int) -> HttpResponse:
    stand_in = get_object_or_404(StandIn, id=key)

    def perform() -> HttpResponse:
        cancelled = stand_ins.cancel(stand_in, actor=_admin(request))
        messages.success(request, f"The stand-in {'is cancelled' if cancelled else 'had ended'}.")
        return redirect("approvals:people")

    form = Form(changes.posted(request))
    return changes.page(request, "stand_in_cancel.html", form, perform, stand_in=stand_in)


def _find(key: str) -> "User":
    try:
        return get_object_or_404(people.everyone(), pk=canonical.storable(key))
    except (ValueError, ValidationError):  # Not a key of this project's user model.
        raise Http404 from None


def _admin(request: HttpRequest) -> "User":
    return cast("User", request.user)


def _delegations(subject: "User") -> list[Delegation]:
    return list(Delegation.objects.filter(subject=subject, revoked_at=None).order_by("agent"))


def _password(request: HttpRequest, owner: "User", password: str) -> HttpResponse:
    context = {"entry": people.entry(owner), "password": password}
    return render(request, "approvals/directory/password.html", context)


def _done(request: HttpRequest, changed: "User", words: str) -> HttpResponse:
    messages.success(request, words)
    if changed == request.user and not has_role(changed, Role.ADMIN):
        return redirect(navigation.home_url(changed))
    return redirect("approvals:person", changed.pk)
