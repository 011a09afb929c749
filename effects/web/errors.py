"""Error pages. An htmx request gets only the text, for the open page to show as a notice."""

from collections.abc import Sequence

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.middleware.csrf import REASON_NO_CSRF_COOKIE
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers
from django.utils.text import get_text_list
from django_htmx.middleware import HtmxDetails

from effects.web import unrecorded
from effects.web.middleware import is_script, open_page, say_signed_out


def error_page(request: HttpRequest, status: int, title: str, advice: str) -> HttpResponse:
    """Say what went wrong and what to do next."""
    if HtmxDetails(request):
        text = f"{title}. {advice}"
        response = HttpResponse(text, status=status, content_type="text/plain; charset=utf-8")
    else:
        # The navigation and the pause banner read the database, which may be what has failed,
        # and a request that was refused as malformed has not been given a user.
        bare = status >= 500 or not hasattr(request, "user")
        context = {"status": status, "title": title, "advice": advice, "bare": bare}
        page = render_to_string("effects/error.html", context, None if bare else request)
        response = HttpResponse(page, status=status)
    add_never_cache_headers(response)
    return response


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    from_elsewhere = reason.startswith(("Origin", "Referer"))
    page = None if from_elsewhere or is_script(request) else open_page(request)
    if page and unrecorded.keep(request, page):
        if not request.user.is_authenticated:
            say_signed_out(request, kept=True)
        return HttpResponseRedirect(page)
    advice = "Nothing was changed. Reload the page that you were on, then try again."
    if reason == REASON_NO_CSRF_COOKIE:
        advice += " Your browser must accept cookies from this site."
    elif from_elsewhere:
        advice += " If it happens again, this may not be the address that the server is set up for."
    return error_page(request, 403, "That form is out of date", advice)


def wrong_role(request: HttpRequest, roles: Sequence[str]) -> HttpResponse:
    advice = f"It needs the {get_text_list(list(roles))} role. An admin can give you that."
    return error_page(request, 403, "You do not have access to this page", advice)


def bad_request(request: HttpRequest, exception: Exception | None = None) -> HttpResponse:
    advice = "It was too large, malformed, or sent to an address that the server is not set up for."
    return error_page(request, 400, "That request could not be read", advice)


def permission_denied(request: HttpRequest, exception: Exception | None = None) -> HttpResponse:
    advice = "If you should be, ask an admin."
    return error_page(request, 403, "You are not allowed to do that", advice)


def not_found(request: HttpRequest, exception: Exception | None = None) -> HttpResponse:
    advice = "If you followed a link from a message, check that it was copied whole."
    return error_page(request, 404, "There is nothing at this address", advice)


def server_error(request: HttpRequest) -> HttpResponse:
    advice = (
        "What you asked for may or may not have been saved. "
        "Open the page again and check before you repeat it."
    )
    return error_page(request, 500, "Something went wrong on the server", advice)
