"""The pages for signing in and out and for changing one's password."""

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView, LogoutView, PasswordChangeView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import get_script_prefix

from approvals.administration import people
from effects.web import navigation
from effects.web.roles import public, role_required


class SignedInRequest(HttpRequest):
    """The type of a request that `role_required` has let in. Its user is never anonymous."""

    user: User


class SignInForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "That username and password do not match. Capital letters count in both.",
    }


class SignInView(LoginView):
    template_name = "approvals/login.html"
    form_class = SignInForm

    def get_success_url(self) -> str:
        # Everybody arrives at the root URL, but that is the inbox, which only approvers can use.
        asked_for = self.get_redirect_url()
        if asked_for in ("", get_script_prefix()):
            return navigation.home_url(self.request.user)
        return asked_for


class ChangePasswordView(PasswordChangeView):
    template_name = "approvals/password_change.html"

    def form_valid(self, form: PasswordChangeForm) -> HttpResponse:
        person = form.user
        people.set_password(person, form.cleaned_data["new_password1"], actor=person.get_username())
        update_session_auth_hash(self.request, person)
        messages.success(self.request, "Password changed. Your other browsers are signed out.")
        return redirect(navigation.home_url(self.request.user))


sign_in = public(SignInView.as_view())
sign_out = public(LogoutView.as_view(next_page="approvals:login"))
change_password = role_required()(ChangePasswordView.as_view())
