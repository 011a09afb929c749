"""Post/Redirect/Get for views that answer a form with a page: a refusal, or a preview.

A browser cannot reload the answer to a POST, or go back to it, without sending the form again. So
the page waits in the session, and the browser is redirected to fetch it. A refusal is shown once.
A view with previews has all of its pages kept, as they hold edits, until a later form to its
address succeeds or the view itself refuses.
"""

import secrets
from collections.abc import Callable
from http import HTTPStatus

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.utils.encoding import escape_uri_path

from effects.web import unrecorded
from effects.web.messages import say

PARAMETER = "answer"
# The session is read on every request, so it must stay small.
MAX_PAGES = 3
MAX_PAGE_BYTES = 1_000_000

_SESSION_KEY = "counterfoil_answers"
_REFUSALS = (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)


def is_from_a_browser(request: HttpRequest) -> bool:
    """Tell a page's form from a program's POST, which may accept HTML but names no author."""
    return _is_navigation(request) and unrecorded.AUTHOR_FIELD in request.POST


def redirect_to(
    request: HttpRequest, response: HttpResponseBase, *, previews: bool
) -> HttpResponseBase:
    """Replace the page that answers a browser's POST with a redirect to it."""
    if not is_from_a_browser(request) or settings.SESSION_ENGINE.endswith("signed_cookies"):
        return response
    pages = request.session.get(_SESSION_KEY, [])
    if isinstance(response, HttpResponseRedirect):
        _store(request, [page for page in pages if page["path"] != request.path])
        return response
    status = response.status_code
    if not (
        (status in _REFUSALS or (previews and status == HTTPStatus.OK))
        and isinstance(response, HttpResponse)
        and response["Content-Type"].startswith("text/html")
        and len(response.content) <= MAX_PAGE_BYTES
    ):
        return response
    query = request.GET.copy()
    query[PARAMETER] = key = secrets.token_urlsafe(9)
    page = {"key": key, "path": request.path, "status": status, "html": response.text}
    _store(request, [*pages, page][-MAX_PAGES:])
    location = f"{escape_uri_path(request.path)}?{query.urlencode()}"
    return HttpResponseRedirect(location, status=HTTPStatus.SEE_OTHER)


def waiting_page(
    request: HttpRequest, view: Callable[[], HttpResponseBase], *, previews: bool
) -> HttpResponseBase:
    """Return the page that this GET was redirected to if it still holds, or else the view's."""
    if request.method != "GET" or PARAMETER not in request.GET or not _is_navigation(request):
        return view()
    pages, wanted = request.session.get(_SESSION_KEY, []), (request.GET[PARAMETER], request.path)
    page = next((each for each in pages if (each["key"], each["path"]) == wanted), None)
    if page is None:
        if previews:
            say(request, messages.INFO, "That step is no longer kept, so its edits are not shown.")
        return view()
    if not page.get("shown"):
        others = [each for each in pages if each is not page]
        _store(request, [*others, page | {"shown": True}] if previews else others)
    elif (present := view()).status_code != HTTPStatus.OK:
        return present
    return HttpResponse(page["html"], status=page["status"])


def _is_navigation(request: HttpRequest) -> bool:
    """Tell a browser's window from htmx and from most programs, which accept anything."""
    return "text/html" in request.headers.get("Accept", "")


def _store(request: HttpRequest, pages: list[dict[str, object]]) -> None:
    if pages != request.session.get(_SESSION_KEY, []):
        request.session[_SESSION_KEY] = pages
