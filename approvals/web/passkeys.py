"""The page on which people manage their own passkeys."""

import json

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from approvals.administration import enrolments, reauthentication
from approvals.administration.enrolments import MAX_NAME_CHARACTERS
from approvals.passkeys import signing, trust
from approvals.web import changes
from approvals.web.accounts import SignedInRequest
from effects.errors import Refused
from effects.web.roles import role_required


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
def listing(request: SignedInRequest) -> HttpResponse:
    """List the person's passkeys. A POST starts to add one, given a name and proof of identity."""
    person = request.user
    first, has_password = enrolments.is_first(person), person.has_usable_password()
    form = (FirstPasskeyForm if first and has_password else NameForm)(changes.posted(request))
    offer = signing.offer(request, person, required=True)

    def perform() -> HttpResponse:
        name = form.cleaned_data["name"]
        if first:
            proof = reauthentication.check(request, person, form.cleaned_data.get("password", ""))
            options = enrolments.begin_first(person, name, proof)
        else:
            options = enrolments.begin_another(person, name, _assertion(request))
        context = {"name": name, "options": json.dumps(options), "signing": offer}
        return render(request, "approvals/administration/passkey_create.html", context)

    context = {
        "passkeys": enrolments.passkeys_of(person),
        "usable": trust.usable(person),
        "signing": offer,
        "first": first,
        "must_sign_in_again": not (has_password or reauthentication.has_just_signed_in(request)),
    }
    return changes.form_page(request, "passkeys.html", form, perform, **context)


@role_required()
@require_POST
def create(request: SignedInRequest) -> HttpResponse:
    try:
        enrolments.finish(request.user, request.POST.get("answer", ""))
        messages.success(request, "The passkey is added.")
    except Refused as refusal:
        messages.error(request, f"No passkey was added. {refusal}")
    return redirect("approvals:passkeys")


@role_required()
def rename(request: SignedInRequest, key: int) -> HttpResponse:
    passkey = get_object_or_404(enrolments.passkeys_of(request.user), id=key)
    form = NameForm(changes.posted(request), initial={"name": passkey.name})

    def perform() -> HttpResponse:
        enrolments.rename(request.user, passkey, form.cleaned_data["name"])
        messages.success(request, "The passkey is renamed.")
        return redirect("approvals:passkeys")

    return changes.form_page(request, "passkey_rename.html", form, perform, passkey=passkey)


@role_required()
def remove(request: SignedInRequest, key: int) -> HttpResponse:
    person = request.user
    passkey = get_object_or_404(enrolments.passkeys_of(person), id=key)
    form = forms.Form(changes.posted(request))

    def perform() -> HttpResponse:
        enrolments.remove(person, passkey, _assertion(request))
        messages.success(request, "The passkey is removed.")
        return redirect("approvals:passkeys")

    offer = signing.offer(request, person, required=True)
    context = {"passkey": passkey, "last": trust.usable(person) == [passkey], "signing": offer}
    return changes.form_page(request, "passkey_remove.html", form, perform, **context)


def _assertion(request: HttpRequest) -> str:
    if assertion := request.POST.get("assertion"):
        return assertion
    raise Refused("passkey_required", "This needs one of your passkeys, and JavaScript.")
