"""The forms of the passkeys page."""

from django import forms

from approvals.passkeys.enrolments import MAX_NAME_CHARACTERS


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
