"""Everyday work on a long history beside a short one, with the same open work in both.

    uv run python -m tests.benchmarks.flatness

Each history is spread over one year, so the long one also has more in every recent window.
`payments/lists.py` has every list and search. On a busy machine, `--cpu` is steadier.
A million operations take about 7 GB of disk in each database.
"""

import statistics
from contextlib import ExitStack

from tqdm import tqdm

from tests.benchmarks import rig


def build(stack, databases, sizes, segment_size=None):
    """A site for each (database, size). The process that loaded it is not the one measured."""

    def fill(key):
        site, (_, size) = sites[key].set_up(), key
        site.ask("history.use_segments_of", segment_size)
        if site.ask("history.load", size) < size:
            raise RuntimeError("The history is too short.")
        site.take_calls(site.ask("history.original_operations"))
        site.replace_process()
        site.ask("history.use_segments_of", segment_size)
        site.ask("chores.open_work")
        progress.update(size)

    sites = {
        # Or the worker would set about signing the whole history.
        (name, size): rig.Site(stack, name, COUNTERFOIL_CHECKPOINT_SECONDS="86400")
        for name in databases
        for size in sizes
    }
    total = sum(size for _, size in sites)
    with tqdm(total=total, desc="Loading", unit_scale=True, leave=False, disable=None) as progress:
        rig.at_once(fill, sites)
    return sites


def compare(short, long, rounds, cpu=False):
    """For each chore, the seconds of each round on each site, and its peak bytes on each."""
    times = {name: ([], []) for name in short.ask("chores.names")}
    for _ in rig.rounds(rounds + 1):
        for name, pair in times.items():
            for site, seconds in zip((short, long), pair, strict=True):
                seconds.append(site.ask("chores.seconds", name, cpu))
    found = {
        name: (few[1:], many[1:], *(site.ask("chores.peak_bytes", name) for site in (short, long)))
        for name, (few, many) in times.items()
    }
    for site in (short, long):
        site.take_calls(rounds + 2)
    return found


def main():
    parser = rig.parser(__doc__)
    parser.add_argument("--short", type=int, default=10_000)
    parser.add_argument("--long", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--cpu", action="store_true", help="Measure CPU time, not elapsed time.")
    options = parser.parse_args()
    databases, sizes = rig.databases(options), (options.short, options.long)
    with ExitStack() as stack:
        sites = build(stack, databases, sizes)
        for database in databases:
            pair = [sites[database, size] for size in sizes]
            found = compare(*pair, options.rounds, options.cpu)
            print(f"{database:36}{sizes[0]:>9,} ms{sizes[1]:>10,} ms{'ratio':>7}{'peak kB':>16}")
            for name, (few, many, *peaks) in found.items():
                medians = [1000 * statistics.median(each) for each in (few, many)]
                print(
                    f"  {name:34}{medians[0]:12.1f}{medians[1]:13.1f}{rig.ratio(many, few):7.2f}"
                    f"{peaks[0] / 1000:8,.0f}{peaks[1] / 1000:8,.0f}"
                )
            resident = [f"{site.ask('chores.resident_bytes') / 1e6:.0f} MB" for site in pair]
            print(f"  whole process: {' and '.join(resident)}", flush=True)


if __name__ == "__main__":
    main()
