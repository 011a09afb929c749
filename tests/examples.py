"""Running an example of docs/examples as its guide says: a copy of it, commands and `serve`."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from approvals.agents import Client
from tests.servers import DEADLINE_SECONDS

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
PASSWORD = "a long test passphrase"


def set_up(installation, example):
    """Copy the example, add the cast and activate the policy. Returns the agent's token."""
    shutil.copytree(EXAMPLES / example, installation.folder, dirs_exist_ok=True)
    if (definitions := installation.folder / "actions.toml").exists():
        shutil.move(definitions, installation.home)
        installation.run("actions", "check")
    installation.run("person", "add", "buyer", "--password-stdin", input=PASSWORD)
    roles = ["--role=approver", "--role=operator"]
    installation.run("person", "add", "approver", *roles, "--password-stdin", input=PASSWORD)
    installation.run("policy", "activate", "policy.toml")
    return installation.run("agent", "add", "bot", "--for", "buyer").stdout.strip()


def submit(browser, page, **fields):
    fields["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
    return browser.post(page.url, data=fields).raise_for_status()


def approve(answer):
    """Follow the plan's link, sign in and approve, as a browser without JavaScript would."""
    with httpx.Client(follow_redirects=True, timeout=DEADLINE_SECONDS, trust_env=False) as browser:
        page = submit(browser, browser.get(answer.url), username="approver", password=PASSWORD)
        assert answer.digest in page.text
        submit(browser, page, digest=answer.digest, decision="approve")


def carry_out(agent: Client, operation_id, action, **arguments):
    """Propose, approve, and wait for the outcome."""
    answer = agent.propose(operation_id, action, arguments)
    assert answer.status == "awaiting_approval"
    approve(answer)
    return agent.wait(operation_id, timeout_seconds=DEADLINE_SECONDS)


def reconcile(installation, action):
    """Reconcile from yesterday to tomorrow, so that midnight makes no difference."""
    today, day = datetime.now(UTC).date(), timedelta(days=1)
    period = [f"--from={today - day}", f"--to={today + day}"]
    result = installation.run("reconcile", "run", action, *period, "--json", check=False)
    assert result.returncode == 1, result.stderr  # Each caller has made a difference.
    return json.loads(result.stdout)
