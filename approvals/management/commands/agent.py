from argparse import ArgumentParser
from datetime import datetime
from typing import Any

from approvals.administration import agents, host, mistakes, people
from approvals.authority import delegations
from effects.errors import InvalidInput
from effects.management import base
from effects.money import format_money, parse_money


class Command(base.Command):
    help = "Add, list and revoke agents, and replace their tokens."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.add_subcommand(parser, "add", self.add, "Add an agent and print its token.")
        add.add_argument("name", metavar="NAME")
        add.add_argument(
            "--for", dest="subject", metavar="PERSON", required=True, help="Whom it acts for."
        )
        add.add_argument(
            "--action",
            dest="actions",
            metavar="ACTION",
            action="append",
            default=[],
            help="What it may propose. Repeat for several. Default: every action.",
        )
        add.add_argument("--limit", metavar="AMOUNT", help="The most for one plan, as 5000.00.")
        add.add_argument("--currency", help="The currency of the limit, as EUR.")
        add.add_argument(
            "--expires",
            metavar="TIME",
            help="When the delegation ends, with its zone, as 2030-01-31T18:00Z.",
        )
        self.add_subcommand(
            parser, "list", self.show, "List agents.", needs="reads", needs_actions=False, json=True
        )
        summary = "Replace an agent's token and print the new one."
        rotate = self.add_subcommand(parser, "rotate", self.rotate, summary)
        summary = "End an agent for good, and deny its open plans."
        revoke = self.add_subcommand(parser, "revoke", self.revoke, summary, needs_actions=False)
        for subparser in (rotate, revoke):
            subparser.add_argument("name", metavar="NAME")

    def add(self, *, name: str, subject: str, **options: Any) -> None:
        limit = _parse_limit(options["limit"], options["currency"])
        grant = agents.Grant(options["actions"], *limit, _parse_expiry(options["expires"]))
        with host.changing(f"added the agent {name}, acting for {subject}") as actor:
            token = agents.add(name, people.find(subject), grant, actor=actor)
        self.stdout.write(token)
        for warning in mistakes.in_delegation(delegations.latest(name)):
            self.stderr.write(f"Warning: {warning}", self.style.WARNING)

    def rotate(self, *, name: str, **options: Any) -> None:
        with host.changing(f"replaced the token of the agent {name}") as actor:
            token = agents.rotate(name, actor=actor)
        self.stdout.write(token)

    def revoke(self, *, name: str, **options: Any) -> None:
        with host.changing(f"ran the command to revoke the agent {name}") as actor:
            revoked = agents.revoke(name, actor=actor)
        self.stdout.write(f"Revoked {name}." if revoked else f"{name} was already revoked.")

    def show(self, *, json: bool, **options: Any) -> None:
        rows = [_row(entry, json) for entry in agents.entries(agents.everyone())]
        self.write_listing(rows, json=json, empty="No agents yet. Add one with `agent add`.")


def _row(entry: agents.Entry, json: bool) -> dict[str, object]:
    delegation = entry.delegation
    limit, currency, end = delegation.limit_minor, delegation.limit_currency, delegation.expires_at
    row = {
        "name": entry.agent.name,
        "subject": delegation.subject.get_username(),
        "status": entry.status,
        "actions": delegation.actions,
    }
    if json:
        return row | {"limit_minor": limit, "limit_currency": currency, "expires_at": end}
    return row | {
        "actions": ", ".join(delegation.actions) or "all",
        "limit": limit and currency and format_money(limit, currency),
        "expires": end and f"{end:%Y-%m-%d %H:%M %Z}",
    }


def _parse_limit(amount: str | None, currency: str | None) -> tuple[int | None, str | None]:
    if amount is None and currency is None:
        return None, None
    if amount is None or currency is None:
        raise InvalidInput("Give --limit and --currency together.")
    code = currency.strip().upper()
    return parse_money(amount, code), code


def _parse_expiry(text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise InvalidInput("must be a time with its zone, such as 2030-01-31T18:00Z", "--expires")
    return moment
