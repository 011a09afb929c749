"""Post/Redirect/Get for views that answer a form with a page: a refusal, or a preview.

A browser cannot reload the answer to a POST, or go back to it, without sending the form again. So
the page waits in the session, and the browser is redirected to fetch it. A refusal is shown once.
A preview stays until a later form to its address succeeds. Then the view answers again.
"""

import secrets
from http import HTTPStatus

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.utils.encoding import escape_uri_path

PARAMETER = "answer"
# The session is read on every request, so it must stay small.
MAX_PAGES = 3
MAX_PAGE_BYTES = 1_000_000

_SESSION_KEY = "counterfoil_answers"
_REFUSALS = (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)


def redirect_to(
    request: HttpRequest, response: HttpResponseBase, *, previews: bool
) -> HttpResponseBase:
    """Replace the page that answers a browser's POST with a redirect to it."""
    if not _is_navigation(request) or settings.SESSION_ENGINE.endswith("signed_cookies"):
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


def waiting_page(request: HttpRequest) -> HttpResponse | None:
    """Return the page that this GET was redirected to, if it is still kept."""
    if request.method != "GET" or PARAMETER not in request.GET or not _is_navigation(request):
        return None
    pages = request.session.get(_SESSION_KEY, [])
    for page in pages:
        if (page["key"], page["path"]) == (request.GET[PARAMETER], request.path):
            if page["status"] in _REFUSALS:
                _store(request, [each for each in pages if each is not page])
            return HttpResponse(page["html"], status=page["status"])
    return None


def _is_navigation(request: HttpRequest) -> bool:
    """Tell a browser's window from htmx and from programs, which accept anything."""
    return "text/html" in request.headers.get("Accept", "")


def _store(request: HttpRequest, pages: list[dict[str, object]]) -> None:
    if pages != request.session.get(_SESSION_KEY, []):
        request.session[_SESSION_KEY] = pages
