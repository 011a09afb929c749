import runpy
import sys
from argparse import ArgumentParser
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from effects import redaction
from effects.errors import CounterfoilError, UsageError
from effects.management import base
from effects.testing import ContractReport
from effects.text import visible


class Command(base.Command):
    help = "Try a contract's claims against a test provider."

    def add_arguments(self, parser: ArgumentParser) -> None:
        check = self.add_subcommand(
            parser, "check", self.check_file, self.help, needs="nothing", json=True
        )
        check.add_argument(
            "file", type=Path, help="Python whose check() returns what check_contract(...) does."
        )
        check.add_argument("--strict", action="store_true", help="Fail on an untested claim too.")

    def check_file(self, *, file: Path, strict: bool, json: bool, **options: Any) -> None:
        report = _report_of(file)
        if json:
            self.write_json(asdict(report))
        else:
            self.stdout.write(str(report))
        if report.broken:
            raise CommandError(f"Broken: {', '.join(report.broken)}.")
        if strict and report.not_tested:
            raise CommandError(f"Not tested: {', '.join(report.not_tested)}.")


def _report_of(file: Path) -> ContractReport:
    if not file.is_file():
        raise UsageError(f"There is no file {file}.")
    # The file imports the code that it checks: from beside it, or from the project's root.
    search_path = sys.path[:]
    sys.path[:0] = [str(file.resolve().parent), str(Path.cwd())]
    try:
        check = runpy.run_path(str(file)).get("check")
        report = check() if callable(check) else None
    except CounterfoilError:
        raise
    except (Exception, SystemExit) as error:
        raise CommandError(visible(f"{file} failed: {redaction.describe(error)}")) from error
    finally:
        sys.path[:] = search_path
    if not isinstance(report, ContractReport):
        raise UsageError(f"{file} must define check(), which returns check_contract(...).")
    return report
