"""The views that redirect to the identity provider and handle its callback."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, HttpResponse
from django.urls import get_script_prefix
from django.views.decorators.cache import never_cache
from jwt import PyJWTError
from mozilla_django_oidc.views import OIDCAuthenticationCallbackView, OIDCAuthenticationRequestView
from requests import RequestException

from approvals.administration import reauthentication
from approvals.site.company import backend
from effects.errors import CounterfoilError
from effects.text import visible
from effects.web import navigation
from effects.web.errors import error_page
from effects.web.roles import public

logger = logging.getLogger(__name__)

_FAILED = "You were not signed in"
_BAD_ANSWER = (AttributeError, LookupError, PyJWTError, SuspiciousOperation, TypeError, ValueError)


class _SignInView(OIDCAuthenticationRequestView):  # type: ignore[misc]
    def __init__(self) -> None:
        self.metadata = backend.discover()
        super().__init__()

    def get_settings(self, name: str, *default: Any) -> Any:
        return backend.library_setting(name, *default, metadata=self.metadata)

    def get_extra_params(self, request: HttpRequest) -> dict[str, str]:
        return {"prompt": "login", "max_age": "0"} if "again" in request.GET else {}


class _CallbackView(OIDCAuthenticationCallbackView):  # type: ignore[misc]
    def get(self, request: HttpRequest) -> HttpResponse:
        # On an error the library signs the person out, and any other site could trigger that.
        return self.login_failure() if "error" in request.GET else super().get(request)

    @property
    def success_url(self) -> str:
        asked_for = self.request.session.pop("oidc_login_next", None)
        if asked_for in (None, get_script_prefix()):
            return navigation.home_url(self.user)
        return str(asked_for)

    def login_success(self) -> HttpResponse:
        response: HttpResponse = super().login_success()
        at, session = self.request.authenticated_at, self.request.session
        session[reauthentication.AUTHENTICATED_AT] = at if type(at) in (int, float) else None
        return response

    def login_failure(self) -> HttpResponse:
        advice = "It was cancelled, refused by your company's provider, or took too long."
        return error_page(self.request, 403, _FAILED, advice)


def _with_error_pages(view: Callable[[HttpRequest], HttpResponse]) -> Callable[..., Any]:
    @public
    @never_cache
    @wraps(view)
    def wrapper(request: HttpRequest) -> HttpResponse:
        try:
            return view(request)
        except CounterfoilError as refusal:
            logger.warning("Company sign-in refused: %s", visible(str(refusal)))
            return error_page(request, 403, _FAILED, visible(str(refusal)))
        except RequestException as error:
            # Do not log its message, in which the library quotes whatever the provider said.
            status = getattr(error.response, "status_code", "no answer")
            logger.warning("Company sign-in failed: %s (%s)", type(error).__name__, status)
            advice = "Your company's provider did not answer as it should. Try again later."
            return error_page(request, 502, _FAILED, advice)
        except _BAD_ANSWER as error:
            logger.warning("Company sign-in refused: %s", visible(repr(error)))
            advice = "The provider's answer could not be trusted. Try again, or tell an admin."
            return error_page(request, 403, _FAILED, advice)

    return wrapper


sign_in = _with_error_pages(_SignInView.as_view())
callback = _with_error_pages(_CallbackView.as_view())
