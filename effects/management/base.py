"""The base of every Counterfoil command: subcommands, listings and one-line refusals."""

import getpass
import json
import os
import unicodedata
from argparse import ArgumentParser, _SubParsersAction
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from django.core.management import get_commands, load_command_class
from django.core.management.base import BaseCommand, CommandError
from django.core.serializers.json import DjangoJSONEncoder
from django.db import OperationalError

from effects.errors import CounterfoilError
from effects.text import visible

Need = Literal["nothing", "reads", "writes"]

#: Apps add functions that raise if this shell lacks something that a probe needs. Otherwise a
#: command would mistake a probe that could not be made for one that found nothing.
before_probing: list[Callable[[], None]] = []


class Command(BaseCommand):
    """Override `handle`, or declare subcommands:

    class Command(base.Command):
        def add_arguments(self, parser):
            self.add_subcommand(parser, "list", self.list, "List them.", needs="reads", json=True)
            add = self.add_subcommand(parser, "add", self.add, "Add one.")
            add.add_argument("name")

        def add(self, *, name, **options): ...
    """

    # The checks import every view. `serve` and `check` run them; a quick command need not.
    requires_system_checks: Any = []
    suppressed_base_arguments = {
        "--force-color",
        "--no-color",
        "--pythonpath",
        "--settings",
        "--traceback",
        "--verbosity",
        "--version",
    }

    #: False for what somebody on call must be able to run even if no action can be loaded.
    needs_actions = True

    def needs(self, options: Mapping[str, Any]) -> Need:
        """Say what this call needs of the ledger.

        The stand-alone site asks before it runs a command. It prepares the home folder for
        "writes", insists on an existing ledger for "reads", and creates nothing for "nothing".
        """
        need: Need = options.get("needs", "writes")
        return need

    def add_subcommand(
        self,
        parser: ArgumentParser,
        name: str,
        handler: Callable[..., None],
        help: str,
        *,
        needs: Need = "writes",
        needs_actions: bool = True,
        json: bool = False,
    ) -> ArgumentParser:
        """Add a subcommand that calls `handler(**options)`, and return its parser."""
        choices = _subcommands(parser) or parser.add_subparsers(dest="subcommand", required=True)
        subparser: ArgumentParser = choices.add_parser(name, help=help, description=help)
        subparser.set_defaults(handler=handler, needs=needs, needs_actions=needs_actions)
        if json:
            subparser.add_argument("--json", action="store_true", help="Print JSON.")
        return subparser

    def handle(self, *args: Any, **options: Any) -> None:
        options["handler"](**options)

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except CounterfoilError as error:
            raise CommandError(visible(str(error))) from error
        except OperationalError as error:
            raise CommandError(database_trouble(error)) from error

    def write_json(self, value: object) -> None:
        # ASCII escapes keep control and direction-changing characters away from the terminal.
        self.stdout.write(json.dumps(value, indent=2, cls=DjangoJSONEncoder))

    def write_file(self, text: str) -> None:
        """Print a file's content in UTF-8, whatever the locale, so that it can be read back."""
        if hasattr(self.stdout, "reconfigure"):  # A caller's own stream may take text alone.
            self.stdout.reconfigure(encoding="utf-8")
        self.stdout.write(text)

    def write_listing(
        self,
        rows: Iterable[Mapping[str, object]],
        *,
        json: bool,
        empty: str,
        columns: Sequence[str] | None = None,
    ) -> None:
        """Print whole rows as JSON, or their `columns` (default: all) as an aligned table."""
        listed = list(rows)
        if json:
            self.write_json(listed)
        elif not listed:
            self.stdout.write(empty)
        else:
            self.stdout.write(_table(listed, columns or list(listed[0])))


def can_do_without_actions(argv: Sequence[str]) -> bool:
    """Whether `argv` names a command or subcommand that sets `needs_actions` to False.

    For an app that is still loading, before Django has chosen a command. The arguments are not
    parsed, so that a wrong one is reported by the command itself.
    """
    if len(argv) < 2 or (app := get_commands().get(argv[1])) is None:
        return False
    if not isinstance(command := load_command_class(app, argv[1]), Command):
        return False
    if command.needs_actions and (known := _subcommands(command.create_parser(*argv[:2]))):
        # Django's own options, such as --settings, come before the subcommand.
        for word in argv[2:]:
            if word in known.choices:
                return not known.choices[word].get_default("needs_actions")
    return not command.needs_actions


def database_trouble(error: Exception) -> str:
    cause = str(error).partition("\n")[0]
    return f"The database cannot be used: {visible(cause)}"


def _subcommands(parser: ArgumentParser) -> "_SubParsersAction[ArgumentParser] | None":
    return next((each for each in parser._actions if isinstance(each, _SubParsersAction)), None)


def _table(rows: Sequence[Mapping[str, object]], columns: Sequence[str]) -> str:
    lines = [[column.replace("_", " ").upper() for column in columns]]
    lines += [[_cell(row[column]) for column in columns] for row in rows]
    widths = [max(map(_width, cells)) for cells in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    )


def _cell(value: object) -> str:
    return "-" if value is None or value == "" else visible(str(value))


def _width(text: str) -> int:
    """Count the terminal columns that `text` takes up."""
    return sum(
        2 if unicodedata.east_asian_width(character) in {"W", "F"} else 1
        for character in text
        if not unicodedata.combining(character)
    )


def terminal_user() -> str:
    """Return the operating system's user, whom events name as the author of a command's changes."""
    try:
        return visible(getpass.getuser())
    except (KeyError, OSError):  # A container may run as a user who has no name.
        return f"uid {os.getuid()}"
