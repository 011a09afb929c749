"""The fault matrix: `python -m tests.benchmarks.fault_matrix [--cells] [SUBJECT...]`.

Each cell is one operation, with a provider of its own in this process and callers in others.
Time is real, since the peers are black boxes. The verdict comes from what the provider committed.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tqdm import tqdm

from effects.testing import FakeProvider, Fault

CALLER = Path(__file__).with_name("fault_matrix_caller.py")
SUBJECTS = {
    "counterfoil": "Counterfoil",
    "pas": "production-agent-systems",
    "dbos": "DBOS, retries on",
    "dbos-keys": "DBOS, retries only with keys",
}
PROVIDERS = {
    "keys": {"keys": True, "lookup": "none", "key_lifetime_seconds": 86_400},
    "lookup": {"keys": False, "lookup": "lagging", "lag_seconds": 2},
    "neither": {"keys": False, "lookup": "none"},
    "fence": {"keys": False, "lookup": "none", "fence": True},
}
FAULTS = [
    "500-before-commit",
    "after-commit-before-ack",
    "late-commit",
    "500-after-commit",
    "killed-before-send",
    "killed-after-send",
    "two-callers",
]
MATRIX = [
    *((provider, fault) for provider in ("keys", "lookup", "neither") for fault in FAULTS),
    ("keys", "expired-key"),
]
FENCED = [("fence", fault) for fault in FAULTS]
VERDICTS = ["Applied once", "Failed, no effect", "Left to a person", "Duplicated", "Misreported"]

LATE_SECONDS = 6  # After a first retry, and before a caller stops asking.
SHORT_KEY_SECONDS = 8  # Longer than a lease, so that a prompt resend would be allowed.
OVERLAP_SECONDS = 1  # Time for a second caller to do harm while the first is about to send.
CELLS_AT_ONCE = 6  # They mostly wait.


def run_cell(subject, provider_name, fault):
    options = PROVIDERS[provider_name]
    if fault == "expired-key":
        options = options | {"key_lifetime_seconds": SHORT_KEY_SECONDS}
    provider = FakeProvider(**options)
    if injected := fault in tuple(Fault):
        provider.inject(fault, seconds=LATE_SECONDS)

    with ExitStack() as stack:
        job = {
            "subject": subject,
            "provider": options,
            "url": stack.enter_context(provider.serve()),
            "folder": stack.enter_context(tempfile.TemporaryDirectory()),
        }

        def start(**twist):
            return stack.enter_context(caller(job | twist))

        if fault == "two-callers":
            first, second = start(twist="pause"), start(host="second")
            tell(first, "go")
            expect(first, "sending")
            tell(second, "go")
            time.sleep(OVERLAP_SECONDS)
            reports = {finish(first), hear(second)}
        else:
            if not injected:
                doomed = start(twist="killed-after-send" if fault == "expired-key" else fault)
                tell(doomed, "go")
                if doomed.wait() != -signal.SIGKILL:
                    raise RuntimeError(f"The caller was not killed: {doomed.log.read_text()}")
                # Waiting out the lag keeps a subject's start-up time from deciding the cell.
                expiring = fault == "expired-key"
                time.sleep(SHORT_KEY_SECONDS if expiring else options.get("lag_seconds", 0))
            reports = {finish(start())}

    if injected and not provider.struck:
        raise RuntimeError(f"{subject} never met {fault}.")
    provider.release()
    return verdict(reports, provider.count())


def verdict(reports, effects):
    if effects > 1:
        return "Duplicated"
    if ("failed" if effects else "applied") in reports:
        return "Misreported"
    if "open" in reports:
        return "Left to a person"
    return "Applied once" if effects else "Failed, no effect"


@contextmanager
def caller(job):
    """A process that has opened its store, and waits for the word to make its call."""
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, CALLER, json.dumps(job)],
            cwd=job["folder"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):
        process.log = Path(log.name)
        try:
            expect(process, "ready")
            yield process
        finally:
            process.kill()


def tell(process, word):
    print(word, file=process.stdin, flush=True)


def expect(process, *words):
    word = process.stdout.readline().strip()
    if word not in words:
        raise RuntimeError(f"The caller said {word!r}, not {words}: {process.log.read_text()}")
    return word


def hear(process):
    return expect(process, "applied", "failed", "open")


def finish(process):
    tell(process, "go")
    return hear(process)


def measure(subject, cells):
    with ThreadPoolExecutor(CELLS_AT_ONCE) as pool:
        verdicts = pool.map(lambda cell: run_cell(subject, *cell), cells)
        progress = tqdm(verdicts, subject, len(cells), leave=False, disable=None)
        return dict(zip(cells, progress, strict=True))


def row(subject, verdicts, cells):
    counts = Counter(verdicts[cell] for cell in cells)
    return line(SUBJECTS[subject], *(counts[name] for name in VERDICTS))


def line(*columns):
    return f"| {' | '.join(map(str, columns))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", metavar="SUBJECT", help=", ".join(SUBJECTS))
    parser.add_argument("--cells", action="store_true", help="Print every cell as well.")
    options = parser.parse_args()
    if unknown := set(options.subjects) - set(SUBJECTS):
        parser.error(f"Unknown: {', '.join(sorted(unknown))}. Choose from {', '.join(SUBJECTS)}.")
    results = {name: measure(name, MATRIX + FENCED) for name in options.subjects or SUBJECTS}

    for title, cells in [("22 cells", MATRIX), ("With a fence", FENCED)]:
        print(line(title, *VERDICTS), line(*["---"] * (len(VERDICTS) + 1)), sep="\n")
        print(*(row(name, results[name], cells) for name in results), "", sep="\n")
    if options.cells:
        print(line("Provider", "Fault", *results), line(*["---"] * (len(results) + 2)), sep="\n")
        for cell in MATRIX + FENCED:
            print(line(*cell, *(verdicts[cell] for verdicts in results.values())))


if __name__ == "__main__":
    main()
