"""The `counterfoil` script: Django's command line, with the home folder prepared as needed."""

import io
import os
import signal
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import django
from django.core import management
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError

from approvals.management.commands import mcp
from approvals.site import preparation
from effects.errors import CounterfoilError
from effects.management import base
from effects.text import visible

# What Django's own commands need of the ledger. One that is not listed is assumed to write.
DJANGO_NEEDS: dict[str, base.Need] = {
    "check": "nothing",
    "diffsettings": "nothing",
    "findstatic": "nothing",
    "makemigrations": "nothing",
    "sendtestemail": "nothing",
    "showmigrations": "nothing",
    "sqlmigrate": "nothing",
    "startapp": "nothing",
    "dumpdata": "reads",
}


def main() -> None:
    run("approvals.site.settings")


def run(settings_module: str, *, after_migrating: Callable[[], object] | None = None) -> None:
    # Not setdefault: a variable left over from another project must not choose the ledger.
    os.environ["DJANGO_SETTINGS_MODULE"] = settings_module
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For a terminal that knows only ASCII.
    try:
        _run(sys.argv, after_migrating)
    except (management.CommandError, CounterfoilError, ImproperlyConfigured) as error:
        sys.exit(visible(str(error)))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)


def _run(argv: list[str], after_migrating: Callable[[], object] | None) -> None:
    if argv[1:] in (["version"], ["--version"]):
        print(version("counterfoil"))
        return
    if argv[1:2] == ["mcp"]:
        # It runs beside the agent, where none of the gateway's settings apply.
        command = mcp.Command()
        command.handle(**vars(command.create_parser(*argv[:2]).parse_args(argv[2:])))
        return
    try:
        django.setup()
    except ModuleNotFoundError as error:
        raise ImproperlyConfigured(f"An app cannot be loaded: {error}.") from error
    if argv[1:] in ([], ["help"], ["--help"], ["-h"]):
        print(_usage(Path(argv[0]).name))
        return
    if argv[1] in management.get_commands():
        try:
            _prepare(argv, after_migrating)
        except DatabaseError as error:
            raise management.CommandError(base.database_trouble(error)) from error
    management.execute_from_command_line(argv)
    sys.stdout.flush()


def _usage(script: str) -> str:
    """Say what each of our commands does. Django would list names only, among dozens of its own."""
    lines = [f"Usage: {script} COMMAND [--help]", ""]
    for name, app in sorted(management.get_commands().items()):
        if app.partition(".")[0] not in {"axes", "django"} and name != "flush":
            summary = management.load_command_class(app, name).help.partition("\n")[0]
            lines.append(f"  {name:<10} {summary}")
    return "\n".join([*lines, "", f"`{script} help --commands` lists Django's commands as well."])


def _prepare(argv: list[str], after_migrating: Callable[[], object] | None) -> None:
    script, name, *arguments = argv
    command = management.load_command_class(management.get_commands()[name], name)
    command._called_from_command_line = True  # type: ignore[attr-defined]
    # Exits on --help or a wrong argument, before anything has been created.
    options = vars(command.create_parser(script, name).parse_args(arguments))
    if isinstance(command, base.Command):
        need = command.needs(options)
    else:
        need = DJANGO_NEEDS.get(name, "writes")

    if name == "migrate" and arguments:
        preparation.make_home()  # Its arguments may name a target, so do not migrate past it.
    elif need == "writes":
        preparation.for_writing(after_migrating)
    elif need == "reads":
        preparation.for_reading()
    else:
        preparation.without_ledger()
