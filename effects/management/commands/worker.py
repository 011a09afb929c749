import gc
import signal
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from effects import conf
from effects.management import base
from effects.worker import Worker


class Command(base.Command):
    help = "Admit, send and recover whatever is due."
    requires_system_checks = "__all__"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--once", action="store_true", help="Do what is due, then exit.")

    def handle(self, *args: Any, **options: Any) -> None:
        worker = Worker(
            concurrency=conf.settings.WORKER_CONCURRENCY, lease_seconds=conf.settings.LEASE_SECONDS
        )
        if not options["once"]:
            for signal_number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(signal_number, lambda *_: worker.stop())
            # Spare the garbage collector what has been imported, and the batches under way.
            gc.freeze()
            gc.set_threshold(20_000)
        worker.run(once=options["once"])
        worker.wait_for_late_handlers()
        if options["once"] and worker.failures:
            raise CommandError(f"{worker.failures} of the jobs failed. The log says why.")
