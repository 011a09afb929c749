"""The first release leaves unfinished plans in a home folder, and the present code finishes them.

Both versions run as real processes, and are used only through the public surface. If a change
breaks this test, it would break an installation that upgrades: mend the change, not the test.
"""

import hashlib
import json
import shutil
import sys
import sysconfig
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import pytest

from approvals.agents import Client
from tests.release import installing, providers
from tests.release.gateways import AGENT, Gateway
from tests.release.providers import LOSE_REPLY, LOSE_REQUEST
from tests.requirements import require
from tests.servers import free_port, postgresql_database

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

FILES = Path(__file__).with_name("upgrade_files")
PASSWORD = "set under the first release"


class Plan(NamedTuple):
    id: str
    action: str
    left: str | None = None  # The state in which the release leaves it.
    fault: str | None = None  # What the provider loses, until the upgrade.
    resolution: str | None = None  # The operator's command, if it takes one.

    @property
    def arguments(self):
        return {
            "refund_id": self.id,
            "amount_minor": 1250,
            "currency": "EUR",
            "comment": 'Für "Zoë"',
        }

    @property
    def proposal(self):
        return ["propose", self.id, self.action, self.arguments]

    @property
    def end(self):
        return "not_applied" if self.resolution == "reject" else "applied"


PLANS = [
    Plan("http-waiting", "keyed_refund", "waiting"),
    Plan("http-half-approved", "probed_refund", "half-approved"),
    Plan("http-unknown-keyed", "keyed_refund", "unknown", LOSE_REPLY),
    Plan("http-unknown-probed", "probed_refund", "unknown", LOSE_REPLY),
    Plan("http-to-confirm", "plain_refund", "quarantined", LOSE_REPLY, "confirm"),
    Plan("http-to-reject", "plain_refund", "quarantined", LOSE_REQUEST, "reject"),
    Plan("http-to-retry", "plain_refund", "quarantined", LOSE_REQUEST, "authorize-retry"),
    Plan("mcp-waiting", "shop_refund", "waiting"),
    Plan("mcp-half-approved", "shop_refund", "half-approved"),
    Plan("mcp-unknown", "shop_refund", "unknown", LOSE_REPLY, "confirm"),
    Plan("mcp-to-confirm", "shop_refund", "quarantined", LOSE_REPLY, "confirm"),
    Plan("mcp-to-reject", "shop_refund", "quarantined", LOSE_REQUEST, "reject"),
    Plan("mcp-to-retry", "shop_refund", "quarantined", LOSE_REQUEST, "authorize-retry"),
]
NEW_PLANS = [Plan("http-new", "keyed_refund"), Plan("mcp-new", "shop_refund")]

# The API's status, and the number of approvals.
STATES = {
    "waiting": ("awaiting_approval", 0),
    "half-approved": ("awaiting_approval", 1),
    "unknown": ("unknown", 2),
    "quarantined": ("quarantined", 2),
}


def left(state):
    return [plan for plan in PLANS if plan.left == state]


@pytest.fixture(scope="module")
def release_scripts(tmp_path_factory):
    obstacle = installing.obstacle()
    require(not obstacle, obstacle)
    return installing.install_release(tmp_path_factory.mktemp("release") / "venv")


@pytest.fixture
def provider(tmp_path_factory):
    provider = providers.Provider(tmp_path_factory.mktemp("provider"))
    provider.set_faults({plan.id: plan.fault for plan in PLANS})
    return provider


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.postgresql)])
def versions(request, release_scripts, provider, tmp_path):
    """The release and the present code, with the same home folder, port and settings."""
    database = postgresql_database() if request.param == "postgresql" else nullcontext("")
    with database as database_url, providers.serve_http(provider) as provider_url:
        variables = {
            "DATABASE_URL": database_url,
            "SHOP_URL": provider_url,
            "SHOP_PYTHON": sys.executable,
            "SHOP_PROGRAM": providers.__file__,
            "SHOP_FOLDER": str(provider.folder),
        }
        port, present_scripts = free_port(), Path(sysconfig.get_path("scripts"))
        yield [
            Gateway(scripts, tmp_path, port, **variables)
            for scripts in (release_scripts, present_scripts)
        ]


def test_the_present_code_finishes_every_plan_that_the_first_release_left(versions, provider):
    release, present = versions
    set_up(release)
    keys = documented_provider_keys(release)
    proposed = leave_unfinished_plans(release, provider)

    upgrade(release, present)
    provider.set_faults({})
    with present.serving():
        unknown_plans_settle_where_the_contract_allows(present, provider)
        open_plans_need_only_the_approvals_that_they_lack(present)
        quarantined_plans_are_not_resent_and_end_as_the_operator_decides(present, provider)
        the_old_client_proposes_new_plans(release, present)
        both_clients_replay_each_proposal_and_see_its_end(release, present, proposed)

    each_applied_plan_had_one_effect_with_its_own_arguments_and_key(provider, keys)
    the_history_verifies_with_the_releases_key_and_has_no_incident(present)


def test_a_worker_of_the_first_release_leaves_attachments_and_sequences_alone(versions):
    release, present = versions
    (release.folder / "notes").mkdir()
    (release.folder / "notes/actions.py").write_text(PYTHON_ACTION)
    (release.folder / "notes/__init__.py").touch()
    (release.folder / "policy.toml").write_text(
        '[[rule]]\nname = "All"\naction = "note"\nthen = "allow"'
    )
    for each in versions:
        each.environment["COUNTERFOIL_APPS"] = "notes"
    present.run("person", "add", "buyer")
    present.run("policy", "activate", "policy.toml")
    token = present.run("agent", "add", AGENT, "--for=buyer").strip()

    with present.serving(worker=False), Client(present.url, token) as client:
        files = [{"name": "invoice.txt", "sha256": client.upload(b"An invoice")}]
        client.propose("plain", "note", {})
        client.propose("attached", "note", {}, attachments=files)
        steps = [{"id": name, "action": "note", "arguments": {}} for name in ("first", "second")]
        client.propose_sequence("both", steps)
        # A new revision makes every open plan due, whether or not it is its turn.
        present.run("policy", "activate", "policy.toml")
    release.run("worker", "--once")
    with present.serving(worker=False), Client(present.url, token) as client:
        assert (client.get("plain").status, client.get("attached").status) == (
            "applied",
            "approved",
        )
        assert [step.status for step in client.get_sequence("both").steps] == ["approved"] * 2
        assert (release.folder / "sent").read_text() == "."
        present.run("worker", "--once")
        assert client.get("attached").result == {"version": "1"}
        assert client.get_sequence("both").status == "applied"
    assert (release.folder / "sent").read_text() == "...."


PYTHON_ACTION = """
import approvals

@approvals.register
class Note(approvals.Action):
    name = "note"
    Arguments = approvals.Arguments

    def send(self, plan, idempotency_key):
        with open("sent", "a") as sent:
            sent.write(".")
        return {"version": plan.version}
"""


def set_up(release):
    release.run("migrate")
    (code_folder,) = release.code_folders()
    assert code_folder.is_relative_to(release.scripts.parent)

    shutil.copy(FILES / "actions.toml", release.home)
    release.run("actions", "check")
    release.run("person", "add", "buyer")
    for name in ("ann", "ben"):
        options = ["--role=approver", "--group=finance", "--password-stdin"]
        release.run("person", "add", name, *options, input=PASSWORD)
    release.run("policy", "activate", FILES / "policy.toml")
    (release.folder / "token").write_text(release.run("agent", "add", AGENT, "--for=buyer"))
    (release.folder / "audit.pub").write_text(release.run("audit", "key"))


def documented_provider_keys(release):
    installation = (release.home / "installation-id").read_text().strip()
    sources = {plan.id: f"{installation}/{AGENT}/{plan.id}" for plan in PLANS + NEW_PLANS}
    return {
        name: "cf-" + hashlib.sha256(source.encode()).hexdigest()[:40]
        for name, source in sources.items()
    }


def leave_unfinished_plans(release, provider):
    """Returns the release's answers to the proposals."""
    with release.serving(), approvers(release) as (ann, ben):
        proposed = release.call(plan.proposal for plan in PLANS)
        for plan in left("half-approved") + left("unknown") + left("quarantined"):
            ann.approve(plan.id)
        for plan in left("quarantined"):
            ben.approve(plan.id)
            # One at a time, because the MCP server loses a call by exiting.
            release.wait_for(plan.id, "unknown", "quarantined")
        for plan in left("quarantined"):
            release.wait_for(plan.id, "quarantined")

    # A worker that kept running would quarantine the unknown MCP call within seconds.
    with release.serving(worker=False), release.signed_in("ben", PASSWORD) as ben:
        for plan in left("unknown"):
            ben.approve(plan.id)
        release.run("worker", "--once")
        approvals = count_approvals(release)
        for plan in PLANS:
            assert (release.status(plan.id), approvals[plan.id]) == STATES[plan.left], plan.id
            assert len(provider.effects(plan.id)) == (1 if plan.fault == LOSE_REPLY else 0), plan.id
    (release.folder / "checkpoint.json").write_text(release.run("audit", "checkpoint"))
    return proposed


@contextmanager
def approvers(gateway):
    with gateway.signed_in("ann", PASSWORD) as ann, gateway.signed_in("ben", PASSWORD) as ben:
        yield ann, ben


def count_approvals(release):
    release.run("audit", "export", "--output=release.jsonl")
    records = map(json.loads, (release.folder / "release.jsonl").read_text().splitlines())
    return {
        record["name"].removeprefix(f"operation:{AGENT}/"): len(record["approvals"])
        for record in records
        if "approvals" in record
    }


def upgrade(release, present):
    """Follow docs/deployment.md. On PostgreSQL, the backup is not Counterfoil's work."""
    if not release.environment["DATABASE_URL"]:
        release.run("backup", "backup")
    present.run("migrate")
    (code_folder,) = present.code_folders()
    assert code_folder.is_relative_to(installing.ROOT)


def unknown_plans_settle_where_the_contract_allows(present, provider):
    for plan in left("unknown"):
        present.wait_for(plan.id, "quarantined" if plan.resolution else "applied")
    assert provider.requests("http-unknown-keyed")[-1]["answered"]
    assert len(provider.requests("http-unknown-probed")) == 1


def open_plans_need_only_the_approvals_that_they_lack(present):
    with approvers(present) as (ann, ben):
        for plan in left("waiting"):
            ann.approve(plan.id)
        for plan in left("waiting") + left("half-approved"):
            assert present.status(plan.id) == "awaiting_approval", plan.id
            ben.approve(plan.id)
            present.wait_for(plan.id, "applied")


def quarantined_plans_are_not_resent_and_end_as_the_operator_decides(present, provider):
    present.run("worker", "--once")  # Whatever was due has now been done.
    statement = ["--actor=olga", "--reason=The provider says so", "--evidence-reference=TICKET-7"]
    for plan in PLANS:
        if plan.resolution:
            assert present.status(plan.id) == "quarantined", plan.id
            assert len(provider.requests(plan.id)) == 1, plan.id
            present.run("ledger", plan.resolution, f"{AGENT}/{plan.id}", *statement)
            present.wait_for(plan.id, plan.end)


def the_old_client_proposes_new_plans(release, present):
    answers = release.call(plan.proposal for plan in NEW_PLANS)
    with approvers(present) as (ann, ben):
        for plan in NEW_PLANS:
            assert not answers[plan.id]["replayed"]
            ann.approve(plan.id)
            ben.approve(plan.id)
    answers = release.call(["wait", plan.id] for plan in NEW_PLANS)
    assert {answer["status"] for answer in answers.values()} == {"applied"}


def both_clients_replay_each_proposal_and_see_its_end(release, present, proposed):
    replays = [plan.proposal for plan in PLANS]
    waits = [["wait", plan.id] for plan in PLANS]
    replayed, ended = release.call(replays), release.call(waits)
    for plan in PLANS:
        first, replay, end = proposed[plan.id], replayed[plan.id], ended[plan.id]
        assert replay["replayed"], plan.id
        assert (replay["plan"], replay["digest"]) == (first["plan"], first["digest"])
        assert (end["status"], end["final"], end["digest"]) == (plan.end, True, first["digest"])
    assert (present.call(replays), present.call(waits)) == (replayed, ended)


def each_applied_plan_had_one_effect_with_its_own_arguments_and_key(provider, keys):
    applied = [plan for plan in PLANS + NEW_PLANS if plan.end == "applied"]
    assert len(provider.effects()) == len(applied)
    for plan in applied:
        assert provider.effects(plan.id) == [plan.arguments]
        if plan.action != "shop_refund":  # An MCP call carries no key.
            assert {request["key"] for request in provider.requests(plan.id)} == {keys[plan.id]}


def the_history_verifies_with_the_releases_key_and_has_no_incident(present):
    trusted = ["--key=audit.pub", "--checkpoint=checkpoint.json"]
    present.run("audit", "verify", *trusted)
    present.run("audit", "export", "--output=present.jsonl")
    present.run("audit", "verify", "present.jsonl", *trusted)
    assert json.loads(present.run("ledger", "incidents", "--json")) == []
