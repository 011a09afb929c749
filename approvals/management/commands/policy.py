import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from approvals import actions
from approvals.management import terminal
from approvals.models import PolicyRevision
from approvals.policy import parsing, revisions
from effects.errors import NotFound
from effects.management import base
from effects.text import visible


class Command(base.Command):
    help = "Check, activate and show the policy."

    def add_arguments(self, parser: ArgumentParser) -> None:
        for each in (
            self.add_subcommand(parser, "activate", self.activate, "Make a file the policy."),
            self.add_subcommand(
                parser, "check", self.check_file, "Check a file; change nothing.", needs="nothing"
            ),
        ):
            each.add_argument("file", metavar="FILE", help="A TOML file, or - for standard input.")
        show = self.add_subcommand(
            parser, "show", self.show, "Print the active policy.", needs="reads", json=True
        )
        show.add_argument("--revision", type=int, metavar="NUMBER", help="Print this one instead.")
        self.add_subcommand(
            parser, "history", self.history, "List the revisions.", needs="reads", json=True
        )

    def activate(self, *, file: str, **options: Any) -> None:
        revision = revisions.activate(_read(file), author=terminal.actor())
        self.stdout.write(f"Revision {revision.number} is active.")

    def check_file(self, *, file: str, **options: Any) -> None:
        policy = parsing.parse(parsing.normalise(_read(file)), actions.current())
        self.stdout.write(
            f"The policy is valid. Rules: {len(policy.rules)}. Caps: {len(policy.caps)}."
        )

    def show(self, *, revision: int | None, json: bool, **options: Any) -> None:
        found = revisions.active() if revision is None else revisions.find(revision)
        if found is None:
            raise NotFound("No policy is active, so everything is denied. See `policy activate`.")
        if json:
            self.write_json(_row(found) | {"text": found.text})
        else:
            self.stdout.write(found.text)

    def history(self, *, json: bool, **options: Any) -> None:
        rows = [_row(each) for each in PolicyRevision.objects.order_by("-number").defer("text")]
        self.write_listing(rows, json=json, empty="No policy has been activated.")


def _row(revision: PolicyRevision) -> dict[str, object]:
    return {
        "revision": revision.number,
        "activated_at": revision.created_at.isoformat(timespec="seconds"),
        "author": revision.author,
        "digest": revision.digest,
    }


def _read(file: str) -> bytes:
    enough = parsing.MAX_POLICY_BYTES + 1  # To be refused as too long, without reading it all.
    if file == "-":
        return sys.stdin.buffer.read(enough)
    try:
        with Path(file).open("rb") as source:
            return source.read(enough)
    except OSError as error:
        raise CommandError(visible(f"Cannot read {file}: {error.strerror}.")) from error
