"""The stand-alone server's settings, on a database in memory."""

from tests.settings import *  # noqa: F403
from tests.settings import INSTALLED_APPS

INSTALLED_APPS = [app for app in INSTALLED_APPS if not app.startswith("erp_mock")]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
DATABASE_ROUTERS = []
COUNTERFOIL_INSTALLATION_ID = "simulator"
LOGGING_CONFIG = None
