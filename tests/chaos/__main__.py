"""Kill, freeze and starve real processes under load, then judge the outcome at the ERP."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

from tqdm import tqdm

from tests import servers
from tests.chaos import cluster
from tests.chaos.run import run

# The agents give up after two minutes.
LONGEST_OUTAGE_SECONDS = 90


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--operations", type=int, default=1000, help="default: 1000")
    parser.add_argument("--postgresql", action="store_true", help="on a private cluster")
    parser.add_argument("--pgbouncer", action="store_true", help="PostgreSQL, through PgBouncer")
    parser.add_argument(
        "--outage", type=int, default=0, metavar="SECONDS", help="add one long database outage"
    )
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args(arguments)
    if not 1 <= options.operations <= 100_000:
        parser.error("--operations must be from 1 to 100000")
    if not 0 <= options.outage <= LONGEST_OUTAGE_SECONDS:
        parser.error(f"--outage must be from 0 to {LONGEST_OUTAGE_SECONDS}")
    if options.pgbouncer and not servers.pgbouncer_program():
        parser.error("--pgbouncer needs pgbouncer on PATH")
    options.postgresql |= options.pgbouncer
    if options.postgresql and not cluster.programs():
        parser.error("--postgresql needs PostgreSQL's server programs, such as initdb")

    folder = Path(tempfile.mkdtemp(prefix="counterfoil-chaos-"))
    print(f"Seed {options.seed}. The homes and logs are in {folder}, and stay if the run fails.")
    report = run(
        folder,
        options.operations,
        postgresql=options.postgresql,
        pgbouncer=options.pgbouncer,
        outage_seconds=options.outage,
        seed=options.seed,
        watch=partial(tqdm, unit="fault", disable=None),
    )
    print(report)
    if not report.problems:
        shutil.rmtree(folder)
    return 1 if report.problems else 0


if __name__ == "__main__":
    # Unwind as for Ctrl-C, so that no process is left behind, least of all a frozen one.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
