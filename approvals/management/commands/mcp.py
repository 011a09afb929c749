from argparse import ArgumentParser
from importlib.util import find_spec
from typing import Any

from approvals.agents.schemas import MAX_WAIT_SECONDS
from effects.errors import InvalidInput, UsageError
from effects.management import base

# Some hosts give up on a tool after five seconds.
DEFAULT_WAIT_SECONDS = 3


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

    def handle(self, *args: Any, **options: Any) -> None:
        if not 0 <= options["wait"] <= MAX_WAIT_SECONDS:
            raise InvalidInput(f"must be from 0 to {MAX_WAIT_SECONDS} seconds", "--wait")
        if find_spec("mcp") is None:
            raise UsageError("This needs the mcp extra: install counterfoil[mcp].")
        from approvals.agents import mcp_server

        mcp_server.serve(options["wait"])
