"""What a second and a third worker waste on one backlog, on PostgreSQL.

    DATABASE_URL=postgres://... uv run python -m tests.benchmarks.sharing

Each round has one, two and three worker processes drain as many plans. What several run beyond the
statements of one is waste, whether it comes from races, from searching or from smaller batches.
"""

import argparse
import statistics
import sys
from contextlib import ExitStack

from tests import servers
from tests.benchmarks import rig


def measure(plans, rounds):
    """For each number of workers, the statements of each round."""
    statements = {workers: [] for workers in (1, 2, 3)}
    with ExitStack() as stack:
        site = rig.Site(stack, "postgresql").set_up()
        for _ in rig.rounds(rounds):
            for workers, counts in statements.items():
                site.ask("stage.queue", "plans", plans)
                counts.append(site.ask("stage.statements_to_drain", workers))
                site.take_calls(plans)
    return statements


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--plans", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not servers.ON_POSTGRESQL:
        sys.exit("Set DATABASE_URL to a PostgreSQL server on which it may make databases.")
    statements = measure(options.plans, options.rounds)
    print(f"{'workers':8}{'statements a plan':>18}{'wasted':>8}")
    for workers, counts in statements.items():
        each, wasted = (
            statistics.median(counts) / options.plans,
            rig.ratio(counts, statements[1]) - 1,
        )
        print(f"{workers:<8}{each:18.2f}{wasted:8.1%}")


if __name__ == "__main__":
    main()
