"""One version of Counterfoil, used only as its users can: by command, API, client and form."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.release.forms import Browser
from tests.servers import DEADLINE_SECONDS, wait_until

AGENT = "bot"


class Gateway:
    """The programs in `scripts`, run in `folder`. Versions that are given one folder share a home.

    The folder's `token` file holds the agent's token.
    """

    def __init__(self, scripts, folder, port, **variables):
        self.scripts, self.folder, self.port = scripts, folder, port
        self.home = folder / "home"
        self.url = f"http://localhost:{port}"
        self.http = None  # Set by `serving`.
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("COUNTERFOIL_", "DJANGO_", "PYTHON"))
        } | {"COUNTERFOIL_HOME": str(self.home), **variables}

    @property
    def token(self):
        return (self.folder / "token").read_text().strip()

    def run(self, *arguments, input=""):
        """Run a `counterfoil` command, which must succeed, and return what it printed."""
        return self._run("counterfoil", *arguments, input=input)

    def call(self, calls):
        """Make calls with this version's client, and return the answers by operation ID."""
        variables = {"COUNTERFOIL_URL": self.url, "COUNTERFOIL_TOKEN": self.token}
        program = Path(__file__).with_name("agent.py")
        printed = self._run("python", program, input=json.dumps(list(calls)), **variables)
        return {answer["operation_id"]: answer for answer in json.loads(printed)}

    def code_folders(self):
        """The folders from which this version's Python imports Counterfoil."""
        code = "import approvals, effects; print(approvals.__file__); print(effects.__file__)"
        files = self._run("python", "-c", code).splitlines()
        return {Path(file).resolve().parents[1] for file in files}

    def status(self, operation_id):
        headers = {"Authorization": f"Bearer {self.token}"}
        answer = self.http.get(f"/api/v1/operations/{operation_id}", headers=headers)
        return answer.raise_for_status().json()["status"]

    def wait_for(self, operation_id, *statuses):
        """Wait for one of these statuses. Fails at once if the plan comes to rest in another."""
        passing = {"approved", "in_progress", "unknown"}.difference(statuses)
        with suppress(AssertionError):  # The line below says more than a timeout does.
            wait_until(lambda: self.status(operation_id) not in passing)
        status = self.status(operation_id)
        assert status in statuses, f"{operation_id} is {status}, not {' or '.join(statuses)}."

    @contextmanager
    def serving(self, *, worker=True):
        """Run `serve`, and then stop it as a service manager would. It logs to our output."""
        options = [f"--port={self.port}"] + ([] if worker else ["--no-worker"])
        command = [self.scripts / "counterfoil", "serve", *options]
        server = subprocess.Popen(command, cwd=self.folder, env=self.environment)

        def is_healthy():
            assert server.poll() is None, "`serve` has ended."
            with suppress(httpx.TransportError):
                return self.http.get("/healthz/worker" if worker else "/healthz").is_success
            return False

        try:
            with self._connect() as self.http:
                wait_until(is_healthy)
                yield
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(DEADLINE_SECONDS)
            server.kill()
        assert server.wait() == 0, "`serve` did not stop cleanly."

    @contextmanager
    def signed_in(self, name, password):
        with self._connect() as http:
            browser = Browser(http, AGENT)
            browser.submit("/accounts/login/", username=name, password=password)
            yield browser

    def _connect(self):
        return httpx.Client(
            base_url=self.url,
            follow_redirects=True,
            timeout=DEADLINE_SECONDS,
            trust_env=False,
            limits=httpx.Limits(max_keepalive_connections=0),  # The server closes idle ones.
        )

    def _run(self, program, *arguments, input="", **variables):
        result = subprocess.run(
            [self.scripts / program, *arguments],
            cwd=self.folder,
            env=self.environment | variables,
            input=input,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout
