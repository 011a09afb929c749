"""The pages that a mailed link opens. The link is the proof, so they need no sign-in."""

from django import forms
from django.contrib import messages
from django.contrib.auth.forms import SetPasswordForm
from django.contrib.auth.views import redirect_to_login
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from approvals.administration import resets
from approvals.administration.resets import Reset
from approvals.web import changes, people
from effects.text import visible
from effects.web.errors import error_page
from effects.web.roles import public


@public
@sensitive_post_parameters()
@never_cache
def follow(request: HttpRequest, reset: Reset) -> HttpResponse:
    """Only a POST uses the link up, because mail scanners open links."""
    try:
        person, token = people.find(request.GET.get("person", "")), request.GET.get("token", "")
    except Http404:
        return _lapsed(request)
    if not resets.holds(person, reset, token):
        return _lapsed(request)
    name = person.get_username()
    data, for_password = changes.posted(request), reset is Reset.PASSWORD
    form = SetPasswordForm(person, data) if for_password else forms.Form(data)

    def perform() -> HttpResponse:
        resets.use(person, reset, token, form.cleaned_data.get("new_password1", ""))
        if for_password:
            messages.success(request, f"The password of {visible(name)} is set. Sign in with it.")
            return redirect("approvals:login")
        messages.success(request, f"{visible(name)} can add a passkey again.")
        passkeys = reverse("approvals:passkeys")
        if request.user == person:
            return redirect(passkeys)
        # Somebody else may be signed in, and the passkeys page would be theirs.
        return redirect_to_login(passkeys, "approvals:login")

    return changes.form_page(request, f"reset_{reset}.html", form, perform, name=name)


def _lapsed(request: HttpRequest) -> HttpResponse:
    advice = "It has been used, has lapsed, or was not copied whole. Ask an admin for another."
    return error_page(request, 404, "This link does not work", advice)
