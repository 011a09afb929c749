"""What one operation adds to the database, indexes included.

    uv run python -m tests.benchmarks.storage

Each goes through the real code to its end, with four short arguments and a short receipt.
"""

from contextlib import ExitStack

from tqdm import tqdm

from tests.benchmarks import rig

KINDS = ["operations", "plans", "approved plans"]
# Sent in batches, as live work is. A whole backlog at once would leave PostgreSQL more dead rows.
BATCH = 50


def bytes_each(site, kind, count):
    before = site.ask("stage.bytes_used")
    for start in range(0, count, BATCH):
        site.ask("stage.queue", kind, min(BATCH, count - start))
        site.ask("stage.drain")
    site.take_calls(count)
    return (site.ask("stage.bytes_used") - before) / count


def measure(databases, count):
    """For each database, the bytes of each kind of operation."""

    def of(site):
        bytes_each(site.set_up(), "approved plans", min(BATCH, count))  # Every table's first pages.
        kinds = tqdm(KINDS, unit="kind", leave=False, disable=None)
        return [bytes_each(site, kind, count) for kind in kinds]

    with ExitStack() as stack:
        sites = [rig.Site(stack, name) for name in databases]
        return dict(zip(databases, rig.at_once(of, sites), strict=True))


def main():
    parser = rig.parser(__doc__)
    parser.add_argument("--operations", type=int, default=150)
    options = parser.parse_args()
    sizes = measure(rig.databases(options), options.operations)
    print(f"{'database':12}{'ledger alone':>14}{'by policy':>14}{'by a person':>14}")
    for name, each in sizes.items():
        print(f"{name:12}" + "".join(f"{size:14,.0f}" for size in each))


if __name__ == "__main__":
    main()
