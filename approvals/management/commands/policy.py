import os
import sys
from argparse import ArgumentParser
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.db import OperationalError, connection

from approvals import actions
from approvals.administration import host, policy_preview
from approvals.authority import policies
from approvals.lifecycle import revisions
from approvals.management.typed import typed_or_saved
from approvals.models import PolicyRevision
from approvals.policy import lint, parsing, wording
from effects import canonical
from effects.errors import NotFound
from effects.management import base
from effects.text import visible


class Command(base.Command):
    help = "Check, try, activate and show the policy."

    def add_arguments(self, parser: ArgumentParser) -> None:
        activate = self.add_subcommand(parser, "activate", self.activate, "Make a file the policy.")
        check = self.add_subcommand(
            parser, "check", self.check_file, "Check a file, and change nothing.", needs="nothing"
        )
        check.add_argument("--strict", action="store_true", help="Fail on warnings as well.")
        for each in (activate, check):
            each.add_argument("file", metavar="FILE", help="A TOML file, or - for standard input.")
        reader = partial(self.add_subcommand, parser, needs="reads", needs_actions=False, json=True)
        show = reader("show", self.show, "Print the active policy.")
        show.add_argument("--revision", type=int, metavar="NUMBER", help="Print this one instead.")
        reader("history", self.history, "List the revisions.")
        summary = "Show which rule takes a plan, and who would be asked. Records nothing."
        trial = self.add_subcommand(parser, "try", self.try_, summary, needs="reads", json=True)
        trial.add_argument("action", metavar="ACTION")
        trial.add_argument(
            "arguments", metavar="ARGUMENTS", help="A JSON object, a file that holds one, or -."
        )
        trial.add_argument("--agent", required=True, help="The agent that would propose it.")
        trial.add_argument("--policy", metavar="FILE", help="Try this file, not the active policy.")

    def activate(self, *, file: str, **options: Any) -> None:
        # A failed export or pipe leaves an empty file, which would deny every open plan for good.
        if not (text := parsing.normalise(_read(file))).strip():
            raise CommandError('The file is empty. To deny everything, write a "deny" rule.')
        with host.changing("activated a new revision of the policy") as actor:
            revision = revisions.activate(text, author=actor)
        policy = policies.policy_of(revision)
        self._warn(policy_preview.warnings(policy))
        self.stdout.write(f"Revision {revision.number} is active: {wording.size(policy)}.")

    def check_file(self, *, file: str, strict: bool, **options: Any) -> None:
        text, known = parsing.normalise(_read(file)), actions.current()
        policy, has_ledger = parsing.parse(text, known), _has_ledger()
        warnings = policy_preview.warnings(policy) if has_ledger else lint.warnings(policy, known)
        self._warn(warnings)
        if strict and warnings:
            raise CommandError("The policy has warnings, which --strict does not accept.")
        self.stdout.write(f"The policy is valid: {wording.size(policy)}.")
        if not has_ledger:
            self.stdout.write("No ledger is at hand, so its groups and agents were not checked.")

    def try_(
        self, *, action: str, arguments: str, agent: str, policy: str | None, **options: Any
    ) -> None:
        from approvals.administration import policy_trials  # It imports the connectors' libraries.

        if policy:
            tried = parsing.parse(parsing.normalise(_read(policy)), actions.current())
        else:
            tried = policies.policy_of(policies.active())
        given = canonical.parse(os.fsencode(typed_or_saved(arguments)))
        trial = policy_trials.run(tried, agent, actions.named(action), given)
        if options["json"]:
            self.write_json(asdict(trial))
        else:
            self.stdout.write("\n".join(map(visible, trial.lines())))

    def _warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            self.stderr.write(f"Warning: {visible(warning)}", self.style.WARNING)

    def show(self, *, revision: int | None, json: bool, **options: Any) -> None:
        found = policies.active() if revision is None else policies.find(revision)
        if found is None:
            raise NotFound("No policy is active, so everything is denied. See `policy activate`.")
        if json:
            self.write_json(_row(found) | {"text": found.text})
        elif self.stdout.isatty():
            self.stdout.write(visible(found.text, multiline=True))
        else:
            # A pipe gets the exact text, so that it can be edited and activated again.
            self.write_file(found.text)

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


def _has_ledger() -> bool:
    try:
        return PolicyRevision._meta.db_table in connection.introspection.table_names()
    except OperationalError:
        return False


def _read(file: str) -> bytes:
    enough = parsing.MAX_FILE_BYTES + 1  # Enough to refuse a long file without reading it all.
    if file == "-":
        return sys.stdin.buffer.read(enough)
    try:
        with Path(file).open("rb") as source:
            return source.read(enough)
    except OSError as error:
        raise CommandError(visible(f"Cannot read {file}: {error.strerror}.")) from error
