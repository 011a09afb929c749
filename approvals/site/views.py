"""The health checks and the metrics endpoint, for load balancers and monitors."""

import logging

from django.conf import settings
from django.db import Error
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client.exposition import choose_encoder

from approvals.site import writability
from approvals.site.metrics import GatewayCollector
from effects import interface, redaction, seam

logger = logging.getLogger(__name__)


@never_cache
@require_safe
def health(request: HttpRequest, *, needs_worker: bool = False) -> JsonResponse:
    """Report whether the database answers and can be written, and a worker runs."""
    try:
        # First, because on a full disk SQLite may not even open.
        if obstacle := writability.obstacle():
            logger.error("The database cannot be written: %s", obstacle)
            return JsonResponse({"status": "cannot_write"}, status=503)
        workers = interface.live_workers(seam.now())
    except Error as error:
        return _database_unreachable(error)
    if workers:
        return JsonResponse({"status": "ok"})
    # /healthz stays 200: people must still be able to decide, and to see the warning.
    return JsonResponse({"status": "no_worker"}, status=503 if needs_worker else 200)


@never_cache
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.COUNTERFOIL_METRICS_TOKEN:
        raise Http404
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    is_right = constant_time_compare(token.strip(), settings.COUNTERFOIL_METRICS_TOKEN)
    if not (is_right and scheme.lower() == "bearer"):
        return HttpResponse(
            "Send COUNTERFOIL_METRICS_TOKEN as a bearer token.\n",
            content_type="text/plain",
            status=401,
            headers={"WWW-Authenticate": "Bearer"},
        )
    encode, content_type = choose_encoder("text/plain")  # Every scraper reads this format.
    try:
        return HttpResponse(encode(GatewayCollector()), content_type=content_type)
    except Error as error:
        return _database_unreachable(error)


def _database_unreachable(error: Error) -> JsonResponse:
    logger.error("The database cannot be reached: %s", redaction.describe(error))
    return JsonResponse({"status": "database_unreachable"}, status=503)
