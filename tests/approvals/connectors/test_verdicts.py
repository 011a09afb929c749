"""How the reply to an HTTP write is read."""

import pytest

from approvals.connectors import catalogue
from effects.models import Operation
from effects.testing.loopback import Reply, Silence
from tests.approvals.connectors.samples import ARGUMENTS, KEYED, PROBE, REFUND, TOKEN

pytestmark = pytest.mark.django_db(transaction=True)

STATED = """
applied_when = 'status == 200 && body.status == "succeeded"'
pending_when = 'status == 200 && body.status == "pending"'
refused_when = 'status == 200 && body.status == "failed"'
retry_when = 'status == 429 || status >= 500'
reference = "body.id"
"""
FOUND = {"refund_id": "R-1", "amount": 1}


@pytest.fixture
def settle(run, gateway, fake_clock, provider):
    """`settle(*replies)` proposes, lets a minute pass, and returns the status and the writes."""

    def settle(*replies, action="refund", **arguments):
        provider.replies = list(replies)
        plan = run(action, **ARGUMENTS | arguments)
        fake_clock.advance(60)
        gateway.work()
        return gateway.status(plan), len(provider.writes)

    return settle


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (Reply.of(200, {"status": "succeeded"}), "applied"),
        (Reply.of(200, {"status": "succeeded", "errors": ["a warning"]}), "applied"),
        (Reply.of(200, {"status": "failed"}), "not_applied"),
        (Reply.of(402, {}), "not_applied"),
        (Reply.of(200, {"status": "pending"}), "unknown"),
        (Reply.of(200, {"status": "canceled"}), "quarantined"),
        (Reply.of(200, {}), "quarantined"),
        (Reply(200, b"<p>Sign in", ()), "quarantined"),
        *((Reply.of(status, {}), "quarantined") for status in (201, 408, 500, 502, 504)),
    ],
)
def test_the_one_condition_that_holds_decides(refund, settle, reply, status):
    refund(REFUND + STATED)
    assert settle(reply) == (status, 1)


def test_a_proxys_error_page_is_quoted_on_one_line(refund, settle):
    refund(REFUND + STATED)
    settle(Reply(502, b"<html>\r\n\t<h1>Bad Gateway</h1>\r\n</html>\r\n", ()))
    assert Operation.objects.get().error.endswith("502: <html> <h1>Bad Gateway</h1> </html>")


@pytest.mark.parametrize("status", [429, 503])
def test_a_retry_is_sent_again_without_a_key(refund, settle, status):
    refund(REFUND + STATED)
    done = Reply.of(200, {"status": "succeeded", "id": "re_7"})
    assert settle(Reply.of(status, {}), done) == ("applied", 2)
    assert Operation.objects.get().provider_operation_id == "re_7"


@pytest.mark.parametrize("second", [Reply.of(429, {}), Reply.of(200, {"status": "failed"})])
def test_a_retry_or_a_refusal_does_not_end_an_earlier_doubt(refund, settle, second):
    refund(REFUND + STATED + KEYED)
    status, writes = settle(Silence(), second)
    assert status in ("unknown", "quarantined") and writes == 2


@pytest.mark.parametrize(
    ("keys", "reply", "why"),
    [
        ("applied_when = 'true'\nrefused_when = 'true'", 200, "Both applied_when and refused_when"),
        ("applied_when = 'true'", 402, "Both applied_when and rejected_on"),
        ("refused_when = 'body.code == 1'", 200, "send.refused_when failed"),
        ("refused_when = 'body.id'", 200, "neither true nor false"),
        ("refused_when = 'status >= 400'", 500, "cannot show that nothing happened"),
    ],
)
def test_conditions_that_disagree_or_fail_leave_it_unknown(refund, settle, keys, reply, why):
    refund(REFUND + keys)
    assert settle(Reply.of(reply, {"id": "x"})) == ("quarantined", 1)
    assert why in Operation.objects.get().error


def test_an_empty_202_is_applied_where_that_is_declared(refund, settle):
    refund(REFUND + "applied_when = 'status == 202'\nreference = 'headers[\"X-Message-Id\"]'")
    assert settle(Reply(202, b"", (("x-message-ID", "m-1"),))) == ("applied", 1)
    assert Operation.objects.get().provider_operation_id == "m-1"


def test_only_the_names_of_headers_lose_their_capitals(refund, settle):
    condition = """has(body.headers.Id) && "X-A" in headers && headers.ETag == "headers.A" """
    refund(f"{REFUND}applied_when = '{condition}'")
    reply = Reply.of(200, {"headers": {"Id": 1}}, ("X-A", "1"), ("ETag", "headers.A"))
    assert settle(reply) == ("applied", 1)


def test_a_probe_that_tests_the_state_itself_overrules_applied_when(refund, settle):
    refund(REFUND + STATED + PROBE.replace("match = {", 'match = { "/status" = "paid_out",'))
    assert settle(Silence(), Reply.of(200, FOUND | {"status": "paid_out"})) == ("applied", 1)


def test_a_body_that_was_not_read_is_not_taken_for_an_empty_one(refund, settle):
    refund(REFUND + "applied_when = '!text.contains(\"error\")'")
    assert settle(Reply(200, b"error" + b" " * 2**20, ())) == ("quarantined", 1)


@pytest.mark.parametrize(
    "reply",
    [
        *(Reply.of(status, {"id": 1}) for status in (203, 207)),
        *(
            Reply.of(200, body)
            for body in (
                *({"ok": False}, {"Success": "false"}, [{"success": True}, {"success": False}]),
                *({"error": "no"}, {"errors": [{"message": "no"}]}, {"error": {"code": 7}}),
                *({"status": "FAILED"}, {"status": 404}, {"status": "500"}, {"statusCode": 422}),
                *({"ok": 0}, {"status": False}, {"status": "404 Not Found"}, {"error_code": 17}),
                {"ok": False, "ratio": float("nan")},
                *({"state": "declined"}, {"result": "error"}, {"result": {"ok": False}}),
            )
        ),
    ],
)
def test_a_success_that_reports_a_failure_is_unknown_and_never_resent(refund, settle, reply):
    refund(REFUND + KEYED)
    assert settle(reply) == ("quarantined", 1)
    assert "form of a success, but" in Operation.objects.get().error


@pytest.mark.parametrize(
    "body",
    [
        *({"status": "pending"}, {"status": "canceled"}, {"status": 200}, {"code": "404"}),
        *({"error": None}, {"errors": []}, {"error": False}, {"errors": {"name": []}}),
        *({"error": "N/A"}, {"error": {"code": 200, "message": "OK"}}, {"errcode": 0}),
        *({"error": 0}, {"error": ""}, {"ok": True}, {"last_run": {"status": "failed"}}, "failed"),
    ],
)
def test_an_ordinary_success_is_left_alone(refund, settle, body):
    refund()
    assert settle(Reply.of(200, body)) == ("applied", 1)


@pytest.mark.parametrize(
    ("details", "status"),
    [({"new_status": "failed"}, "applied"), ({"reason": "failed"}, "quarantined")],
)
def test_a_state_that_was_asked_for_is_no_failure(refund, settle, details, status):
    refund()
    assert settle(Reply.of(200, {"status": "failed"}), details=details) == (status, 1)


def test_an_action_that_rejects_may_get_rejected_back(define, provider, settle):
    text = REFUND.replace("actions.refund", "actions.rejectClaim")
    define(text, PAY_URL=provider.url, PAY_TOKEN=TOKEN)
    assert settle(Reply.of(200, {"status": "rejected"}), action="rejectClaim") == ("applied", 1)


@pytest.mark.parametrize(
    ("keys", "state", "statuses"),
    [
        ("", "failed", {"unknown", "quarantined"}),
        ("", "pending", {"applied"}),
        (STATED, "pending", {"unknown"}),
        (STATED, "failed", {"unknown", "quarantined"}),
        (STATED, "succeeded", {"applied"}),
        (STATED, "canceled", {"unknown"}),
        ("applied_when = 'status == 201 && body.status == \"ok\"'", "ok", {"applied"}),
        ("applied_when = 'status == 200 && body.ok'", "sent", {"applied"}),
        ("pending_when = 'status == 202 && body.status == \"new\"'", "new", {"unknown"}),
        ("pending_when = 'status == 202 || body.status == \"new\"'", "sent", {"applied"}),
        ("pending_when = 'body.refund.status == \"new\"'", "new", {"unknown"}),
    ],
)
def test_what_a_probe_finds_is_judged_too(refund, settle, keys, state, statuses):
    refund(REFUND + keys + PROBE)
    status, writes = settle(Silence(), *[Reply.of(200, FOUND | {"status": state})] * 5)
    assert status in statuses and writes == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("applied_when = 'status = 200'", "send.applied_when: is not valid CEL"),
        ("retry_when = 'is_error'", "send.retry_when: is not valid CEL"),
        ("refused_when = '402'", "send.refused_when: must be true or false"),
        ("reference = 'id'", "send.reference: is not valid CEL"),
        ('auth = "pay"', 'send.auth: unknown auth "pay"'),
    ],
)
def test_a_bad_condition_stops_the_start(refund, keys, message):
    with pytest.raises(catalogue.DefinitionError, match=f"actions.refund.{message}"):
        refund(REFUND + keys)
