"""The data that each release stored: how it is written, and how a later release opens it.

    python -m tests.release.stored write second

writes `second_release/` with the history in `second.py`. Once that release is out, never write its
folder again: it stands for what users have stored. A later release adds a module and a folder.
"""

import importlib
import json
import lzma
import os
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import django

START = datetime(2026, 12, 1, tzinfo=UTC)


def folder_of(release):
    return Path(__file__).with_name(f"{release}_release")


def settings_of(release):
    return {
        "COUNTERFOIL_AUDIT_KEY": "01" * 32,  # It signs these fixtures and nothing else.
        "COUNTERFOIL_INSTALLATION_ID": f"{release}-release",
        "COUNTERFOIL_URL": "http://localhost:8000",
    }


def write(release, clock, transfer):
    from django.core.management import call_command
    from django.db import connection

    from approvals import signing_key
    from approvals.audit import checkpoints
    from tests.approvals.audit import scenes
    from tests.fixtures.gateway import Gateway, add_cast

    if (folder := folder_of(release)).exists():
        sys.exit(f"{folder} exists. Remove it first, but only if its release is not out yet.")
    call_command("migrate", verbosity=0)
    _module_of(release).make_history(Gateway(transfer, *add_cast()), clock)
    checkpoints.make()
    bundle, plans = scenes.export(), _statuses()

    connection.cursor().execute("VACUUM")
    connection.close()  # Which moves the write-ahead log into the file.
    ledger = Path(connection.settings_dict["NAME"]).read_bytes()
    folder.mkdir()
    (folder / "ledger.sqlite3.xz").write_bytes(lzma.compress(ledger))
    (folder / "bundle.jsonl.xz").write_bytes(lzma.compress(bundle))
    (folder / "audit.pub").write_text(signing_key.public_key() + "\n")
    (folder / "plans.json").write_text(json.dumps(plans, indent=2) + "\n")


def carry_on(release, clock, transfer):
    """Print the plans as they are found, and what comes of the work that was left open."""
    from approvals.administration import people
    from approvals.models import Agent
    from effects.models import Event
    from tests.fixtures.gateway import Gateway

    found = _statuses()
    clock.time = Event.objects.latest("at").at
    clock.advance(10)
    cast = (people.find("buyer"), people.find("approver"), Agent.objects.get(name="bot"))
    told = _module_of(release).carry_on(Gateway(transfer, *cast, token=""))
    sent = {key: plan.arguments["amount_minor"] for key, plan in transfer.effects.items()}
    print(json.dumps({"found": found, "sent": sent, **told}))


def _module_of(release):
    return importlib.import_module(f"tests.release.{release}")


def _statuses():
    from approvals.models import Plan

    return dict(Plan.objects.order_by("id").values_list("id", "status"))


def main(step, release):
    os.environ.update(settings_of(release), DJANGO_SETTINGS_MODULE="approvals.site.settings")
    django.setup()

    import approvals
    from effects import seam
    from effects.testing import FakeClock
    from tests.fixtures.gateway import Transfer

    clock = FakeClock(START)
    clock.process = lambda: f"{release}-release/worker"
    with seam.replaced(clock):
        step(release, clock, approvals.register(Transfer()))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", release]:
            os.environ["DATABASE_URL"] = ""
            with tempfile.TemporaryDirectory() as os.environ["COUNTERFOIL_HOME"]:
                main(write, release)
        case ["carry-on", release]:
            main(carry_on, release)
        case _:
            sys.exit(__doc__)
