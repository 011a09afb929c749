"""The WSGI application, for `serve` or for a server of your own."""

import os

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from approvals.site import preparation
from effects import databases
from effects.host import wakeups

# Long enough to sit out a burst, short enough that /healthz reports a database that is gone.
POOL_TIMEOUT_SECONDS = 15
# The pool doubles its pause after each failed attempt, so it could be down twice as long as the
# database. After this long it stops, and the next request starts again with a short pause.
RECONNECT_SECONDS = 5

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "approvals.site.settings")

database = settings.DATABASES["default"]
if database["ENGINE"] == databases.POSTGRESQL:
    # There are more threads here than PostgreSQL takes connections, so they share a few.
    database["CONN_MAX_AGE"] = 0
    database["CONN_HEALTH_CHECKS"] = False  # Our backend checks a pooled connection itself.
    database["OPTIONS"]["pool"] = {
        "min_size": 1,
        "max_size": settings.COUNTERFOIL_WEB_CONNECTIONS,
        "timeout": POOL_TIMEOUT_SECONDS,
        "reconnect_timeout": RECONNECT_SECONDS,
    }

preparation.make_home()
wakeups.linger()
application = get_wsgi_application()
