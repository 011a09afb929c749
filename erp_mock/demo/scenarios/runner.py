"""Runs scenarios, each on fresh databases and with an ERP process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connections

import erp_mock
from approvals.site import preparation
from effects import redaction, seam
from effects.errors import Refused, UsageError
from effects.testing.clock import FakeClock
from erp_mock import server
from erp_mock.demo.scenarios import catalogue, processes
from erp_mock.demo.scenarios.stage import Scenario, Stage, add_fixtures

Report = dict[str, Any]


def run(scenarios: Sequence[Scenario]) -> Iterator[Report]:
    """Yield each report as it comes, from a process that knows nothing of this installation."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("COUNTERFOIL_", "DATABASE_URL"))
    }
    with (
        tempfile.TemporaryDirectory(prefix="counterfoil-demo-") as folder,
        subprocess.Popen(
            [sys.executable, "-m", "erp_mock.demo.scenarios", *(each.name for each in scenarios)],
            cwd=Path(erp_mock.__file__).parents[1],
            env={
                **environment,
                "COUNTERFOIL_HOME": folder,
                "DJANGO_SETTINGS_MODULE": "erp_mock.demo.settings",
                "no_proxy": "*",  # The agent's client would heed a proxy, even for loopback.
            },
            stdout=subprocess.PIPE,
        ) as player,
    ):
        yield from map(json.loads, player.stdout or ())
    if player.returncode:
        raise Refused("runner_failed", "The process that runs the scenarios ended early.")


def play(names: Sequence[str]) -> Iterator[Report]:
    """In that process, migrate once, then restore the databases before each scenario."""
    folder = settings.COUNTERFOIL_HOME
    if "DATABASE_URL" in os.environ or any(folder.glob("*")):
        raise UsageError("Scenarios overwrite their databases. Run them with the `demo` command.")
    preparation.for_writing(after_migrating=add_fixtures)
    pristine = {path: path.read_bytes() for path in folder.glob("*.sqlite3")}
    for scenario in catalogue.select(names):
        connections.close_all()
        for path, content in pristine.items():
            for journal in ("-journal", "-wal", "-shm"):
                Path(f"{path}{journal}").unlink(missing_ok=True)
            path.write_bytes(content)
        with _erp_process(), seam.replaced(clock := FakeClock()):
            report = perform(scenario, Stage(clock))
        yield report


def perform(scenario: Scenario, stage: Stage) -> Report:
    try:
        with stage.others:
            scenario.script(stage)
    except Exception as error:
        stage.see("demo", "runs to its end", redaction.describe(error), "no error")
    return stage.report(scenario)


@contextmanager
def _erp_process() -> Iterator[None]:
    with processes.Other(_serve_erp) as erp:
        erp.stopped()
        erp.resume()
        yield


def _serve_erp() -> None:
    server.serve(0, on_listening=processes.stop)
