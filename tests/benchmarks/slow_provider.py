"""How much of its concurrency a worker uses when the provider is slow.

    uv run python -m tests.benchmarks.slow_provider

The work is plans that policy has allowed, so each is also admitted. The ideal is a worker whose
threads do nothing but wait for the provider.
"""

from contextlib import ExitStack

from tqdm import tqdm

from tests.benchmarks import rig


def measure(databases, count, provider_seconds, concurrency):
    """The seconds that each database took."""
    variables = {
        "PROVIDER_SECONDS": str(provider_seconds),
        "COUNTERFOIL_WORKER_CONCURRENCY": str(concurrency),
    }
    with ExitStack() as stack:
        sites = {name: rig.Site(stack, name, **variables) for name in databases}
        rig.at_once(lambda site: site.set_up().ask("stage.queue", "plans", count), sites.values())
        return {
            name: sites[name].drain_seconds(count)
            for name in tqdm(sites, unit="database", leave=False, disable=None)
        }


def main():
    parser = rig.parser(__doc__)
    parser.add_argument("--operations", type=int, default=500)
    parser.add_argument("--provider-seconds", type=float, default=0.2)
    parser.add_argument("--concurrency", type=int, default=8)
    options = parser.parse_args()
    count, seconds, concurrency = options.operations, options.provider_seconds, options.concurrency
    taken, ideal = measure(rig.databases(options), count, seconds, concurrency), count * seconds
    print(f"{'database':12}{'seconds':>8}{'of the ideal':>14}")
    for name, each in taken.items():
        print(f"{name:12}{each:8.1f}{ideal / concurrency / each:14.0%}")


if __name__ == "__main__":
    main()
