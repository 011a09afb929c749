import json

import pytest
from django.core.management import CommandError, call_command

CHECK = """
from effects.testing import FakeProvider, check_contract

def check():
    provider = FakeProvider()
    return check_contract(
        provider.contract(fence=lambda arguments, idempotency_key: None),
        provider.send,
        provider=provider,
        arguments=lambda reference: {"id": reference},
        count=provider.count,
    )
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "a check.py"


def test_an_untested_claim_fails_only_a_strict_check(file, capsys):
    file.write_text(CHECK, encoding="utf-8-sig", newline="\r\n")
    call_command("contract", "check", str(file), "--json")
    findings = json.loads(capsys.readouterr().out)["findings"]
    assert (findings[0]["claim"], findings[0]["verdict"]) == ("fence", "not tested")
    with pytest.raises(CommandError, match="Not tested: fence"):
        call_command("contract", "check", str(file), "--strict")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "There is no file"),
        (b"", r"must define check\(\)"),
        (b"def check(): pass", r"must define check\(\)"),
        (b"def check(", "SyntaxError"),
        (b"\xff\xfe\x00", "failed"),
        (b"import sys; sys.exit(0)", "SystemExit"),
        (b"import no_such_module", "No module named 'no_such_module'"),
    ],
)
def test_a_file_that_checks_nothing_is_refused(file, source, message):
    if source is not None:
        file.write_bytes(source)
    with pytest.raises(CommandError, match=message):
        call_command("contract", "check", str(file))
