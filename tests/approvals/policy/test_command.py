import io
import json
import os
import re
import shlex
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from approvals import actions
from approvals.authority import policies
from approvals.policy import lint, parsing
from approvals.policy.rules import PolicyInput
from effects.money import parse_money
from tests.fixtures.gateway import POLICY
from tests.servers import PRODUCTION

MANUAL = (Path(__file__).parents[3] / "docs" / "policy.md").read_text()
(EXAMPLE,) = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)


def test_an_activated_file_is_shown_and_listed_with_the_system_user(gateway, run_command):
    out, _ = run_command("policy", "activate", "-", stdin="\ufeff" + POLICY.replace("\n", "\r\n"))
    assert out == "Revision 2 is active: 2 rules, no caps.\n"
    assert run_command("policy", "show")[0] == POLICY
    history = json.loads(run_command("policy", "history", "--json")[0])
    assert [(row["revision"], row["author"]) for row in history] == [(2, "shell"), (1, "test")]


def test_a_pipe_gets_the_policy_in_utf8_whatever_the_locale_is(gateway, run_command):
    text = "# Zürich, 東京\n" + POLICY
    run_command("policy", "activate", "-", stdin=text)
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    call_command("policy", "show", stdout=pipe)
    assert pipe.buffer.getvalue() == text.encode()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["activate", "-"], 'unknown key "oops"'),
        (["activate", os.devnull], "The file is empty"),
        (["check", "missing.toml"], "Cannot read missing.toml"),
        (["show", "--revision", "9"], "no policy revision 9"),
    ],
)
def test_a_refusal_leaves_the_active_policy(gateway, run_command, arguments, words):
    with pytest.raises(CommandError, match=words):
        run_command("policy", *arguments, stdin="oops = 1")
    assert policies.active().number == 1


def test_a_warning_fails_only_a_strict_check(gateway, run_command):
    out, err = run_command("policy", "check", "-", stdin=POLICY + "quorum = 2")
    assert out == "The policy is valid: 2 rules, no caps.\n"
    assert "Warning: Rule 2" in err
    with pytest.raises(CommandError, match="has warnings"):
        run_command("policy", "check", "-", "--strict", stdin=POLICY + "quorum = 2")


def test_a_check_needs_no_home_and_creates_none(install):
    site = install(PRODUCTION, migrated=False)
    result = site.run("policy", "check", "-", input='[[rule]]\nname = "All"\nthen = "ask"')
    assert (result.stderr, "No ledger is at hand" in result.stdout) == ("", True)
    assert list(site.folder.iterdir()) == []


def test_the_manuals_example_decides_as_its_table_says():
    policy = parsing.parse(EXAMPLE, actions.current())
    assert lint.warnings(policy, actions.current()) == []
    rows = re.findall(r"^\| (\S+) \| (EUR \S+) \| (.+) \|$", MANUAL, re.MULTILINE)
    assert len(rows) == 5
    for supplier, amount, name in rows:
        arguments = {"supplier_id": supplier}
        proposal = PolicyInput(
            "purchase_order", "bot", arguments, parse_money(amount, "EUR"), "EUR"
        )
        assert policy.rule_for(proposal).name == name


def test_the_manuals_commands_work(gateway, run_command, tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "policy-editor.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("policy.toml").write_text(EXAMPLE)
    Path("plan.json").write_text('{"payee": "SUP-42", "amount_minor": 100}')
    page = page.replace("ACTION", "transfer").replace("AGENT", "bot")
    for line in re.findall(r"^counterfoil (.+)$", page, re.MULTILINE):
        assert run_command(*shlex.split(line))[0]
    assert policies.active().text == EXAMPLE
