"""The API's URLs. Unknown routes and methods are answered with JSON problems too."""

from collections.abc import Callable
from typing import Any

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, URLResolver, path, re_path
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt

from approvals.api import mcp
from approvals.api.problems import problem
from approvals.api.routes import api
from effects.web.roles import public

View = Callable[..., HttpResponse]


def _for_agents(view: View) -> View:
    """Exempt a view from sign-in and CSRF checks, since a bearer token is the only credential.

    Also from a host project's ATOMIC_REQUESTS, which would hold locks while an agent waits.
    """

    @public
    @transaction.non_atomic_requests
    @csrf_exempt
    @never_cache
    def agents_view(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        response = view(request, **kwargs)
        if response.status_code != 405:
            return response
        allowed = ", ".join(sorted(response["Allow"].split(", ")))
        response = problem("method_not_allowed", f"This route takes only {allowed}.")
        response["Allow"] = allowed
        return response

    return agents_view


def _no_such_route(request: HttpRequest) -> HttpResponse:
    return problem("not_found", "There is no such route. /api/v1/openapi.json lists them.")


_routes, _app_name, _namespace = api.urls
for _route in _routes:
    if isinstance(_route, URLPattern):
        _view = _no_such_route if _route.name == "api-root" else _route.callback
        _route.callback = _for_agents(_view)

urlpatterns: list[URLPattern | URLResolver] = [
    path("api/v1/", (_routes, _app_name, _namespace)),
    re_path(r"^api/", _for_agents(_no_such_route)),
    re_path(r"^mcp/?$", _for_agents(mcp.endpoint), name="mcp"),
]
