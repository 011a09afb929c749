import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from approvals.administration import enrolments, host, mistakes, people
from approvals.site.company import configuration, identities
from effects.errors import InvalidInput
from effects.management import base
from effects.text import visible
from effects.web.roles import Role


class Command(base.Command):
    help = "Add and list people, and manage how they sign in."
    needs_actions = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.add_subcommand(parser, "add", self.add, "Add a person.")
        add.add_argument("name", metavar="NAME")
        add.add_argument(
            "--role",
            dest="roles",
            action="append",
            default=[],
            choices=[role.value for role in Role],
            help="Repeat for several roles.",
        )
        add.add_argument(
            "--group",
            dest="groups",
            metavar="GROUP",
            action="append",
            default=[],
            help="A group that the policy can name. Repeat for several.",
        )
        add.add_argument("--email", default="", help="Where notifications go.")
        self.add_subcommand(parser, "list", self.show, "List people.", needs="reads", json=True)
        password = self.add_subcommand(
            parser, "password", self.password, "Set a password, end sessions and any lock-out."
        )
        password.add_argument("name", metavar="NAME")
        for each in (add, password):
            each.add_argument(
                "--password-stdin",
                action="store_true",
                help="Read the password from standard input. Otherwise one is made and printed.",
            )
        reset = self.add_subcommand(
            parser, "reset-passkeys", self.reset_passkeys, "Remove all of a person's passkeys."
        )
        reset.add_argument("name", metavar="NAME")
        link = self.add_subcommand(
            parser, "link", self.link, "Let a company identity sign in as this person."
        )
        link.add_argument("name", metavar="NAME")
        link.add_argument("subject", metavar="SUBJECT", help="The `sub` of their ID token.")

    def add(self, *, name: str, email: str, password_stdin: bool, **options: Any) -> None:
        password = _read_password() if password_stdin else people.new_password()
        roles, groups = [Role(role) for role in options["roles"]], options["groups"]
        given = ", ".join([*roles, *groups]) or "no role"
        with host.changing(f"added the person {name} ({given})") as actor:
            added = people.add(
                name, roles=roles, groups=groups, email=email, password=password, actor=actor
            )
        for warning in mistakes.in_groups(people.entry(added).groups):
            self.stderr.write(f"Warning: {visible(warning)}", self.style.WARNING)
        self._report(f"Added {name}.", None if password_stdin else password)

    def password(self, *, name: str, password_stdin: bool, **options: Any) -> None:
        person = people.find(name)
        password = _read_password() if password_stdin else people.new_password()
        with host.changing(f"set the password of {name}") as actor:
            people.set_password(person, password, actor=actor)
        self._report(f"Set the password of {name}.", None if password_stdin else password)

    def reset_passkeys(self, *, name: str, **options: Any) -> None:
        with host.changing(f"reset the passkeys of {name}") as actor:
            enrolments.reset(people.find(name), actor=actor)
        self.stdout.write(visible(f"Reset the passkeys of {name}, who can now add a new one."))

    def link(self, *, name: str, subject: str, **options: Any) -> None:
        provider = configuration.current()
        with host.changing(f"let the company identity {subject} sign in as {name}") as actor:
            identities.link(people.find(name), provider.issuer, subject, actor=actor)
        self.stdout.write(visible(f"{subject} at {provider.issuer} now signs in as {name}."))

    def show(self, *, json: bool, **options: Any) -> None:
        rows = [
            {
                "name": entry.name,
                "roles": entry.roles if json else ", ".join(entry.roles),
                "groups": entry.groups if json else ", ".join(entry.groups),
                "email": entry.email,
                "status": "active" if entry.person.is_active else "deactivated",
            }
            for entry in map(people.entry, people.everyone())
        ]
        self.write_listing(rows, json=json, empty="Nobody yet. Add someone with `person add`.")

    def _report(self, done: str, new_password: str | None) -> None:
        if new_password is None:
            self.stdout.write(visible(done))
        else:
            self.stderr.write(f"{visible(done)} This password is not shown again:", str)
            self.stdout.write(new_password)


def _read_password() -> str:
    try:
        line = getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline()
    except (EOFError, UnicodeDecodeError):
        line = ""
    if not (password := line.removeprefix("\ufeff").rstrip("\r\n")):
        raise InvalidInput("the first line of standard input is empty or not UTF-8", "password")
    return password
