"""How soon a worker hears of an approval, and a waiting agent of the receipt, beside a plain PUT.

    uv run python -m tests.benchmarks.wake_up

A real `serve` answers. The approver, the worker and the web server are three processes.
"""

import json
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from tests.benchmarks import rig
from tests.benchmarks.payments import terms

AGENT = terms.AGENTS[0]
WARM_UP_ROUNDS = 2


def run_round(site, agent, invoice):
    """Seconds for the PUT, from the approval to the send, and from the receipt to the agent."""
    status, _, put_seconds = agent.propose(invoice, large=True)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(lambda: (agent.wait_for(invoice, 25), time.monotonic()))
        # Long enough for the agent to be waiting, and out of step with the worker's own looks.
        time.sleep(random.uniform(0.05, 0.1))
        approved = site.ask("stage.approve", f"{AGENT}/{invoice}")
        (_, body, _), answered = waiting.result()
    if (status, json.loads(body)["status"]) != (201, "applied"):
        raise RuntimeError(f"{invoice} was answered with {status}, and then {body}.")
    [(sent, received)] = site.take_calls(1)
    return put_seconds, sent - approved, answered - received


def measure(databases, rounds):
    """For each database, the three times of each round."""
    with ExitStack() as stack:
        sites = {name: rig.Site(stack, name) for name in databases}
        rig.at_once(lambda site: site.set_up().installation.start(), sites.values())
        agents = {n: stack.enter_context(closing(rig.Caller(sites[n], AGENT))) for n in sites}
        times = {name: [] for name in sites}
        for number in rig.rounds(WARM_UP_ROUNDS + rounds):
            for name, site in sites.items():
                times[name].append(run_round(site, agents[name], f"INV-{number}"))
        return {name: each[WARM_UP_ROUNDS:] for name, each in times.items()}


def main():
    parser = rig.parser(__doc__)
    parser.add_argument("--rounds", type=int, default=31)
    options = parser.parse_args()
    times = measure(rig.databases(options), options.rounds)
    print(f"{'database':12}{'PUT ms':>8}{'to send ms':>12}{'x PUT':>7}{'to agent ms':>13}  x PUT")
    for name, each in times.items():
        put, send, agent = (1000 * statistics.median(kind) for kind in zip(*each, strict=True))
        print(f"{name:12}{put:8.1f}{send:12.1f}{send / put:7.1f}{agent:13.1f}{agent / put:7.1f}")


if __name__ == "__main__":
    main()
