"""Reauthenticating a person before their first passkey. An open session alone is not enough."""

from django.contrib.auth import authenticate
from django.contrib.auth.models import User
from django.http import HttpRequest

from approvals.administration.enrolments import FirstProof
from approvals.passkeys.signing import NONCE_SECONDS
from effects import seam
from effects.errors import InvalidInput, Refused

#: When the company's provider last saw this session's person authenticate, in Unix seconds.
AUTHENTICATED_AT = "counterfoil_authenticated_at"


def has_just_signed_in(request: HttpRequest) -> bool:
    at = request.session.get(AUTHENTICATED_AT)
    return at is not None and abs(seam.now().timestamp() - at) < NONCE_SECONDS


def check(request: HttpRequest, person: User, password: str) -> FirstProof:
    if person.has_usable_password():
        # Through Django's backends, so that a wrong guess counts towards the sign-in lock-out.
        if authenticate(request, username=person.get_username(), password=password) != person:
            raise InvalidInput("That is not your password.", "password")
        return "password"
    if not has_just_signed_in(request):
        raise Refused("sign_in_again", "Sign in again first, to show that it is you.")
    return "company_sign_in"
