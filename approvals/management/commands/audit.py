from argparse import ArgumentParser
from typing import Any

from approvals.audit import keys
from effects.management import base


class Command(base.Command):
    help = "Sign, export and verify the history."

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.add_subcommand(parser, "key", self.key, "Print the installation's public key.")

    def key(self, **options: Any) -> None:
        self.stdout.write(keys.public_key())
