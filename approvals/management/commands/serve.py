import errno
import os
import socket
import sys
from argparse import ArgumentTypeError
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.management import CommandError, CommandParser
from django.db import connections

from approvals.authority import business_keys
from approvals.conf import environment, home
from approvals.connectors import catalogue
from approvals.lifecycle import stranded
from approvals.site.supervisor import Child, Supervisor
from effects.management import base

HOST = "127.0.0.1"
MAX_WORKERS = 64

FIRST_STEPS = """\
Nobody can sign in yet. In another terminal, with the same settings:

  1. Describe your actions in {home}/actions.toml
  2. {script} person add APPROVER --role approver
  3. {script} person add BUYER
  4. {script} policy activate FILE
  5. {script} agent add NAME --for BUYER

It takes two people, because nobody approves what their own agent proposes."""


class Command(base.Command):
    help = "Run the web server and the worker on loopback, and restart them if they die."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=port_number, default=8000, help="Default: 8000.")
        workers = parser.add_mutually_exclusive_group()
        workers.add_argument(
            "--workers", type=worker_count, default=1, help="How many share the work. Default: 1."
        )
        workers.add_argument(
            "--no-worker", action="store_true", help="Send nothing; run `worker` yourself."
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if not hasattr(settings, "COUNTERFOIL_GENERATED"):
            raise CommandError(
                "`serve` runs the stand-alone site. In a Django project of your own, run your "
                "usual web server and the `worker` command."
            )
        for problem in catalogue.prepare() + catalogue.cautions() + stranded.warnings():
            self.stderr.write(problem, style_func=str)
        self.check()  # Only now, or it would warn of upstreams whose tools were not yet listed.
        business_keys.remember_all()
        # This process owns the socket, so that callers wait while gunicorn restarts.
        with self.listen(options["port"]) as listener:
            children = [*self.services(options["port"]), _web_server(listener)]
            for _ in range(0 if options["no_worker"] else options["workers"]):
                # The checks have just run, and their warnings should be printed once.
                children.append(Child("worker", "django", ["worker", "--skip-checks"]))
            _publish_address(options["port"])
            Supervisor(children, report=self.stderr.write).run(when_ready=self.announce)

    def services(self, port: int) -> list[Child]:
        """Return further processes, which the web server and the worker depend on."""
        return []

    def welcome(self) -> str:
        """Return what to print below the address."""
        if get_user_model().objects.exists():
            return ""
        return FIRST_STEPS.format(home=settings.COUNTERFOIL_HOME, script=Path(sys.argv[0]).name)

    def announce(self) -> None:
        address = f"Counterfoil is running at {settings.COUNTERFOIL_URL} (Ctrl-C stops it)"
        self.stdout.write(f"{address}\n\n{self.welcome()}".rstrip())
        self.stdout.flush()
        connections.close_all()

    def listen(self, port: int, purpose: str = "") -> socket.socket:
        try:
            return socket.create_server((HOST, port), backlog=socket.SOMAXCONN)
        except OSError as error:
            trouble = "is in use" if error.errno == errno.EADDRINUSE else "cannot be opened"
            raise CommandError(
                f"Port {port}{purpose} {trouble}. Choose another with --port."
            ) from error


def port_number(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 65534):
        raise ArgumentTypeError(f"{text!r} is not a port from 1 to 65534")
    return int(text)


def worker_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= MAX_WORKERS):
        raise ArgumentTypeError(f"{text!r} is not a number from 1 to {MAX_WORKERS}")
    return int(text)


def _publish_address(port: int) -> None:
    """Tell this process, its children and later commands what links should start with."""
    # Not 127.0.0.1, because browsers refuse passkeys at an IP address.
    url = environment.origin("COUNTERFOIL_URL", f"http://localhost:{port}")
    settings.COUNTERFOIL_URL = os.environ["COUNTERFOIL_URL"] = url
    home.write(settings.COUNTERFOIL_HOME / home.URL_FILE, url)


def _web_server(listener: socket.socket) -> Child:
    def is_ready() -> bool:
        try:
            with closing(HTTPConnection(HOST, listener.getsockname()[1], timeout=1)) as client:
                client.request("GET", "/healthz")
                return client.getresponse().status == 200
        except (OSError, HTTPException):
            return False

    arguments = ["--config=python:approvals.site.webserver", f"--bind=fd://{listener.fileno()}"]
    return Child("web server", "gunicorn", arguments, is_ready, descriptors=[listener.fileno()])
