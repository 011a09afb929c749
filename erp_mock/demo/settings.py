"""The stand-alone server's settings, with the mock ERP and the demo's actions added."""

import os

# Set before the import below reads it, so that the demo never touches a real ledger by default.
os.environ["COUNTERFOIL_HOME"] = os.getenv("COUNTERFOIL_HOME", "").strip() or ".counterfoil-demo"

from approvals.conf import home
from approvals.site import settings as site
from approvals.site.settings import *  # noqa: F403
from effects import databases

# First, so that the demo's `serve` takes the place of the site's.
INSTALLED_APPS = ["erp_mock.demo", "erp_mock", *site.INSTALLED_APPS]

DATABASES = {
    **site.DATABASES,
    "erp": databases.configuration(site.COUNTERFOIL_HOME / "erp.sqlite3"),
}
DATABASE_ROUTERS = ["erp_mock.routers.ErpRouter"]

COUNTERFOIL_GENERATED = [*site.COUNTERFOIL_GENERATED, "ERP_TOKEN"]
ERP_TOKEN = home.secret(site.COUNTERFOIL_HOME, "ERP_TOKEN")
ERP_TIMEOUT_SECONDS: float = 10  # It answers in milliseconds; this outlasts a busy machine.

ROOT_URLCONF = "erp_mock.demo.urls"
