"""A provider that writes down every call, so that effects can be counted from any process."""

import json
import os
import time
from pathlib import Path

LOG = "provider.log"
RECORDS = "records.jsonl"


def pay(key):
    began = time.monotonic()  # One clock for every process of the machine.
    if seconds := float(os.environ.get("PROVIDER_SECONDS", 0)):
        time.sleep(seconds)
    with Path(LOG).open("a") as log:
        log.write(f"{key} {began} {time.monotonic()}\n")
    return {"payment": key}


def listed():
    with Path(RECORDS).open() as records:
        yield from map(json.loads, records)


def take_calls(folder, expected):
    """When each call since the last time began and ended. Fails unless each key was sent once."""
    log = folder / LOG
    log.touch()
    calls = [line.split() for line in log.read_text().splitlines()]
    log.unlink()
    if not expected == len(calls) == len({key for key, _, _ in calls}):
        raise RuntimeError(f"Expected {expected} different effects, and saw {len(calls)} calls.")
    return [(float(began), float(ended)) for _, began, ended in calls]
