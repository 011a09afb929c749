import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from approvals.agents import Client
from approvals.agents.mcp_server import stdio
from approvals.agents.mcp_server.server import Server
from approvals.agents.mcp_server.toolbox import DEFAULT_WAIT_SECONDS
from approvals.agents.schemas import MAX_WAIT_SECONDS
from effects.errors import InvalidInput
from effects.management import base


class Command(base.Command):
    help = (
        "Offer an agent's actions to an MCP host, on stdio.\n"
        "It needs only COUNTERFOIL_URL and COUNTERFOIL_TOKEN."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.set_defaults(needs="nothing")
        parser.add_argument(
            "--wait",
            type=float,
            default=DEFAULT_WAIT_SECONDS,
            metavar="SECONDS",
            help="How long a call waits for its outcome (default: %(default)s).",
        )
        parser.add_argument(
            "--attach-from",
            type=Path,
            metavar="FOLDER",
            help="Let the model attach any file in this folder, by its path.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if not 0 <= options["wait"] <= MAX_WAIT_SECONDS:
            raise InvalidInput(f"must be from 0 to {MAX_WAIT_SECONDS} seconds", "--wait")
        if (folder := options["attach_from"]) and not folder.is_dir():
            raise InvalidInput("must be a folder", "--attach-from")
        with Client(retry_seconds=stdio.RETRY_SECONDS) as client:
            server = Server(client, options["wait"], attach_from=folder)
            stdio.Connection(server, sys.stdout.buffer).serve(sys.stdin.buffer)
