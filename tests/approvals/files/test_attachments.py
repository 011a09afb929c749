import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

import approvals
from approvals.administration import agents
from approvals.audit import verification
from approvals.audit.scopes import Scope
from approvals.errors import TooLarge
from approvals.files import attachments, uploads
from approvals.lifecycle import admit, amendments
from approvals.models import File, Plan
from effects import canonical
from effects.errors import InvalidInput, Refused
from effects.models import Incident
from tests.approvals.api.conftest import ORDER, Api, problem
from tests.approvals.audit import scenes
from tests.approvals.files.samples import DAMAGE, attach, sha256
from tests.fixtures.gateway import Transfer

pytestmark = pytest.mark.django_db(transaction=True)

INVOICE = {"name": "invoice.txt", "sha256": sha256(b"An invoice")}
FILES = {"invoice.txt": b"An invoice"}


@pytest.fixture
def put(gateway):
    uploads.store(gateway.agent, b"An invoice")

    def put(files, operation_id="one", token=gateway.token, **arguments):
        body = {"action": "transfer", "arguments": ORDER | arguments, "attachments": files}
        return Api(token).send("PUT", f"operations/{operation_id}", body)

    return put


def test_attachments_are_signed_and_reach_the_action_under_its_own_version(put, gateway):
    stored = json.loads(put([INVOICE]).json()["plan"])
    assert (stored["attachments"], stored["schema"]) == ([INVOICE], 2)

    gateway.approve(Plan.objects.get())
    gateway.work()
    [sent] = gateway.transfer.effects.values()
    assert (sent.attachments, sent.version) == ([INVOICE], "1")
    assert scenes.first_problem() is None


@pytest.mark.parametrize("none", [None, []])
def test_a_plan_without_any_is_as_it_always_was_and_reads_no_file(put, gateway, none):
    with CaptureQueriesContext(connection) as queries:
        answer = put(none).json()
        gateway.approve(plan := Plan.objects.get())
        admit.admit(plan.id).send()
        verification.of_database(Scope(plan.id))

    assert answer["plan"] == (
        '{"action":"transfer","arguments":{"amount_minor":1250000,"currency":"EUR",'
        '"payee":"SUP-42"},"expected":{"payee":1},"facts":{"payee_name":"Example Metals"},'
        '"schema":1,"version":"1"}'
    )
    proposal = canonical.encode({"action": "transfer", "arguments": ORDER})
    assert plan.proposal_digest == canonical.digest(proposal)
    assert not [each for each in queries if "approvals_file" in each["sql"]]


def test_only_the_same_attachments_are_a_replay(put, gateway):
    other = {"name": "invoice.txt", "sha256": uploads.store(gateway.agent, b"Another")[0]}
    put([INVOICE]), put([], "plain")

    assert put([INVOICE]).status_code == put([INVOICE], currency="EUR").status_code == 200
    for files in ([], [other], [INVOICE | {"name": "renamed.txt"}]):
        assert "differs in attachments." in put(files).json()["detail"]
    assert problem(put([INVOICE], "plain")) == (409, "conflict")


def test_another_agents_file_is_refused_exactly_as_one_that_does_not_exist(put, gateway):
    token = agents.add("other", gateway.subject, actor="test")
    theirs, nobodys = put([INVOICE], token=token), put([INVOICE | {"sha256": "0" * 64}])

    assert problem(theirs) == (422, "invalid") and theirs.json() == nobodys.json()
    assert not Plan.objects.exists()


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ("invoice.txt", "attachments: must be a list"),
        (["invoice.txt"], "attachments.0: must be a JSON object"),
        ([{"name": "a"}], "attachments.0.sha256: is required"),
        ([INVOICE | {"type": "x"}], "attachments.0.type: is not a field. There are: name, sha256"),
        ([INVOICE | {"sha256": "A" * 64}], "attachments.0.sha256: must be 64 lower-case"),
        ([INVOICE | {"name": " "}], "attachments.0.name: must be 1 to 255"),
        ([INVOICE | {"name": "x" * 256}], "attachments.0.name: must be 1 to 255"),
        ([INVOICE | {"name": "a\x00"}], "name: contains a NUL"),
        ([INVOICE, INVOICE], "attachments.1.name: is the name of an earlier"),
        ([INVOICE | {"name": str(n)} for n in range(21)], "attachments: has more than 20"),
    ],
)
def test_a_faulty_list_is_refused_with_its_field(put, files, said):
    response = put(files)

    assert problem(response) == (422, "invalid") and said in response.json()["detail"]


def test_the_files_of_one_plan_have_a_limit_together(gateway, monkeypatch):
    monkeypatch.setattr(attachments, "MAX_TOTAL_BYTES", 10)
    attach(gateway, {"a": b"12345", "b": b"67890"})

    with pytest.raises(TooLarge, match="come to 11 bytes"):
        attach(gateway, {"a": b"12345", "b": b"678901"}, "two")


def test_an_action_with_the_longest_version_still_registers_and_takes_no_files(gateway):
    approvals.register(type("Long", (Transfer,), {"version": "v" * 255}))

    assert gateway.propose("plain").status == "awaiting_approval"
    with pytest.raises(InvalidInput, match="version of transfer is too long"):
        attach(gateway, FILES)


def test_a_damaged_file_is_refused_at_the_proposal_until_it_is_uploaded_again(put, gateway):
    File.objects.update(content=b"Another")
    assert "no longer matches its digest" in put([INVOICE]).json()["detail"]

    uploads.store(gateway.agent, b"An invoice")
    assert put([INVOICE]).status_code == 201


def test_an_amendment_keeps_the_attachments(gateway):
    plan = attach(gateway, FILES)
    successor = amendments.amend(
        plan.id, gateway.approver, plan.digest, ORDER | {"amount_minor": 9}
    )

    assert successor.document.attachments == [INVOICE]
    assert [each["record"] for each in scenes.records_of(scenes.export())].count("file") == 1


@pytest.mark.parametrize("cause", DAMAGE)
class TestDamagedAfterTheProposal:
    def test_it_is_not_approved(self, gateway, cause):
        plan = attach(gateway, FILES)
        DAMAGE[cause]()

        with pytest.raises(Refused, match=f'"invoice.txt" {cause}'):
            gateway.approve(plan)
        assert gateway.status(plan) == "denied" and cause in Incident.objects.get().detail

    def test_it_is_not_admitted(self, gateway, cause):
        gateway.approve(plan := attach(gateway, FILES))
        DAMAGE[cause]()
        gateway.work()

        plan.refresh_from_db()
        assert (plan.status, plan.reason, gateway.transfer.sends) == ("denied", "plan_altered", 0)
        assert cause in plan.detail

    def test_it_is_not_sent_again(self, fake_clock, gateway, cause):
        gateway.transfer.faults = [TimeoutError()]
        attach(gateway, FILES, amount_minor=1)
        gateway.work()
        DAMAGE[cause]()
        fake_clock.advance(60)
        gateway.work()

        assert gateway.transfer.sends == 1
        assert Incident.objects.filter(detail__contains=cause).exists()

    def test_the_audit_names_it(self, gateway, cause):
        attach(gateway, FILES)
        DAMAGE[cause]()

        found = scenes.first_problem()
        assert found.startswith('operation:bot/one, attachment "invoice.txt": ')
        assert ("missing" if "missing" in cause else "do not match") in found


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Only SQLite lets text into the column.")
def test_a_file_that_an_update_turned_into_text_is_damaged_and_no_outage(gateway):
    attach(gateway, {"scan": b"\xff\xfe"})
    scenes.sql("UPDATE approvals_file SET content = content || 'x'")

    assert "do not match" in scenes.first_problem()


@pytest.mark.parametrize(
    ("forge", "said"),
    [
        (lambda file: [], "The file is missing"),
        (lambda file: [file | {"content": "AAAA"}], "do not match"),
        (lambda file: [file | {"content": "?"}], "malformed"),
        (lambda file: [file, file], "appears twice"),
        (lambda file: [file, file | {"sha256": sha256(b""), "content": ""}], "no plan"),
    ],
)
def test_even_the_holder_of_the_key_cannot_change_a_bundles_files(gateway, forge, said):
    attach(gateway, FILES)
    uploads.store(gateway.agent, b"Never attached, so in no bundle")
    *others, file = scenes.records_of(scenes.export())

    assert not scenes.verify_bundle(scenes.signed_again([*others, file])).problems
    [found] = scenes.problems(scenes.verify_bundle(scenes.signed_again(others + forge(file))))
    assert said in found


def test_each_file_has_a_line_of_its_own(gateway):
    attach(gateway, {str(n): bytes([n]) * 700_000 for n in range(3)})
    report = scenes.verify_bundle(scenes.export(), max_line_megabytes=1)

    assert "The bytes of 3 attached files match the digests that the plans name." in report.proved
