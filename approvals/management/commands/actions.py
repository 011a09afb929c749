import os
import textwrap
from argparse import ArgumentParser
from collections.abc import Iterator
from json import dumps
from typing import Any

from django.core.management import CommandError
from django.db import OperationalError

from approvals import actions, traits
from approvals.actions import Action
from approvals.connectors import catalogue
from approvals.lifecycle import stranded
from approvals.management.typed import typed_or_saved
from effects import canonical
from effects.management import base
from effects.text import visible

COLUMNS = ("name", "source", "version", "lost_reply")
HEADINGS = {
    "summary": "Summary",
    "amount": "Amount, as policy counts it",
    "facts": "Facts",
    "plan": "Plan",
    "request": "Request (not sent; any key in it is a sample)",
    "recovery": "Recovery",
    "probe": "Probe (not sent)",
    "outcome": "The pasted reply means",
    "reference": "Reference",
    "result": "Result",
}


class Command(base.Command):
    help = "Show the actions, and what happens to each when a reply is lost."

    def add_arguments(self, parser: ArgumentParser) -> None:
        summary = "List the actions. Starts no upstream."
        self.add_subcommand(parser, "list", self.show, summary, needs="nothing", json=True)
        summary = "Check actions.toml and its variables, and ask each upstream for its tools."
        self.add_subcommand(parser, "check", self.verify, summary, needs="nothing", json=True)
        summary = "Show the facts, the plan and the request for some arguments. Sends no write."
        trial = self.add_subcommand(parser, "try", self.try_, summary, needs="nothing", json=True)
        trial.add_argument("name", metavar="NAME")
        trial.add_argument(
            "arguments", metavar="ARGUMENTS", help="A JSON object, a file that holds one, or -."
        )
        trial.add_argument(
            "--reply",
            help="A reply to judge, a file that holds one, or -. Give what `curl -i` prints, a "
            "status and a body, or a body alone for a 200. For an MCP tool, its result or error.",
        )
        summary = "Print definitions for operations of an OpenAPI 3 or Swagger 2 document."
        importer = self.add_subcommand(
            parser, "import", self.import_, summary, needs="nothing", needs_actions=False
        )
        importer.add_argument("source", metavar="FILE_OR_URL")
        importer.add_argument(
            "--operation",
            action="append",
            required=True,
            metavar="ID",
            help='An operationId, or a method and a path such as "POST /pets". May be repeated.',
        )

    def import_(self, *, source: str, operation: list[str], **options: Any) -> None:
        from approvals.connectors import openapi  # No other command needs its libraries.

        self.write_file(openapi.definitions(source, operation))

    def show(self, *, json: bool, **options: Any) -> None:
        self.write_actions(json, COLUMNS)
        for problem in catalogue.loaded.errors + catalogue.loaded.warnings:
            self.stderr.write(problem, style_func=str)

    def verify(self, *, json: bool, **options: Any) -> None:
        problems = catalogue.refresh() + catalogue.loaded.errors + catalogue.loaded.warnings
        self.write_actions(json, (*COLUMNS, "recovery"))
        for caution in catalogue.cautions() + _stranded():
            self.stderr.write(caution, style_func=str)
        for problem in problems[:-1]:
            self.stderr.write(problem)
        if problems:
            raise CommandError(problems[-1])

    def try_(
        self, *, name: str, arguments: str, reply: str | None, json: bool, **options: Any
    ) -> None:
        from approvals.administration import action_trials  # It imports the connectors' libraries.

        if name not in actions.registered:  # It may be a tool that has not been listed yet.
            for problem in catalogue.refresh() + catalogue.loaded.warnings:
                self.stderr.write(problem, style_func=str)
        given = canonical.parse(os.fsencode(typed_or_saved(arguments)))
        pasted = None if reply is None else typed_or_saved(reply)
        report = action_trials.run(actions.named(name), given, pasted)
        if json:
            self.write_json(report)
        else:
            self.stdout.write(visible("\n\n".join(_sections(report)), multiline=True))

    def write_actions(self, json: bool, columns: tuple[str, ...]) -> None:
        self.write_listing(
            map(_row, actions.current().values()),
            json=json,
            columns=columns,
            empty=f"There are no actions. Describe one in {catalogue.FILE} in the home folder, "
            "or register one in the actions module of an app.",
        )


def _stranded() -> list[str]:
    try:
        return stranded.warnings()
    except OperationalError as error:
        return [f"Open plans were not checked. {base.database_trouble(error)}"]


def _sections(report: dict[str, Any]) -> Iterator[str]:
    parts = report | report.get("reply", {})
    for name, heading in HEADINGS.items():
        if value := parts.get(name):
            text = value if isinstance(value, str) else dumps(value, indent=2, ensure_ascii=False)
            yield f"{heading}\n{textwrap.indent(text, '  ')}"


def _row(action: Action) -> dict[str, object]:
    lost_reply = "settles by itself" if action.settles_itself else "goes to an operator"
    return {
        "name": action.name,
        "title": action.label,
        "source": traits.of(action).source,
        "version": action.version,
        "read_only": action.read_only,
        "settles_itself": action.settles_itself,
        "lost_reply": "only reads" if action.read_only else lost_reply,
        "recovery": None if action.read_only else action.recovery,
    }
