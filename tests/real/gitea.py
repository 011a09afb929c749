"""A Gitea of the test's own, on loopback, with everything that could reach outside turned off."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.requirements import require
from tests.servers import DEADLINE_SECONDS, free_port, wait_until

USER = "tester"
SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[service]
DISABLE_REGISTRATION = true
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[federation]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[oauth2]
ENABLED = false
[log]
LEVEL = Warn
"""


@contextmanager
def running():
    """Yield the server's URL, and an access token of its one user."""
    program = shutil.which("gitea")
    require(program and shutil.which("git"), "Needs git, and Gitea from conda-forge, on PATH.")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "app.ini").write_text(SETTINGS.format(port=port))
        options = {"cwd": folder, "env": {"HOME": name, "PATH": os.environ["PATH"]}}
        if os.geteuid() == 0:  # Gitea refuses to run as root.
            program = shutil.copy(program, folder)  # Only root may be able to reach the original.
            for path in (folder, folder / "app.ini"):
                shutil.chown(path, "nobody")
            options |= {"user": "nobody", "group": 65534, "extra_groups": []}
        gitea = [program, "--work-path", name, "--config", folder / "app.ini"]

        def run(*arguments):
            return subprocess.check_output([*gitea, *arguments], text=True, **options)

        run("migrate")
        account = [f"--username={USER}", "--email=tester@example.com"]
        run("admin", "user", "create", *account, f"--password={secrets.token_hex()}")
        token = run("admin", "user", "generate-access-token", account[0], "--raw", "--scopes=all")
        with subprocess.Popen([*gitea, "web"], **options) as process:
            try:
                wait_until(lambda: process.poll() is not None or _answers(url))
                assert process.poll() is None, "Gitea did not start."
                yield url, token.split()[-1]
            finally:
                process.kill()


def _answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/api/healthz", timeout=DEADLINE_SECONDS, trust_env=False).is_success
