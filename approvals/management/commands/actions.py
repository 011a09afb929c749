from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from approvals import actions
from approvals.actions import Action
from approvals.connectors import catalogue
from effects.management import base

COLUMNS = ("name", "source", "version", "lost_reply")


class Command(base.Command):
    help = "Show the actions, and what happens to each when a reply is lost."

    def add_arguments(self, parser: ArgumentParser) -> None:
        summary = "List the actions. Starts no upstream."
        self.add_subcommand(parser, "list", self.show, summary, needs="nothing", json=True)
        summary = "Check actions.toml and its variables, and ask each upstream for its tools."
        self.add_subcommand(parser, "check", self.verify, summary, needs="nothing", json=True)

    def show(self, *, json: bool, **options: Any) -> None:
        self.write_actions(json, COLUMNS)
        for problem in catalogue.loaded.errors + catalogue.loaded.warnings:
            self.stderr.write(problem, style_func=str)

    def verify(self, *, json: bool, **options: Any) -> None:
        problems = catalogue.refresh() + catalogue.loaded.errors + catalogue.loaded.warnings
        self.write_actions(json, (*COLUMNS, "recovery"))
        for problem in problems[:-1]:
            self.stderr.write(problem)
        if problems:
            raise CommandError(problems[-1])

    def write_actions(self, json: bool, columns: tuple[str, ...]) -> None:
        self.write_listing(
            map(_row, actions.current().values()),
            json=json,
            columns=columns,
            empty=f"There are no actions. Describe one in {catalogue.FILE} in the home folder, "
            "or register one in the actions module of an app.",
        )


def _row(action: Action) -> dict[str, object]:
    lost_reply = "settles by itself" if action.settles_itself else "goes to an operator"
    return {
        "name": action.name,
        "title": action.label,
        "source": getattr(action, "source", "python"),
        "version": action.version,
        "read_only": action.read_only,
        "settles_itself": action.settles_itself,
        "lost_reply": "only reads" if action.read_only else lost_reply,
        "recovery": None if action.read_only else action.recovery,
    }
