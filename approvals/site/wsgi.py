"""The WSGI application, for `serve` or for a server of your own."""

import os

from django.core.wsgi import get_wsgi_application

from approvals.site import preparation

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "approvals.site.settings")
preparation.make_home()
application = get_wsgi_application()
