"""Overrides `flush`, so that Django's tests can empty their database despite the triggers."""

from typing import Any

from django.core.management.base import CommandError
from django.core.management.commands import flush
from django.db import DEFAULT_DB_ALIAS

from effects import triggers


class Command(flush.Command):
    help = "Empty a test database. A real ledger is refused."

    def handle(self, **options: Any) -> None:
        if options["database"] != DEFAULT_DB_ALIAS:
            super().handle(**options)
        elif "inhibit_post_migrate" in options:  # Only `TransactionTestCase` passes this.
            with triggers.lifted():
                super().handle(**options)
        else:
            raise CommandError(
                "This database holds Counterfoil's history, which is never deleted. "
                "To start afresh, make a new database."
            )
