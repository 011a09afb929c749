from argparse import ArgumentParser
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from approvals.site import backups
from effects import events
from effects.management import base
from effects.text import visible


class Command(base.Command):
    help = "Copy a SQLite home, secrets included, into a new folder. The server may keep running."
    needs_actions = False

    def needs(self, options: Mapping[str, Any]) -> base.Need:
        return "nothing"  # Not "reads": a ledger must be copied before an upgrade migrates it.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", type=Path, metavar="FOLDER", help="It must not exist yet.")

    def handle(self, *args: Any, **options: Any) -> None:
        manifest = backups.take(options["folder"].expanduser())
        self.stdout.write(
            f"{visible(str(options['folder']))} holds the ledger as it was at "
            f"{events.timestamp(manifest.taken_at)}. It also holds secrets, so keep it private."
        )
