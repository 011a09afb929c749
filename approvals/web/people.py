"""The people pages. A new password is shown only in the response to its POST."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any

from django import forms
from django.contrib import auth, messages
from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.core.validators import MaxValueValidator
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from approvals import conf, history
from approvals.administration import (
    agents,
    change_kinds,
    enrolments,
    mistakes,
    people,
    resets,
    staffing,
    stand_ins,
)
from approvals.administration.resets import Reset
from approvals.authority import admins, policies
from approvals.models import Delegation, StandIn
from approvals.web import changes
from approvals.web.accounts import SignedInRequest
from approvals.web.changes import AS_TYPED, ChangeForm, PersonChoice, ZonedForm
from approvals.web.days import day_field
from effects import canonical, seam
from effects.text import visible
from effects.web import navigation
from effects.web.roles import Role, has_role, role_required

ROLES = {
    Role.APPROVER: "Approver: decides plans",
    Role.OPERATOR: "Operator: settles unknown outcomes, pauses sending",
    Role.AUDITOR: "Auditor: reads the history and exports evidence",
    Role.ADMIN: "Admin: changes the policy, agents and people",
}
_NOT_TOO_FAR = MaxValueValidator(date(9000, 1, 1), "That is too far away.")


class MembershipForm(forms.Form):
    email = forms.EmailField(
        label="E-mail address (optional)", help_text="Where notifications go.", required=False
    )
    roles = forms.TypedMultipleChoiceField(
        required=False,
        coerce=Role,
        widget=forms.CheckboxSelectMultiple,
        choices=[(role.value, label) for role, label in ROLES.items()],
    )
    groups = forms.MultipleChoiceField(
        help_text="A rule of the policy can ask for approvers from one group.",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    group = forms.CharField(
        label="New group (optional)", required=False, widget=forms.TextInput(attrs=AS_TYPED)
    )
    field_order = ["name", "email", "roles", "groups", "group"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if known := mistakes.known_groups():
            self.fields["groups"].choices = [(name, visible(name)) for name in known]  # type: ignore[attr-defined]
        else:
            del self.fields["groups"]

    @property
    def membership(self) -> dict[str, Any]:
        cleaned = self.cleaned_data
        groups = [*cleaned.get("groups", ()), *filter(None, [cleaned["group"]])]
        return {"roles": cleaned["roles"], "groups": groups, "email": cleaned["email"]}


class NewPersonForm(MembershipForm):
    name = forms.CharField(
        label="Username",
        help_text="With no spaces. It cannot be changed.",
        widget=forms.TextInput(attrs=AS_TYPED),
    )


class PersonForm(MembershipForm, ChangeForm):
    """Edits a person who already exists."""


class StandInForm(ZonedForm):
    first_day = day_field("First day", validators=[_NOT_TOO_FAR])
    last_day = day_field(
        "Last day",
        help_text="Up to midnight at the end of it, in the time zone below.",
        validators=[_NOT_TOO_FAR],
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["absent"] = PersonChoice(Role.APPROVER, label="Approver who is away")
        self.fields["person"] = PersonChoice(label="Stand-in")
        self.order_fields(["absent", "person", "first_day", "last_day", "zone"])

    @property
    def period(self) -> tuple[datetime, datetime]:
        first, last = self.cleaned_data["first_day"], self.cleaned_data["last_day"]
        start = datetime.combine(first, time(), self.chosen_zone)
        return start, datetime.combine(last + timedelta(days=1), time(), self.chosen_zone)


@role_required(Role.ADMIN)
@require_safe
def listing(request: HttpRequest) -> HttpResponse:
    page = Paginator(people.everyone(), changes.PAGE_SIZE).get_page(request.GET.get("page"))
    now = seam.now()
    context = {
        "page": page,
        "entries": [people.entry(each) for each in page],
        "warnings": staffing.of_approvers(policies.in_force().policy),
        "stand_ins": stand_ins.entries(stand_ins.current(now), now),
    }
    return render(request, "approvals/administration/people.html", context)


@role_required(Role.ADMIN)
def person(request: SignedInRequest, key: str) -> HttpResponse:
    found = find(key)
    events = history.of_person(found.get_username())
    # Read the position first: a change in between then gets the form refused, and is not undone.
    seen, entry = history.position(events), people.entry(find(key))
    initial = {"seen": seen, "roles": entry.roles, "groups": entry.groups, "email": entry.email}
    form = PersonForm(changes.posted(request), initial=initial)

    def perform() -> HttpResponse:
        seen = form.cleaned_data["seen"]
        people.set_membership(found, **form.membership, actor=request.user, seen=seen)
        return _done(request, found, "Saved.")

    def as_plan() -> change_kinds.Kind:
        return change_kinds.ChangePerson(person=entry.name, **form.membership)

    now = seam.now()
    theirs = stand_ins.current(now).filter(Q(person=found) | Q(absent=found))
    context = {
        "entry": entry,
        "warnings": mistakes.in_groups(entry.groups),
        "is_self": found == request.user,
        "may_change": request.user.is_superuser or not found.is_superuser,
        "delegations": _delegations(found),
        "passkeys": enrolments.passkeys_of(found),
        "has_enrolled": not enrolments.is_first(found),
        "stand_ins": stand_ins.entries(theirs, now),
        **changes.history_context(request, events),
    }
    return changes.form_page(request, "person.html", form, perform, as_plan, **context)


@role_required(Role.ADMIN)
def add(request: SignedInRequest) -> HttpResponse:
    form = NewPersonForm(changes.posted(request))

    def perform() -> HttpResponse:
        name, password = form.cleaned_data["name"], people.new_password()
        added = people.add(name, **form.membership, password=password, actor=request.user)
        return _show_password(request, added, password)

    def as_plan() -> change_kinds.Kind:
        name = get_user_model().normalize_username(form.cleaned_data["name"])
        return change_kinds.AddPerson(person=name, **form.membership)

    mails = conf.settings.SENDS_MAIL
    return changes.form_page(request, "person_add.html", form, perform, as_plan, mails=mails)


@role_required(Role.ADMIN)
def change(request: SignedInRequest, key: str, change: str) -> HttpResponse:
    """Confirm and make a change: "password", "passkeys", "deactivate" or "reactivate"."""
    found = find(key)
    if change == "password" and found == request.user:
        # That page asks for the old password, so an unattended session cannot change it.
        return redirect("approvals:password_change")
    events = history.of_person(found.get_username())
    form = ChangeForm(changes.posted(request), initial={"seen": history.position(events)})

    by_mail = change in tuple(Reset) and admins.must_agree()

    def perform() -> HttpResponse:
        actor, seen = request.user, form.cleaned_data["seen"]
        if by_mail:
            return _done(request, found, _mail_reset(found, Reset(change), actor, seen))
        if change == "password":
            password = people.new_password()
            people.set_password(found, password, actor=actor, seen=seen)
            return _show_password(request, found, password)
        if change == "passkeys":
            enrolments.reset(found, actor=actor, seen=seen)
            return _done(request, found, "Their passkeys are reset. They can now add a new one.")
        people.set_active(found, change == "reactivate", actor=actor, seen=seen)
        return _done(request, found, f"{visible(found.get_username())} is {change}d.")

    delegations = _delegations(found)
    open_plans = sum(agents.count_open_plans(each, request.user) for each in delegations)
    context = {
        "entry": people.entry(found),
        "delegations": delegations,
        "open_plans": open_plans,
        "by_mail": by_mail,
        "obstacle": resets.obstacle(found),
    }
    as_plan = _as_plan(found, change)
    return changes.form_page(request, f"person_{change}.html", form, perform, as_plan, **context)


def _as_plan(found: User, change: str) -> Callable[[], change_kinds.Kind] | None:
    if change == "reactivate":
        return partial(change_kinds.ReactivatePerson, person=found.get_username())
    if change == "deactivate" and people.leaves_too_few_admins(found):
        return partial(change_kinds.DeactivatePerson, person=found.get_username())
    return None


def _mail_reset(owner: User, reset: Reset, actor: User, seen: int) -> str:
    if reset is Reset.PASSWORD:
        resets.offer_password(owner, actor=actor, seen=seen)
        return "A link with which to choose a password is on its way to them."
    if resets.offer_passkeys(owner, actor=actor, seen=seen):
        return "Their passkeys are removed. A link that lets them add one is on its way to them."
    return f"Their passkeys are removed, and they cannot add one yet. {resets.obstacle(owner)}"


@role_required(Role.ADMIN)
def add_stand_in(request: SignedInRequest) -> HttpResponse:
    form = StandInForm(changes.posted(request), initial={"absent": request.GET.get("for")})

    def perform() -> HttpResponse:
        chosen = form.cleaned_data
        stand_ins.add(chosen["person"], chosen["absent"], *form.period, actor=request.user)
        messages.success(request, "The stand-in is named.")
        return redirect("approvals:people")

    def as_plan() -> change_kinds.Kind:
        absent, stand_in = (form.cleaned_data[each].get_username() for each in ("absent", "person"))
        start, end = form.period
        return change_kinds.NameStandIn(
            person=absent, stand_in=stand_in, starts_at=start, ends_at=end
        )

    return changes.form_page(request, "stand_in_add.html", form, perform, as_plan)


@role_required(Role.ADMIN)
def cancel_stand_in(request: SignedInRequest, key: int) -> HttpResponse:
    stand_in = get_object_or_404(StandIn, id=key)

    def perform() -> HttpResponse:
        cancelled = stand_ins.cancel(stand_in, actor=request.user)
        messages.success(request, f"The stand-in {'is cancelled' if cancelled else 'had ended'}.")
        return redirect("approvals:people")

    form = forms.Form(changes.posted(request))
    return changes.form_page(request, "stand_in_cancel.html", form, perform, stand_in=stand_in)


def find(key: str) -> User:
    try:
        return get_object_or_404(people.everyone(), pk=canonical.storable(key))
    except (ValueError, ValidationError):  # Not a key of this project's user model.
        raise Http404 from None


def _delegations(subject: User) -> list[Delegation]:
    return list(Delegation.objects.filter(subject=subject, revoked_at=None).order_by("agent"))


def _show_password(request: HttpRequest, owner: User, password: str) -> HttpResponse:
    entry = people.entry(owner)
    context = {"entry": entry, "password": password, "warnings": mistakes.in_groups(entry.groups)}
    return render(request, "approvals/administration/password.html", context)


def _done(request: HttpRequest, changed: User, message: str) -> HttpResponse:
    messages.success(request, message)
    if changed == request.user and not changed.is_active:
        auth.logout(request)  # Their session has been deleted, and could not be saved.
        return redirect("approvals:inbox")
    if changed == request.user and not has_role(changed, Role.ADMIN):
        return redirect(navigation.home_url(changed))
    return redirect("approvals:person", changed.pk)
