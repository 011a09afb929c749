"""The demo's settings on a temporary home. Each test process has its own, and its own databases."""

import atexit
import gc
import os
import secrets
import shutil
import tempfile

# Set this early, because loading the apps and collecting the tests make many lasting objects.
gc.set_threshold(50_000)

_home = tempfile.mkdtemp(prefix="counterfoil-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)

# Whatever the developer has set for a real installation must not reach the tests.
for _name in [name for name in os.environ if name.startswith("COUNTERFOIL_")]:
    if not _name.startswith("COUNTERFOIL_TEST_"):
        del os.environ[_name]
os.environ["COUNTERFOIL_HOME"] = _home
# Hundreds of processes start in a run. Each would otherwise compile all of Django afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

from erp_mock.demo.settings import *  # noqa: E402, F403
from erp_mock.demo.settings import DATABASES  # noqa: E402

for _alias, _database in DATABASES.items():
    # A thread that a test starts must not leave a connection behind.
    _database["CONN_MAX_AGE"] = 0
    if _database["ENGINE"].endswith("sqlite3"):
        # Files, because threads and processes must contend for them as they do in production.
        _database["TEST"] = {"NAME": f"{_home}/test-{_alias}.sqlite3", "DEPENDENCIES": []}
        # Only a power cut could tell the difference. Servers that tests start keep FULL.
        _database["OPTIONS"]["init_command"] += ";PRAGMA synchronous=OFF"
    else:
        _database["TEST"] = {"NAME": f"test_counterfoil_{secrets.token_hex(6)}"}

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Otherwise each test client would list every static file.
