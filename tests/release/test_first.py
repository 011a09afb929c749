import hashlib
import json
import lzma
import subprocess
import sys

from tests.release.first import FOLDER, SETTINGS
from tests.servers import PRODUCTION


def unpack(name, folder):
    (folder / name).write_bytes(lzma.decompress((FOLDER / f"{name}.xz").read_bytes()))
    return folder / name


def key_of(plan_id):
    return "cf-" + hashlib.sha256(f"first-release/{plan_id}".encode()).hexdigest()[:40]


def test_the_first_releases_database_opens_whole_carries_on_and_verifies(install):
    site = install(PRODUCTION, migrated=False, DATABASE_URL="", **SETTINGS)
    site.home.mkdir(mode=0o700)
    unpack("ledger.sqlite3", site.home)
    site.run("migrate")

    program = [sys.executable, "-m", "tests.release.first"]
    told = json.loads(subprocess.check_output(program, cwd=FOLDER.parents[2], env=site.environment))

    assert told["found"] == json.loads((FOLDER / "plans.json").read_text())
    assert told["replayed"]
    assert told["sent"] == {key_of("bot/in-doubt"): 400, key_of("bot/signed"): 2**63 - 1}
    assert site.call("audit", "verify", "--key", FOLDER / "audit.pub").stdout.startswith("Verified")


def test_the_first_releases_bundle_verifies(install):
    site = install(PRODUCTION, migrated=False, DATABASE_URL="")
    bundle = unpack("bundle.jsonl", site.folder)
    report = site.run("audit", "verify", bundle, "--key", FOLDER / "audit.pub").stdout
    assert report.startswith("Verified")
