"""The page on which people manage their own passkeys."""

import json
from typing import TYPE_CHECKING, cast

from django import forms
from django.contrib import messages
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from approvals.administration import enrolments, reauthentication
from approvals.administration.enrolments import MAX_NAME_CHARACTERS
from approvals.passkeys import signing, trust
from approvals.web import changes
from effects.errors import Refused
from effects.web.roles import role_required

if TYPE_CHECKING:
    from django.contrib.auth.models import User


class NameForm(forms.Form):
    name = forms.CharField(
        label="Name for the passkey",
        max_length=MAX_NAME_CHARACTERS,
        help_text="Such as “Work laptop”.",
        widget=forms.TextInput(attrs={"autocomplete": "off"}),
    )


class FirstPasskeyForm(NameForm):
    password = forms.CharField(
        label="Your password",
        strip=False,
        widget=forms.PasswordInput(attrs={"autocomplete": "current-password"}),
    )


@sensitive_post_parameters("password")
@role_required()
def listing(request: HttpRequest) -> HttpResponse:
    """The list, and the first step of adding one: its name, and a proof."""
    person = cast("User", request.user)
    first, has_password = enrolments.is_first(person), person.has_usable_password()
    form = (FirstPasskeyForm if first and has_password else NameForm)(changes.posted(request))

    def perform() -> HttpResponse:
        name = form.cleaned_data["name"]
        if first:
            proof = reauthentication.check(request, person, form.cleaned_data.get("password", ""))
            options = enrolments.begin_first(person, name, proof)
        else:
            options = enrolments.begin_another(person, name, _assertion(request))
        context = {"name": name, "options": json.dumps(options), "signing": offer}
        return render(request, "approvals/administration/passkey_create.html", context)

    offer = signing.offer(request, person, required=True)
    return changes.page(
        request,
        "passkeys.html",
        form,
        perform,
        passkeys=enrolments.of(person),
        usable=trust.usable(person),
        signing=offer,
        first=first,
        unproved=not (has_password or reauthentication.has_just_signed_in(request)),
    )


@role_required()
@require_POST
def create(request: HttpRequest) -> HttpResponse:
    try:
        enrolments.finish(cast("User", request.user), request.POST.get("answer", ""))
        messages.success(request, "The passkey is added.")
    except Refused as refusal:
        messages.error(request, f"No passkey was added. {refusal}")
    return redirect("approvals:passkeys")


@role_required()
def rename(request: HttpRequest, key: int) -> HttpResponse:
    person = cast("User", request.user)
    passkey = get_object_or_404(enrolments.of(person), id=key)
    form = NameForm(changes.posted(request), initial={"name": passkey.name})

    def perform() -> HttpResponse:
        enrolments.rename(person, passkey, form.cleaned_data["name"])
        messages.success(request, "The passkey is renamed.")
        return redirect("approvals:passkeys")

    return changes.page(request, "passkey_rename.html", form, perform, passkey=passkey)


@role_required()
def remove(request: HttpRequest, key: int) -> HttpResponse:
    person = cast("User", request.user)
    passkey = get_object_or_404(enrolments.of(person), id=key)

    def perform() -> HttpResponse:
        enrolments.remove(person, passkey, _assertion(request))
        messages.success(request, "The passkey is removed.")
        return redirect("approvals:passkeys")

    return changes.page(
        request,
        "passkey_remove.html",
        Form(changes.posted(request)),
        perform,
        passkey=passkey,
        last=trust.usable(person) == [passkey],
        signing=signing.offer(request, person, required=True),
    )


def _assertion(request: HttpRequest) -> str:
    if assertion := request.POST.get("assertion"):
        return assertion
    raise Refused("passkey_required", "This needs one of your passkeys, and JavaScript.")
