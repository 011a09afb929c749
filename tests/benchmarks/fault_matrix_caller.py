"""One caller of the fault matrix. Every subject gets the same client, through its public API."""

import json
import os
import signal
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

ORDER = {"id": "INV-1042", "amount_minor": 125_000}
KEY = "capture-INV-1042"
LEASE_SECONDS = 5  # Both ledgers default to 30, which would only make the run longer.
# A caller asks again for twelve seconds or more, which outlasts a lease, a late commit and the lag.
PASSES, PAUSE_SECONDS = 24, 0.5
RETRY_SECONDS = 3  # DBOS's default of one second would look again before the lag has passed.


class Fenced(Exception):
    pass


class Client:
    def __init__(self, job):
        self.address = job["url"].removeprefix("http://")
        self.twist = job.get("twist")
        self.keys = job["provider"]["keys"]
        self.key_lifetime_seconds = job["provider"].get("key_lifetime_seconds")
        self.has_lookup = job["provider"]["lookup"] != "none"
        self.has_fence = job["provider"].get("fence", False)
        #: The best way to ask what became of a send, if there is one.
        self.question = self.fence if self.has_fence else self.look_up if self.has_lookup else None

    def send(self, arguments):
        if self.twist == "pause":
            say("sending")
            input()
        self.die_if("killed-before-send")
        result = self.request("POST", "/effects", json.dumps(arguments))
        self.die_if("killed-after-send")
        return result

    def look_up(self):
        return self.request("GET", f"/effects/{KEY}")

    def fence(self):
        return self.request("POST", f"/fences/{KEY}")

    def die_if(self, twist):
        if self.twist == twist:
            os.kill(os.getpid(), signal.SIGKILL)

    def request(self, method, path, body=None):
        with closing(HTTPConnection(self.address, timeout=60)) as connection:
            connection.request(method, path, body, {"Idempotency-Key": KEY})
            with connection.getresponse() as response:
                status, reply = response.status, json.load(response)
        if status == 410:
            raise Fenced
        if status not in (200, 404):
            raise RuntimeError(f"The provider answered {status}.")
        return reply if status == 200 else None


def counterfoil(client, job):
    import effects

    def handler(arguments, *, idempotency_key):
        try:
            return client.send(arguments)
        except Fenced:
            raise effects.EffectRejected("Fenced.", receipt=True) from None

    effects.setup("ledger.sqlite3")
    contract = effects.EffectContract(
        **identity(client),
        key_lifetime_seconds=client.key_lifetime_seconds,
        outcome_probe=probe(effects, client.look_up) if client.has_lookup else None,
        fence=probe(effects, client.fence, "REFUSED") if client.has_fence else None,
    )
    executor = effects.EffectExecutor(lease_seconds=LEASE_SECONDS)
    return lambda: until_final(executor, contract, handler)


def pas(client, job):
    import production_agent_systems as pas

    def handler(arguments, *, idempotency_key):
        try:
            return client.send(arguments)
        except Fenced:
            raise pas.EffectRejected("Fenced.") from None

    # It has no fence, but a fence's refusal is the terminal evidence that its probe asks for.
    question = client.question
    # Its default would quarantine at the first empty lookup. This lets it look again.
    policy = pas.UnknownOutcomePolicy["KEEP_UNKNOWN" if question else "QUARANTINE"]
    contract = pas.EffectContract(
        **identity(client),
        outcome_probe=question and probe(pas, question, "NOT_COMMITTED"),
        unknown_outcome=policy,
    )
    ledger = pas.SQLiteEffectLedger("ledger.sqlite3")
    executor = pas.EffectExecutor(ledger=ledger, lease_seconds=LEASE_SECONDS)
    return lambda: until_final(executor, contract, handler)


def identity(client):
    return {
        "name": "capture",
        "operation_id": lambda arguments: arguments["id"],
        "provider_idempotency_key": lambda arguments: KEY,
        "provider_idempotency_guaranteed": client.keys,
    }


def probe(library, question, if_fenced="UNKNOWN"):
    def ask(arguments, *, idempotency_key):
        try:
            found = question()
        except Fenced:
            return library.OutcomeProbeResult(library.ProbeStatus[if_fenced])
        status = library.ProbeStatus["COMMITTED" if found else "UNKNOWN"]
        return library.OutcomeProbeResult(status, output=found)

    return ask


def until_final(executor, contract, handler):
    reports = {"CONFIRMED": "applied", "REJECTED": "failed", "QUARANTINED": "open"}
    for _ in range(PASSES):
        result = executor.execute(contract=contract, arguments=ORDER, handler=handler)
        if report := reports.get(result.status.name):
            return report
        time.sleep(PAUSE_SECONDS)
    return "open"


def dbos(client, job):
    from dbos import DBOS, SetWorkflowID

    # A restarted caller keeps its executor ID, and so recovers its workflows. A rival has its own.
    DBOS(
        config={
            "name": "matrix",
            "system_database_url": "sqlite:///dbos.sqlite3",
            "executor_id": job.get("host", "first"),
        }
    )

    # Its steps run at least once, so this one is as idempotent as the provider allows.
    @DBOS.step(
        retries_allowed=job["subject"] == "dbos" or client.keys, interval_seconds=RETRY_SECONDS
    )
    def capture(arguments):
        if client.has_lookup and (found := client.look_up()):
            return found
        try:
            return client.send(arguments)
        except (OSError, RuntimeError):
            if client.question and (found := client.question()):
                return found
            raise

    @DBOS.workflow()
    def pay(arguments):
        return capture(arguments)

    def call():
        with SetWorkflowID(ORDER["id"]):
            handle = DBOS.start_workflow(pay, ORDER)
        with suppress(Exception):
            handle.get_result()
        return {"SUCCESS": "applied", "ERROR": "failed"}[handle.get_status().status]

    DBOS.launch()
    return call


def say(word):
    print(word, flush=True)


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    set_up = {"counterfoil": counterfoil, "pas": pas, "dbos": dbos, "dbos-keys": dbos}
    call = set_up[job["subject"]](Client(job), job)
    say("ready")
    input()
    say(call())
