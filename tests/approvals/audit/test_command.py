import io
import json
import re
import shlex
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from approvals import signing_key
from tests.approvals.audit.scenes import sql, tampering
from tests.fixtures.gateway import POLICY
from tests.servers import DEMO, PRODUCTION

MANUAL = Path(__file__).parents[3] / "docs/audit.md"


def audit(*arguments):
    output = io.StringIO()
    call_command("audit", *map(str, arguments), stdout=output, stderr=io.StringIO())
    return output.getvalue()


@pytest.mark.slow
def test_the_manuals_commands_work_beside_a_server_and_then_with_no_ledger_at_all(install):
    site = install(DEMO).start()
    commands = re.findall(r"^counterfoil (audit .*?)(?: > (\S+))?$", MANUAL.read_text(), re.M)
    for command, target in commands:
        printed = site.run(*shlex.split(command, comments=True)).stdout
        if target:
            (site.folder / target).write_text(printed)
    assert len(commands) >= 7

    elsewhere = install(PRODUCTION, migrated=False, DATABASE_URL="")
    bundle, key = site.folder / "history.jsonl", site.folder / "audit.pub"
    assert elsewhere.run("audit", "verify", bundle, "--key", key).stdout.startswith("Verified")
    assert "no ledger here" in elsewhere.run("audit", "verify", check=False).stderr
    assert not elsewhere.home.exists()


@pytest.mark.django_db(transaction=True)
def test_a_failure_names_the_first_wrong_record(history):
    assert json.loads(audit("verify", "--json"))["verified"]
    with tampering():
        sql("UPDATE approvals_permit SET rule = 'x\x1b[2J'")
    with pytest.raises(CommandError, match="operation:bot/large, permit") as raised:
        audit("verify")
    assert "\x1b" not in str(raised.value)


@pytest.mark.django_db(transaction=True)
def test_the_longest_line_to_read_can_be_chosen(gateway, tmp_path):
    for number in range(5):
        gateway.activate(f"# {str(number) * 250_000}\n{POLICY}")
    audit("export", "--output", bundle := tmp_path / "bundle")
    with pytest.raises(CommandError, match=r"Line 2 is longer than 1 MB.*--max-line-mb"):
        audit("verify", bundle, "--max-line-mb", 1)
    assert audit("verify", bundle, "--max-line-mb", 4).startswith("Verified")


@pytest.mark.django_db(transaction=True)
def test_a_mistake_is_one_line_and_destroys_nothing(gateway, tmp_path):
    other, bundle = tmp_path / "notes.txt", tmp_path / "bundle"
    other.write_text("Mine.")
    for _ in range(2):
        audit("export", "--output", bundle)
    for arguments, words in [
        (["export", "--output", other], "is not a bundle, so it is left alone"),
        (["export", "--output", tmp_path], "is not a bundle, so it is left alone"),
        (["export", "--output", tmp_path / "no/such"], "Cannot write"),
        (["export", "--output", bundle, "--operation", "none"], "no operation none"),
        (["export", "--output", bundle, "--since", "1/2/26"], "such as 2026-01-31"),
        (["verify", other], "not a bundle from `audit export`"),
        (["verify", tmp_path / "absent"], "Cannot read"),
        (["verify", bundle, "--max-line-mb", "0"], "above 0"),
        (["verify", bundle, "--key", "abc"], "64 hex digits"),
        (["verify", bundle, "--key", "0" * 64], "not a trusted one"),
        (["verify", bundle, "--checkpoint", other], "not a checkpoint"),
    ]:
        with pytest.raises(CommandError, match=words):
            audit(*arguments)
    assert (other.read_text(), bundle.stat().st_mode & 0o777) == ("Mine.", 0o600)
    assert set(tmp_path.iterdir()) == {other, bundle}
    assert audit("verify", bundle, "--key", signing_key.public_key().upper()).startswith("Verified")
    assert len(audit("export", "--output", "-").splitlines()) == len(
        bundle.read_text().splitlines()
    )
