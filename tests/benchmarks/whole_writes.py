"""Whole allowed writes through `serve`, against the first release.

    uv run python -m tests.benchmarks.whole_writes

Each version has its default settings but for the rate limit, an HTTP action with a business key,
and a policy with a cap. A round has two parts. First the clients propose without a pause, timed
from the first PUT to the last effect at the provider. Then one client makes writes one at a time,
each timed from its PUT to the result of its `GET ?wait=`. CPU time is read from Linux's /proc.
"""

import itertools
import json
import os
import re
import socket
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from tests import servers
from tests.benchmarks import rig
from tests.benchmarks.payments import terms
from tests.release import installing

ACTIONS = """
[actions.pay]
money = { amount = "amount_minor", currency = "currency" }
payee = "supplier"
business_key = ["invoice"]
idempotency = { header = "Idempotency-Key", lifetime_seconds = 86400 }
send.url = "http://127.0.0.1:PORT/payments"

[actions.pay.schema]
type = "object"
required = ["invoice", "supplier", "amount_minor"]
properties.invoice = { type = "string" }
properties.supplier = { type = "string" }
properties.amount_minor = { type = "integer", minimum = 1 }
properties.currency = { type = "string", default = "EUR" }
"""
RELEASE, PRESENT = installing.RELEASE[:7], "present"


def read_message(connection):
    """The head and body of one HTTP message. `http.client` would take CPU from the servers."""
    received = b""
    while chunk := connection.recv(65536):
        received += chunk
        head, separator, body = received.partition(b"\r\n\r\n")
        if separator and len(body) >= int(re.search(rb"(?i)content-length: (\d+)", head)[1]):
            return head, body
    raise ConnectionError("The connection was closed in the middle of a message.")


class Provider:
    """Answers every request at once, and counts each as an effect."""

    def __init__(self, stack):
        self.listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port = self.listener.getsockname()[1]
        self.effects = []  # Each is an invoice and a moment.
        thread = threading.Thread(target=self.serve, daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(self.listener.shutdown, socket.SHUT_RDWR)

    def serve(self):
        with suppress(OSError):
            while True:
                with self.listener.accept()[0] as connection:
                    invoice = json.loads(read_message(connection)[1])["invoice"]
                    self.effects.append((invoice, time.monotonic()))
                    body = json.dumps({"payment": invoice})
                    head = f"Content-Type: application/json\r\nContent-Length: {len(body)}"
                    connection.sendall(f"HTTP/1.1 201 Created\r\n{head}\r\n\r\n{body}".encode())


class Client:
    def __init__(self, port, token):
        self.connection = socket.create_connection(("127.0.0.1", port), servers.DEADLINE_SECONDS)
        self.headers = f"Host: localhost\r\nAuthorization: Bearer {token}\r\n"

    def request(self, method, path, body, expected_status):
        start = f"{method} /api/v1/operations/{path} HTTP/1.1\r\n{self.headers}"
        self.connection.sendall(f"{start}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        head, answer = read_message(self.connection)
        if int(head.split()[1]) != expected_status:
            raise RuntimeError(f"{method} {path} was answered with {head} {answer}")
        return answer

    def propose(self, invoice):
        proposal = {"action": "pay", "arguments": terms.arguments(invoice)}
        self.request("PUT", invoice, json.dumps(proposal), 201)

    def wait_for_result(self, invoice):
        answer = json.loads(self.request("GET", f"{invoice}?wait=25", "", 200))
        if answer["result"] != {"payment": invoice}:
            raise RuntimeError(f"{invoice} ended as {answer}")

    def close(self):
        self.connection.close()


@dataclass
class Round:
    writes_per_second: float
    #: For one write of the first part, by process.
    cpu_seconds: dict
    #: From the PUT to the result, at the median.
    seconds_to_result: float


class Version:
    """A running `serve`, with a provider of its own."""

    def __init__(self, stack, script, database):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        variables = {"COUNTERFOIL_RATE_PER_MINUTE": "1000000", "PYTHONPATH": ""}
        if database == "postgresql":
            variables["DATABASE_URL"] = stack.enter_context(servers.postgresql_database())
        self.provider = Provider(stack)
        self.installation = servers.Installation(script, folder, **variables)
        stack.callback(self.installation.kill)
        self.invoices = []

    def start(self, clients):
        site = self.installation
        site.home.mkdir(mode=0o700)
        (site.home / "actions.toml").write_text(ACTIONS.replace("PORT", str(self.provider.port)))
        (site.folder / "policy.toml").write_text(terms.POLICY)
        site.run("person", "add", "buyer")
        site.run("policy", "activate", "policy.toml")
        added = (
            site.run("agent", "add", name, "--for", "buyer") for name in terms.AGENTS[:clients]
        )
        self.tokens = [each.stdout.strip() for each in added]
        site.start()

    def new_invoices(self, count):
        start = len(self.invoices)
        self.invoices += [f"INV-{number}" for number in range(start, start + count)]
        return self.invoices[start:]

    def run_round(self, writes, lone_writes):
        with ExitStack() as stack:
            port = self.installation.port
            clients = [stack.enter_context(closing(Client(port, each))) for each in self.tokens]
            before = self.cpu_seconds()
            seconds = self.write_together(clients, self.new_invoices(writes))
            used = {name: (now - before[name]) / writes for name, now in self.cpu_seconds().items()}
            times = [self.write_alone(clients[0], each) for each in self.new_invoices(lone_writes)]
        if sorted(invoice for invoice, _ in self.provider.effects) != sorted(self.invoices):
            raise RuntimeError("The provider has not seen each write once.")
        return Round(writes / seconds, used, statistics.median(times))

    def write_together(self, clients, invoices):
        left = iter(invoices)

        def propose(client):
            last = None
            for last in left:
                client.propose(last)
            return last

        started = time.monotonic()
        with ThreadPoolExecutor(len(clients)) as pool:
            lasts = list(pool.map(propose, clients))
        servers.wait_until(lambda: len(self.provider.effects) >= len(self.invoices))
        for client, invoice in itertools.compress(zip(clients, lasts, strict=True), lasts):
            client.wait_for_result(invoice)  # So that the worker is idle for the next part.
        return self.provider.effects[-1][1] - started

    def write_alone(self, client, invoice):
        started = time.monotonic()
        client.propose(invoice)
        client.wait_for_result(invoice)
        return time.monotonic() - started

    def cpu_seconds(self):
        used = Counter({"web": 0, "worker": 0})
        for pid, (_, command) in self.installation.processes().items():
            for word, name in {"gunicorn": "web", "worker": "worker"}.items():
                if word in command.split():
                    used[name] += cpu_seconds_of(pid)
        if url := self.installation.environment.get("DATABASE_URL"):
            used["PostgreSQL"] = sum(map(cpu_seconds_of, postgresql_sessions(url)))
        used["clients and provider"] = time.process_time()
        return used


def cpu_seconds_of(pid):
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:  # It has ended, or is on another host.
        return 0
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def postgresql_sessions(url):
    import psycopg

    with psycopg.connect(url) as connection:
        statement = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        return [pid for (pid,) in connection.execute(statement)]


def measure(scripts, database, *, clients, writes, lone_writes, rounds):
    """The rounds of each version, given its `counterfoil` script."""
    with ExitStack() as stack:
        versions = {name: Version(stack, script, database) for name, script in scripts.items()}
        rig.at_once(lambda version: version.start(clients), versions.values())
        for version in versions.values():
            version.run_round(4 * clients, 1)  # To warm up.
        found = {name: [] for name in versions}
        for number in rig.rounds(rounds):
            for name in sorted(versions, reverse=bool(number % 2)):
                found[name].append(versions[name].run_round(writes, lone_writes))
        return found


def report(database, found):
    rates = {name: [each.writes_per_second for each in found[name]] for name in found}
    times = {name: [each.seconds_to_result for each in found[name]] for name in found}
    print(
        f"{database}: {rig.ratio(rates[PRESENT], rates[RELEASE]):.2f}x the writes a second; "
        f"one write takes {rig.ratio(times[PRESENT], times[RELEASE]):.2f}x the time"
    )
    for name, rounds in found.items():
        used = {key: [each.cpu_seconds[key] for each in rounds] for key in rounds[0].cpu_seconds}
        cpu = ", ".join(f"{key} {1000 * statistics.median(used[key]):.1f}" for key in used)
        print(
            f"  {name}: {statistics.median(rates[name]):.0f} a second; one write "
            f"{1000 * statistics.median(times[name]):.1f} ms; CPU for a write, in ms: {cpu}",
            flush=True,
        )


def main():
    parser = rig.parser(__doc__)
    sizes = {"clients": 8, "writes": 400, "lone_writes": 31, "rounds": 7}
    for name, default in sizes.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=default)
    options = parser.parse_args()
    if obstacle := installing.obstacle():
        sys.exit(obstacle)
    with tempfile.TemporaryDirectory() as venv:
        release = installing.install_release(venv) / "counterfoil"
        scripts = {RELEASE: release, PRESENT: servers.PRODUCTION}
        for database in rig.databases(options):
            chosen = {name: getattr(options, name) for name in sizes}
            report(database, measure(scripts, database, **chosen))


if __name__ == "__main__":
    main()
