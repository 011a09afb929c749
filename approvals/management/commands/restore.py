from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import connection

from approvals.lifecycle import restore
from approvals.site import backups, preparation
from effects import events
from effects.management import base
from effects.models import Event

# A day covers an agent's retries and a nightly job's next run.
DOUBT_HOURS = 24
MAX_DOUBT_HOURS = 366 * 24

SUMMARY = """\
Restored to {taken_at}. All sending is paused.
Operations in doubt: {restored.operations}. Open plans, cleared of approvals: {restored.plans}.
Whatever is proposed until {hours} h after the pause ends is treated as perhaps already sent.

  1. Repeat every revocation, and every change of policy or people, made since the backup.
  2. Start the server, and work through the operator's desk.
  3. Run `reconcile run` for each action, from the day of the backup, to find forgotten writes.
  4. Run `ledger resume`."""


class Command(base.Command):
    help = "Bring a backup back, paused, and in doubt of whatever may have been sent since."
    needs_actions = False

    def needs(self, options: Mapping[str, Any]) -> base.Need:
        return "nothing"

    def add_arguments(self, parser: ArgumentParser) -> None:
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="From `backup`.")
        source.add_argument(
            "--in-place", action="store_true", help="The database was restored by other means."
        )
        parser.add_argument(
            "--taken-at",
            type=time_with_zone,
            metavar="TIME",
            help="With --in-place: when the backup began. If unsure, give an earlier time.",
        )
        parser.add_argument(
            "--sender-stopped",
            action="store_true",
            help="State that every process of the old installation has stopped.",
        )
        parser.add_argument(
            "--doubt-hours",
            type=hours,
            default=DOUBT_HOURS,
            metavar="N",
            help=f"How long agents may go on repeating old proposals. Default: {DOUBT_HOURS}.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        stopped, doubt_hours = options["sender_stopped"], options["doubt_hours"]
        if options["in_place"] != bool(options["taken_at"]):
            raise CommandError("--in-place and --taken-at go together. A folder knows its time.")
        if options["in_place"]:
            self.restore_in_place(options["taken_at"], stopped, doubt_hours)
        else:
            passed_on = [f"--doubt-hours={doubt_hours}", *["--sender-stopped"] * stopped]
            self.stdout.write(backups.restore(options["folder"].expanduser(), passed_on))

    def restore_in_place(self, taken_at: datetime, stopped: bool, doubt_hours: int) -> None:
        if Event._meta.db_table not in connection.introspection.table_names():
            raise CommandError("There is no ledger here. Restore the database first.")
        if hasattr(settings, "COUNTERFOIL_GENERATED"):  # Only the stand-alone site has it.
            preparation.for_writing()
        restored = restore.resume(
            taken_at,
            senders_stopped=stopped,
            doubt_seconds=doubt_hours * 3600,
            actor=base.terminal_user(),
        )
        when = events.timestamp(taken_at)
        self.stdout.write(SUMMARY.format(taken_at=when, restored=restored, hours=doubt_hours))


def time_with_zone(text: str) -> datetime:
    with suppress(ValueError, OverflowError):
        if (time := datetime.fromisoformat(text.strip())).tzinfo and time.year >= 2000:
            return time.astimezone(UTC)
    raise ArgumentTypeError(f"{text!r} is not a time with its zone, such as 2026-03-01T02:00:00Z")


def hours(text: str) -> int:
    if not (text.isdecimal() and int(text) <= MAX_DOUBT_HOURS):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 to {MAX_DOUBT_HOURS}")
    return int(text)
