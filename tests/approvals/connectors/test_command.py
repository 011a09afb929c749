import json

import pytest
from django.core.management import CommandError, call_command

from approvals import checks
from approvals.lifecycle import propose
from tests.approvals.connectors.samples import KEY, KEYED, NOTES, PROBE, REFUND, TOKEN
from tests.servers import PRODUCTION

VARIABLES = {"PAY_URL": "https://pay.example.com", "PAY_TOKEN": TOKEN, "NOTES_KEY": KEY}


@pytest.mark.django_db
def test_check_fetches_the_tools_and_says_what_becomes_of_a_lost_reply(define, capsys):
    define(REFUND + PROBE + NOTES, **VARIABLES)
    assert [message.id for message in checks.connectors()] == ["approvals.W002"]
    call_command("actions", "check", "--json")
    rows = {row["name"]: row for row in json.loads(capsys.readouterr().out)}
    assert {
        "refund": "settles by itself",
        "notes_append": "goes to an operator",
        "notes_environment": "only reads",
    }.items() <= {name: row["lost_reply"] for name, row in rows.items()}.items()
    assert "looks it up" in rows["refund"]["recovery"]
    assert checks.connectors() == []


@pytest.mark.django_db
def test_check_fails_on_a_missing_variable_of_which_list_only_warns(define, capsys):
    define(REFUND, **VARIABLES | {"PAY_TOKEN": ""})
    call_command("actions", "list")
    printed = capsys.readouterr()
    assert "goes to an operator" in printed.out and "PAY_TOKEN is not set" in printed.err
    with pytest.raises(CommandError, match="PAY_TOKEN is not set"):
        call_command("actions", "check")


@pytest.mark.django_db
def test_check_warns_of_a_key_with_no_lifetime_and_still_passes(define, capsys):
    for lifetime, warns in {"": True, "lifetime_seconds = 3600": False}.items():
        define(REFUND + KEYED + lifetime, **VARIABLES)
        call_command("actions", "check")
        assert ("refund relies on an idempotency key" in capsys.readouterr().err) is warns


@pytest.mark.django_db(transaction=True)
def test_check_says_how_much_work_a_change_strands(define, gateway, capsys):
    define(REFUND, **VARIABLES)
    gateway.activate('[[rule]]\nname = "All"\nthen = "ask"\n')
    propose.propose(gateway.agent, "one", "refund", {"refund_id": "R-1", "amount_minor": 1})
    define(REFUND.replace("/refunds", "/payouts"))
    call_command("actions", "check")
    assert "refund has changed, so 1 open plan cannot" in capsys.readouterr().err


@pytest.mark.extended
def test_an_operator_can_pause_without_secrets_and_starts_no_upstream(install):
    site = install(PRODUCTION)
    (site.home / "actions.toml").write_text(REFUND + NOTES)
    site.run("actions", "check", **VARIABLES)
    (site.home / "starts").unlink()
    assert site.call("ledger", "pause", "--actor=operator", "--reason=Drill").stderr == ""
    assert not (site.home / "starts").exists()


@pytest.mark.extended
def test_a_mistake_stops_serve_and_the_worker_with_one_line_but_not_a_pause(install):
    site = install(PRODUCTION)
    (site.home / "actions.toml").write_text(REFUND.replace("402", "500"))
    for command in (["serve", f"--port={site.port}"], ["worker", "--once"]):
        result = site.call(*command, check=False, **VARIABLES)
        [line] = result.stderr.splitlines()
        assert result.returncode == 1 and "actions.refund.send.rejected_on: 500" in line
    assert "rejected_on: 500" in site.call("ledger", "pause", "--actor=operator").stderr
    assert "Sending is paused" in site.call("ledger", "list").stderr


@pytest.mark.slow
def test_serve_needs_every_variable_and_asks_upstreams_for_their_tools(install):
    site = install(PRODUCTION)
    (site.home / "actions.toml").write_text(NOTES)
    [line] = site.run("serve", f"--port={site.port}", check=False).stderr.splitlines()
    assert "NOTES_KEY is not set" in line
    site.environment |= VARIABLES
    assert "not known yet" not in site.start("--no-worker").output
    assert "notes_append" in site.run("actions", "list").stdout
