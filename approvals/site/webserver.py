"""Gunicorn's configuration: `gunicorn --config python:approvals.site.webserver --bind ADDRESS`."""

import gc
import os
import resource
import time
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.urls import get_resolver
from gunicorn import glogging

from approvals.site import logs

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "approvals.site.settings")

# Gunicorn reads this much of a body that was left unread. Past it, it drops the connection.
UNREAD_BYTES = 64 * 1024
# Time for a client to finish sending a refused body, as many read no answer until they have.
DISCARD_SECONDS = 5

wsgi_app = "approvals.site.wsgi:application"
worker_class = "gthread"
workers = settings.COUNTERFOIL_WEB_WORKERS
threads = settings.COUNTERFOIL_WEB_THREADS
worker_connections = threads + 1000  # The extra ones are idle keep-alive connections.
# Longer than clients and proxies keep an idle connection, so that they are the ones to close it.
keepalive = 75
# Only an agent that waits for an outcome takes longer, and it can safely ask again.
graceful_timeout = 3
# Django decides whether to believe a proxy's X-Forwarded-Proto.
secure_scheme_headers: dict[str, str] = {}
control_socket_disable = True  # Its default path is shared by every gunicorn of this user.
loglevel = settings.COUNTERFOIL_LOG_LEVEL


class Logger(glogging.Logger):  # type: ignore[misc]
    """Formats gunicorn's lines as the site's. `logconfig_dict` would log every request too."""

    def setup(self, cfg: object) -> None:
        super().setup(cfg)
        for handler in self.error_log.handlers:
            handler.setFormatter(logs.FORMATTERS[settings.COUNTERFOIL_LOG_FORMAT]())


logger_class = Logger


def post_worker_init(worker: object) -> None:
    """Spare the garbage collector what has been imported, and the objects of requests under way."""
    get_resolver().reverse_dict  # noqa: B018 - Imports every view.
    gc.freeze()
    gc.set_threshold(20_000)


def pre_request(worker: object, request: Any) -> None:
    """Answer with `Connection: close` if the body may be too long to skip, should it be refused."""
    for name, value in request.headers:
        if name == "TRANSFER-ENCODING" or (name == "CONTENT-LENGTH" and int(value) >= UNREAD_BYTES):
            request.force_close()


def post_request(worker: object, request: Any, environ: dict[str, Any]) -> None:
    """Discard the rest of such a body. To close on it would reset the connection."""
    if request.must_close and environ:
        deadline = time.monotonic() + DISCARD_SECONDS
        with suppress(Exception):  # However the body ends, the answer has been sent.
            while (left := deadline - time.monotonic()) > 0:
                environ["gunicorn.socket"].settimeout(left)
                if not request.body.read(1024):
                    return


def on_starting(server: object) -> None:
    """Raise the open-file limit for each thread's socket and database files. macOS gives 256."""
    allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = worker_connections + 4 * threads
    if ceiling != resource.RLIM_INFINITY:
        wanted = min(wanted, ceiling)
    if allowed != resource.RLIM_INFINITY and allowed < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, ceiling))
