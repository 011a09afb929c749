import io
import threading

import pytest
from django.db import connection

from approvals.administration import agents
from approvals.agents.schemas import MAX_FILE_BYTES
from approvals.files import attachments, uploads
from approvals.lifecycle import propose
from approvals.models import File, Plan
from effects.errors import InvalidInput
from tests.approvals.api.conftest import Api, problem
from tests.approvals.files.samples import attach, sha256
from tests.servers import DEADLINE_SECONDS, wait_until

DAY_SECONDS, MEGABYTE = 24 * 3600, 1024 * 1024


@pytest.fixture
def post(gateway):
    def post(body, kind="application/pdf", token=gateway.token, **options):
        return Api(token).http.generic("POST", "/api/v1/files", body, kind, **options)

    return post


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "application/json", ""])
def test_the_body_is_stored_as_it_is_and_once(post, kind):
    content = b"a=b&\x00\xff\r\n"
    first, second = post(content, kind), post(content, kind)

    assert (first.status_code, second.status_code) == (201, 200)
    assert first.json() == second.json() == {"sha256": sha256(content), "size": len(content)}
    assert bytes(File.objects.get().content) == content


def test_the_limit_is_ten_mebibytes_and_a_longer_file_is_refused_unread(post):
    assert post(b"x" * 10 * MEGABYTE).status_code == 201

    refusal = post(b"x", CONTENT_LENGTH=str(MAX_FILE_BYTES + 1))
    assert problem(refusal) == (413, "too_large")
    assert "10,485,760 bytes" in refusal.json()["detail"]


@pytest.mark.parametrize(
    ("body", "options", "refusal"),
    [
        (b"", {}, (422, "invalid")),
        (b"half", {"CONTENT_LENGTH": "8", "wsgi.input": io.BytesIO(b"half")}, (400, "incomplete")),
        (b"--b", {"kind": "Multipart/Form-Data; boundary=b"}, (415, "unsupported_media_type")),
        (b"x", {"headers": {"Content-Encoding": "gzip"}}, (415, "unsupported_media_type")),
        (b"x", {"token": "wrong"}, (401, "unauthenticated")),
    ],
)
def test_what_is_not_a_whole_bare_file_is_refused(post, body, options, refusal):
    assert problem(post(body, **options)) == refusal
    assert not File.objects.exists()


def test_an_agent_without_authority_can_only_repeat_an_upload(post):
    post(b"earlier")
    agents.revoke_delegation("bot", actor="test")

    assert problem(post(b"later")) == (403, "delegation_revoked")
    assert post(b"earlier").status_code == 200


def test_the_quota_is_each_agents_and_attached_files_leave_it_after_a_day(
    post, gateway, settings, fake_clock
):
    settings.COUNTERFOIL_FILE_QUOTA_MB = 1
    attach(gateway, {"full": b"x" * MEGABYTE})
    other = agents.add("other", gateway.subject, actor="test")

    assert problem(post(b"more")) == (429, "quota_exceeded")
    assert post(b"x" * MEGABYTE).status_code == 200
    assert post(b"x" * MEGABYTE, token=other).status_code == 201
    fake_clock.advance(DAY_SECONDS)
    assert post(b"more").status_code == 201


def test_tiny_files_fill_the_quota_too(post, settings):
    settings.COUNTERFOIL_FILE_QUOTA_MB = 1

    assert [post(b"%d" % n).status_code for n in range(65)] == [201] * 64 + [429]


@pytest.mark.django_db(transaction=True)
def test_the_worker_deletes_only_files_that_nobody_used_for_a_day(post, gateway, fake_clock):
    post(b"forgotten"), post(b"uploaded again")
    attach(gateway, {"a": b"attached"})
    propose.withdraw(gateway.agent, "one")
    fake_clock.advance(DAY_SECONDS - 1)
    gateway.work()
    assert File.objects.count() == 3

    post(b"uploaded again")
    fake_clock.advance(1)
    gateway.work()
    assert {bytes(each.content) for each in File.objects.all()} == {b"attached", b"uploaded again"}


def test_a_file_that_lapses_while_the_plan_is_drafted_refuses_the_proposal(gateway):
    checked = attachments.checked

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InvalidInput, match="names no file"):
        patch.setattr(
            attachments, "checked", lambda *given: (checked(*given), File.objects.all().delete())[0]
        )
        attach(gateway, {"a": b"invoice"})
    assert not Plan.objects.exists()


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
def test_a_lapse_waits_for_a_proposal_that_attaches_the_file(gateway, fake_clock, monkeypatch):
    digest, _ = uploads.store(gateway.agent, b"invoice")
    fake_clock.advance(DAY_SECONDS)
    key, keep = File.objects.get().id, uploads.keep

    def lapse():
        uploads._delete_if_lapsed(key, "bot")
        connection.close()

    def is_waiting():
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()

    worker = threading.Thread(target=lapse)

    def keep_while_it_lapses(plans):
        keep(plans)
        worker.start()
        wait_until(is_waiting)

    monkeypatch.setattr(uploads, "keep", keep_while_it_lapses)
    arguments, listed = {"payee": "SUP-42", "amount_minor": 1}, [{"name": "a", "sha256": digest}]
    propose.propose(gateway.agent, "one", "transfer", arguments, "", listed)
    worker.join(DEADLINE_SECONDS)

    assert File.objects.get().attached
