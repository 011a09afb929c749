"""One worker draining a backlog on PostgreSQL, beside a DBOS queue on the same server.

    DATABASE_URL=postgres://... uv run --group peers python -m tests.benchmarks.drain

"operations" is like for like: the ledger alone. "plans" is the whole gateway, which also judges
each plan afresh and writes its permit. Ratios are to whichever set-up of DBOS was faster.
"""

import argparse
import statistics
import sys
from contextlib import ExitStack

from tests import servers
from tests.benchmarks import rig

# Each subject's module, its kind of work, and how much of it may run at once.
SUBJECTS = {
    "DBOS, no limit": ("dbos_queue", "operations", None),
    "DBOS, 32 at once": ("dbos_queue", "operations", 32),
    "operations, 8 at once": ("stage", "operations", 8),
    "operations, 32 at once": ("stage", "operations", 32),
    "plans, 8 at once": ("stage", "plans", 8),
}


def measure(operations, plans, rounds):
    """The operations a second of each subject, in each round."""
    counts = {"operations": operations, "plans": plans}

    def queue(subject):
        module, kind, _ = SUBJECTS[subject]
        sites[subject].ask(f"{module}.queue", kind, counts[kind])

    with ExitStack() as stack:
        sites = {
            subject: rig.Site(
                stack, "postgresql", COUNTERFOIL_WORKER_CONCURRENCY=str(at_once or "")
            )
            for subject, (_, _, at_once) in SUBJECTS.items()
        }
        rig.at_once(rig.Site.set_up, sites.values())
        rates = {subject: [] for subject in sites}
        for _ in rig.rounds(rounds):
            rig.at_once(queue, sites)
            for subject, (module, kind, _) in SUBJECTS.items():
                seconds = sites[subject].drain_seconds(counts[kind], module)
                rates[subject].append(counts[kind] / seconds)
        return rates


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--operations", type=int, default=2000)
    parser.add_argument("--plans", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not servers.ON_POSTGRESQL:
        sys.exit("Set DATABASE_URL to a PostgreSQL server on which it may make databases.")
    rates = measure(options.operations, options.plans, options.rounds)
    peer = max((each for name, each in rates.items() if "DBOS" in name), key=statistics.median)
    print(f"{'subject':24}{'a second':>9}{'x DBOS':>8}")
    for subject, each in rates.items():
        print(f"{subject:24}{statistics.median(each):9,.0f}{rig.ratio(each, peer):8.2f}")


if __name__ == "__main__":
    main()
