import io
import json
import re
import shlex
from datetime import UTC, datetime
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from approvals import history
from approvals.administration import agents, people
from approvals.models import Agent
from tests.effects.web.people import PASSWORD


def test_a_generated_password_is_all_that_is_printed(run_command):
    for arguments in (["add", "admin", "--role", "admin"], ["password", "admin"]):
        out, err = run_command("person", *arguments)
        assert people.find("admin").check_password(out.strip())
        assert out.strip() not in err
        assert history.of_person("admin").first().actor == "shell"


def test_a_script_can_give_the_password_as_text(db, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(PASSWORD))
    call_command("person", "add", "buyer", "--password-stdin")
    assert people.find("buyer").check_password(PASSWORD)


@pytest.mark.parametrize("stdin", [PASSWORD, f"{PASSWORD}\n", f"\ufeff{PASSWORD}\r\n"])
def test_a_given_password_is_read_as_typed_and_not_printed(run_command, stdin):
    output = run_command("person", "add", "buyer", "--password-stdin", stdin=stdin)
    assert output == ("Added buyer.\n", "")
    assert people.find("buyer").check_password(PASSWORD)


def test_people_are_listed(run_command):
    run_command("person", "add", "controller", "--role", "approver", "--group", "finance")
    (row,) = json.loads(run_command("person", "list", "--json")[0])
    assert (row["name"], row["roles"], row["groups"]) == ("controller", ["approver"], ["finance"])


def test_an_agent_is_added_rotated_and_revoked(gateway, run_command):
    options = "--action transfer --limit 5,000.00 --currency eur --expires 2090-01-31T18:00+01:00"
    first, err = run_command("agent", "add", "second", "--for", "buyer", *options.split())
    assert err == ""
    assert agents.Grant.from_delegation(
        agents.authenticate(first.strip()).delegations.get()
    ) == agents.Grant(["transfer"], 500_000, "EUR", datetime(2090, 1, 31, 17, tzinfo=UTC))
    assert "EUR 5,000.00  2090-01-31 17:00 UTC" in run_command("agent", "list")[0]

    second = run_command("agent", "rotate", "second")[0].strip()
    assert (agents.authenticate(first.strip()), agents.authenticate(second).name) == (
        None,
        "second",
    )
    assert run_command("agent", "revoke", "second")[0] == "Revoked second.\n"
    assert run_command("agent", "revoke", "second")[0] == "second was already revoked.\n"
    assert agents.authenticate(second) is None


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("agent add new --for nobody", "no person named nobody"),
        ("agent add BOT --for buyer", "There is or was an agent named bot"),
        ("agent add new --for buyer --action nothing", "nothing is not registered"),
        ("agent add new --for buyer --limit 5", "--limit and --currency together"),
        ("agent add new --for buyer --limit 5 --currency euro", "not a currency code"),
        ("agent add new --for buyer --expires 2090-01-31", "with its zone"),
        ("agent add new --for buyer --expires 2001-01-31T00:00Z", "in the past"),
        ("agent rotate nobody", "no agent named nobody"),
        ("person add new --password-stdin", "standard input is empty"),
        ("person password nobody", "no person named nobody"),
    ],
)
def test_a_refusal_names_its_cause(gateway, run_command, line, words):
    with pytest.raises(CommandError, match=words):
        run_command(*line.split())
    assert Agent.objects.count() == 1


def test_the_manuals_commands_work(run_command):
    manual = (Path(__file__).parents[3] / "docs" / "people.md").read_text()
    for line in re.findall(r"^counterfoil (.+)$", manual, re.MULTILINE):
        assert run_command(*shlex.split(line))[0]
    assert people.entry(people.find("controller")).email == "controller@example.com"
    assert agents.find("purchasing").revoked_at
