import hashlib
import json
import lzma
import subprocess
import sys

import pytest

from tests.release.stored import folder_of, settings_of
from tests.servers import PRODUCTION


def unpack(release, name, folder):
    (folder / name).write_bytes(lzma.decompress((folder_of(release) / f"{name}.xz").read_bytes()))
    return folder / name


def key_of(release, plan_id):
    return "cf-" + hashlib.sha256(f"{release}-release/{plan_id}".encode()).hexdigest()[:40]


def verify(site, release, *bundle):
    report = site.call("audit", "verify", *bundle, "--key", folder_of(release) / "audit.pub").stdout
    assert report.startswith("Verified")
    return " ".join(report.split())


def carry_on(install, release):
    """Open the release's database, finish its work and verify it. Return what else was told."""
    folder = folder_of(release)
    site = install(PRODUCTION, migrated=False, DATABASE_URL="", **settings_of(release))
    site.home.mkdir(mode=0o700)
    unpack(release, "ledger.sqlite3", site.home)
    site.call("migrate")

    program = [sys.executable, "-m", "tests.release.stored", "carry-on", release]
    told = json.loads(subprocess.check_output(program, cwd=folder.parents[2], env=site.environment))

    assert told.pop("found") == json.loads((folder / "plans.json").read_text())
    assert told.pop("replayed")
    verify(site, release)
    return told


def test_the_first_releases_database_opens_whole_carries_on_and_verifies(install):
    sent = {key_of("first", "bot/in-doubt"): 400, key_of("first", "bot/signed"): 2**63 - 1}
    assert carry_on(install, "first") == {"sent": sent}


def test_the_second_releases_database_opens_whole_carries_on_and_verifies(install):
    payment = {"payee": "SUP-42", "currency": "EUR"}
    assert carry_on(install, "second") == {
        "sent": {key_of("second", "bot/one-stage"): 700_000},
        "shop": [
            ["pay", {"order": "PO-2", "amount_minor": 200, **payment}],
            ["mail", {"about": ["Paid", "PO-2"]}],
            ["order", {"quote": "Q-3"}],
            ["pay", {"order": "PO-3", "amount_minor": 600_000, **payment}],
            ["mail", {"about": ["Paid", "PO-3"]}],
        ],
        "sequences": {"bot/undone": "undone", "bot/mid-way": "applied", "bot/open": "applied"},
        "files": ["A quote", "An invoice"],
        "added": ["agreed@example.com", "asked-for@example.com"],
        "signed_off_by": "operator",
        "findings": ["corrected", "explained", "explained", "matched", "matched"],
        "correction": "applied",
    }


@pytest.mark.parametrize(
    ("release", "proved"),
    [
        ("first", ["The bundle is whole"]),
        ("second", ["2 attached files", "3 sequences", "3 passed values", "operator signed off"]),
    ],
)
def test_a_releases_bundle_verifies(install, release, proved):
    site = install(PRODUCTION, migrated=False, DATABASE_URL="")
    report = verify(site, release, unpack(release, "bundle.jsonl", site.folder))
    assert [words for words in proved if words not in report] == []
