"""Redirects to the sign-in page when a session expires while a page is open."""

from urllib.parse import urlsplit, urlunsplit

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponseBase, QueryDict
from django.shortcuts import resolve_url
from django.utils.cache import add_never_cache_headers
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import escape_leading_slashes, url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from effects.web import unrecorded
from effects.web.messages import say


class SignInRedirectMiddleware(MiddlewareMixin):
    """Send the whole window to sign in, and bring it back to the page that the person was on.

    Left alone, htmx would swap the sign-in page into the middle of the old one, and Django would
    return afterwards to a bare fragment, or to an address that takes only POST.
    """

    def process_response(
        self, request: HttpRequest, response: HttpResponseBase
    ) -> HttpResponseBase:
        if response.status_code != 302:
            return response
        target = urlsplit(response["Location"])
        query = QueryDict(target.query, mutable=True)
        if "next" not in query or target.path != urlsplit(resolve_url(settings.LOGIN_URL)).path:
            return response

        if page := open_page(request):
            query["next"] = page
        location = urlunsplit(target._replace(query=query.urlencode(safe="/")))
        if not HtmxDetails(request):
            response["Location"] = location
            return response
        redirect = HttpResponseClientRedirect(location)
        redirect.cookies = response.cookies
        add_never_cache_headers(redirect)
        return redirect


def is_script(request: HttpRequest) -> bool:
    """Detect htmx, or a fetch such as for a passkey's challenge. Both report their own failures."""
    mode = request.headers.get("Sec-Fetch-Mode", "navigate")
    return mode != "navigate" or bool(HtmxDetails(request))


def say_signed_out(request: HttpRequest, *, kept: bool) -> None:
    """Have the sign-in page say what became of the form that was posted."""
    what = "Nothing was" if unrecorded.is_draft(request) else "That was not"
    then = "to go on where you were" if kept else "and do it again"
    say(request, messages.WARNING, f"Your session has ended. {what} recorded. Sign in {then}.")


def open_page(request: HttpRequest) -> str | None:
    """Return the path of the page that made this request, or None for a plain page load."""
    if HtmxDetails(request):
        url = request.headers.get("HX-Current-URL", "")
    elif request.method == "POST":
        url = request.headers.get("Referer", "")
    else:
        return None
    if not url_has_allowed_host_and_scheme(url, allowed_hosts={request.get_host()}):
        return None
    return escape_leading_slashes(urlunsplit(urlsplit(url)._replace(scheme="", netloc="")))
