"""The first release's data: how it was written, and what a later release must do with it.

`python -m tests.release.first write` made the files in `first_release/`. Never run it again: they
stand for what users have stored. A later release adds a folder of its own.
"""

import json
import lzma
import os
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import django

FOLDER = Path(__file__).with_name("first_release")
START = datetime(2026, 12, 1, tzinfo=UTC)
SETTINGS = {
    "COUNTERFOIL_AUDIT_KEY": "01" * 32,  # It signs this fixture and nothing else.
    "COUNTERFOIL_INSTALLATION_ID": "first-release",
    "COUNTERFOIL_URL": "http://localhost:8000",
}


def write(clock, transfer):
    from django.core.management import call_command
    from django.db import connection

    from approvals import signing_key
    from approvals.administration import agents, people
    from approvals.audit import checkpoints
    from approvals.models import Agent, Plan
    from effects.web.roles import Role
    from tests.approvals.audit import scenes
    from tests.fixtures.gateway import POLICY, Gateway
    from tests.fixtures.passkeys import SIGNED_POLICY, enrol

    call_command("migrate", verbosity=0)
    subject = people.add("buyer", actor="test")
    approver = people.add("approver", roles=[Role.APPROVER], actor="test")
    token = agents.add("bot", subject, actor="test")
    gateway = Gateway(transfer, subject, approver, Agent.objects.get(name="bot"), token)
    gateway.activate(POLICY)
    scenes.make_history(gateway, clock)

    gateway.activate(SIGNED_POLICY)
    transfer.faults = [TimeoutError()]
    gateway.propose("in-doubt", 400)
    gateway.work()
    enrol(approver).approve(gateway.propose("signed", 2**63 - 1))
    checkpoints.make()

    connection.cursor().execute("VACUUM")
    ledger = Path(connection.settings_dict["NAME"]).read_bytes()
    connection.close()
    FOLDER.mkdir()
    (FOLDER / "ledger.sqlite3.xz").write_bytes(lzma.compress(ledger))
    (FOLDER / "bundle.jsonl.xz").write_bytes(lzma.compress(scenes.export()))
    (FOLDER / "audit.pub").write_text(signing_key.public_key() + "\n")
    plans = dict(Plan.objects.order_by("id").values_list("id", "status"))
    (FOLDER / "plans.json").write_text(json.dumps(plans, indent=2) + "\n")


def carry_on(clock, transfer):
    """Print the plans as they are found, then what a repeat and a worker send."""
    from approvals.lifecycle import propose
    from approvals.models import Agent, Plan
    from effects.models import Event
    from effects.worker import Worker

    found = dict(Plan.objects.values_list("id", "status"))
    clock.time = Event.objects.latest("at").at
    clock.advance(10)
    arguments = {"payee": "SUP-SMALL", "amount_minor": 100}
    _, replayed = propose.propose(Agent.objects.get(name="bot"), "small", "transfer", arguments)
    Worker().run(once=True)
    sent = {key: plan.arguments["amount_minor"] for key, plan in transfer.effects.items()}
    print(json.dumps({"found": found, "replayed": replayed, "sent": sent}))


def main(step):
    os.environ.update(SETTINGS, DJANGO_SETTINGS_MODULE="approvals.site.settings")
    django.setup()

    import approvals
    from effects import seam
    from effects.testing import FakeClock
    from tests.fixtures.gateway import Transfer

    clock = FakeClock(START)
    clock.process = lambda: "first-release/worker"
    with seam.replaced(clock):
        step(clock, approvals.register(Transfer()))


if __name__ == "__main__":
    if sys.argv[1:] == ["write"]:
        with tempfile.TemporaryDirectory() as os.environ["COUNTERFOIL_HOME"]:
            main(write)
    else:
        main(carry_on)
