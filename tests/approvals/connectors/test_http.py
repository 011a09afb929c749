import gzip
import json
import logging
import socket
import threading
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from urllib.parse import parse_qsl, quote

import pytest

from approvals.errors import DestinationUnavailable
from approvals.lifecycle import propose
from approvals.outbound.http import MAX_REPLY_BYTES, NoAnswer
from approvals.plans import PlanDocument
from effects import EffectPending, EffectRejected, NotSent, ProbeStatus, events
from effects.errors import InvalidInput
from effects.models import Operation
from effects.running import async_bridge
from effects.testing.loopback import Reply, Silence
from tests.approvals.connectors.samples import ARGUMENTS, KEYED, PROBE, REFUND, TOKEN

through_the_ledger = pytest.mark.django_db(transaction=True)
FOUND = {"refund_id": "R-1", "amount": 1}


def call(action, method="send", **arguments):
    plan = PlanDocument(action.name, action.version, action.validate(ARGUMENTS | arguments), {}, {})
    return async_bridge.call(getattr(action, method), plan, idempotency_key="cf-1")


@through_the_ledger
def test_the_body_is_the_plans_arguments_with_their_defaults(refund, provider, run):
    refund()
    plan = run("refund", **ARGUMENTS)
    [request] = provider.requests
    assert (plan.status, plan.amount_minor, plan.currency) == ("applied", 1, "EUR")
    assert (request.method, request.target) == ("POST", "/refunds")
    assert request.json == plan.document.arguments == ARGUMENTS | {"currency": "EUR"}
    assert request.headers["Authorization"] == f"Bearer {TOKEN}"
    assert request.headers["Content-Type"] == "application/json"


@through_the_ledger
@pytest.mark.parametrize(
    ("extra", "status", "writes"),
    [("", "quarantined", 1), (PROBE, "applied", 1), (KEYED, "applied", 2)],
    ids=["bare", "probe", "key"],
)
def test_a_lost_reply_is_settled_by_what_the_file_promises(
    refund, provider, run, gateway, fake_clock, extra, status, writes
):
    action = refund(REFUND + extra)
    provider.replies = [Silence(), Reply.of(200, FOUND)]
    plan = run("refund", **ARGUMENTS)
    fake_clock.advance(10)
    gateway.work()
    assert (gateway.status(plan), len(provider.writes)) == (status, writes)
    assert action.settles_itself == (status == "applied")
    [key] = {request.headers["Idempotency-Key"] for request in provider.writes}
    assert key == (Operation.objects.get().provider_key if extra == KEYED else None)


@through_the_ledger
def test_a_resend_waits_for_as_long_as_the_provider_asks(
    refund, provider, run, gateway, fake_clock
):
    refund(REFUND + KEYED)
    provider.replies = [Reply.of(429, {}, ("Retry-After", "120"))]
    plan = run("refund", **ARGUMENTS)
    fake_clock.advance(110)
    gateway.work()
    assert len(provider.writes) == 1
    fake_clock.advance(20)
    gateway.work()
    assert (gateway.status(plan), len(provider.writes)) == ("applied", 2)


def test_retry_after_may_be_a_date(refund, provider):
    later = format_datetime(datetime.now(UTC) + timedelta(hours=2), usegmt=True)
    provider.replies = [Reply.of(503, {}, ("Retry-After", later))]
    with pytest.raises(NoAnswer) as raised:
        call(refund())
    assert 3600 < raised.value.retry_after <= 7200


@pytest.mark.parametrize(
    ("status", "meaning"),
    [(202, EffectPending), (402, EffectRejected), (400, NoAnswer), (500, NoAnswer)],
)
def test_only_a_listed_status_is_a_refusal(refund, provider, status, meaning):
    provider.replies = [Reply.of(status, {"error": "no"})]
    with pytest.raises(meaning, match=f"answered {status}: .*no"):
        call(refund())


def test_a_redirect_is_not_followed(refund, provider):
    provider.replies = [Reply.of(307, {}, ("Location", f"{provider.url}/elsewhere"))]
    with pytest.raises(NoAnswer, match="307"):
        call(refund())
    assert len(provider.requests) == 1


def test_a_refused_connection_is_not_sent(refund):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(NotSent):
            call(refund(PAY_URL=f"http://127.0.0.1:{closed.getsockname()[1]}"))


@pytest.mark.parametrize(
    "answer", [b"", b"HTTP/1.1 200 OK\r\n\r\nnot TLS", b"HTTP/1.1 502 No\r\n\r\n"]
)
def test_a_proxys_tunnel_that_fails_is_not_sent(refund, answer):
    def proxy():
        connection, _ = listener.accept()
        with connection:
            asked.append(connection.recv(1000))
            connection.sendall(answer)
            done.wait(30)

    asked, done = [], threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=proxy, daemon=True)
        thread.start()
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        text = REFUND.replace("title =", "timeout_seconds = 1\ntitle =")
        with pytest.raises(NotSent):
            call(refund(text, PAY_URL=f"https://{address}", HTTPS_PROXY=f"http://{address}"))
        done.set()
        thread.join()
    assert asked[0].startswith(b"CONNECT")


@pytest.mark.extended
def test_a_reply_that_trickles_for_ever_is_given_up(refund):
    def trickle():
        connection, _ = listener.accept()
        with connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not done.wait(0.05):
                try:
                    connection.sendall(b"a")
                except OSError:
                    return

    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=trickle, daemon=True)
        thread.start()
        text = REFUND.replace("title =", "timeout_seconds = 2\ntitle =")
        with pytest.raises(NoAnswer, match="over 2 seconds"):
            call(refund(text, PAY_URL=f"http://127.0.0.1:{listener.getsockname()[1]}"))
        done.set()
        thread.join()


GZIP = (("Content-Encoding", "gzip"),)
TOO_LONG = {"status": 200, "unread": "ValueError: The body is longer than 1,048,576 bytes."}


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        (Reply(200, b"<p>Done\x00\xff", ()), {"status": 200, "text": "<p>Done\ufffd\ufffd"}),
        (Reply(204, b"", ()), {"status": 204, "text": ""}),
        (Reply(200, b'{"a":NaN}', ()), {"status": 200, "text": '{"a":NaN}'}),
        (Reply(200, b"[" * 1999, ()), {"status": 200, "text": "[" * 1999}),
        (Reply(200, rb'{"a\u0000":["\ud800"]}', ()), {"a\ufffd": ["\ufffd"]}),
        (Reply(200, gzip.compress(b'{"id":1}'), GZIP), {"id": 1}),
        (Reply(200, b" " * (MAX_REPLY_BYTES + 1), ()), TOO_LONG),
        (Reply(200, gzip.compress(b" " * 8 * MAX_REPLY_BYTES), GZIP), TOO_LONG),
    ],
)
def test_a_success_is_applied_whatever_its_body(refund, provider, reply, result):
    provider.replies = [reply]
    assert call(refund()) == result


@pytest.mark.parametrize(
    "value", ["a/b", "../admin", "a?b=c#d", "%2e%2e", "a&b=c", "${PAY_TOKEN}", "{key}", "é\r\n"]
)
def test_an_argument_stays_one_segment_or_query_value(refund, provider, value):
    call(refund(REFUND.replace("/refunds", "/refunds/{refund_id}?id={refund_id}")), refund_id=value)
    encoded = quote(value, safe="")
    assert provider.requests[0].target == f"/refunds/{encoded}?id={encoded}"
    assert provider.requests[0].json["refund_id"] == value


@pytest.mark.parametrize("value", ["", ".", "..", "x" * 2001])
def test_an_argument_that_would_move_the_path_is_refused_when_proposed(refund, value):
    with pytest.raises(InvalidInput, match=r"arguments\.refund_id"):
        refund(REFUND + PROBE).validate(ARGUMENTS | {"refund_id": value})


@pytest.mark.parametrize("value", ["a\r\nX-Admin: 1", "a\n", " a", "é"])
def test_an_argument_that_does_not_fit_a_header_is_refused_when_proposed(refund, value):
    action = refund(REFUND.replace("headers = {", 'headers = { X-Id = "{refund_id}",'))
    with pytest.raises(InvalidInput, match=r"arguments\.refund_id: must be .* printable"):
        action.validate(ARGUMENTS | {"refund_id": value})


def test_a_form_nests_its_fields_in_brackets(refund, provider):
    call(refund(REFUND + 'format = "form"'), details={"lines": [{"n": "a&b=c"}], "gift": True})
    assert provider.requests[0].headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert dict(parse_qsl(provider.requests[0].body.decode())) == {
        "refund_id": "R-1",
        "amount_minor": "1",
        "currency": "EUR",
        "details[lines][0][n]": "a&b=c",
        "details[gift]": "true",
    }


@pytest.mark.parametrize("details", [{"a": None}, {"a][b": 1}, {}, {"a": []}, {"0": "a"}])
def test_what_a_form_cannot_say_is_refused_when_proposed(refund, details):
    with pytest.raises(InvalidInput, match=r"arguments\.details"):
        refund(REFUND + 'format = "form"').validate(ARGUMENTS | {"details": details})


def test_a_forms_own_template_may_be_empty_or_numbered(refund, provider):
    body = 'body = { n = "{amount_minor}", meta.d = "{details}", lines.0.id = "{refund_id}" }'
    action = refund(f'{REFUND}format = "form"\n{body}')
    call(action)
    assert parse_qsl(provider.requests[0].body.decode()) == [("n", "1"), ("lines[0][id]", "R-1")]
    with pytest.raises(InvalidInput, match=r"arguments\.details\.a: cannot be null"):
        call(action, details={"a": None})


def test_a_body_may_rename_arguments_and_keeps_their_types(refund, provider):
    body = 'body = { sum = "{amount_minor}", more = "{details}", meta.ref = "{{{key}}}", n = 2 }'
    call(refund(REFUND + body))
    assert provider.requests[0].json == {"sum": 1, "meta": {"ref": "{cf-1}"}, "n": 2}


@pytest.mark.parametrize(
    "answer",
    [
        Reply.of(404, FOUND),
        Reply.of(200, []),
        Reply.of(200, [FOUND]),
        Reply.of(200, {"refund_id": "R-1"}),
        Reply.of(200, FOUND | {"refund_id": "R-0"}),
        *(Reply.of(200, FOUND | {"amount": alike}) for alike in (True, 1.0, "1")),
    ],
)
def test_a_probe_confirms_nothing_but_an_exact_match(refund, provider, answer):
    provider.replies = [answer]
    assert call(refund(REFUND + PROBE), "probe").status is ProbeStatus.UNKNOWN


def test_a_match_in_a_reply_that_is_not_a_200_confirms_nothing(refund, provider):
    provider.replies = [Reply.of(202, FOUND)]
    with pytest.raises(NoAnswer):
        call(refund(REFUND + PROBE), "probe")


def test_a_probe_searches_a_list_for_one_item_that_matches_throughout(refund, provider):
    halves = [FOUND | {"amount": 2}, FOUND | {"refund_id": "R-0"}]
    provider.replies = [Reply.of(200, {"data": data}) for data in (halves, [*halves, FOUND])]
    action = refund(REFUND + PROBE + 'items = "/data"')
    assert call(action, "probe").status is ProbeStatus.UNKNOWN
    answer = call(action, "probe")
    assert (answer.status, answer.output) == (ProbeStatus.COMMITTED, FOUND)


def test_a_probe_takes_the_sends_credentials_to_the_same_host_only(refund, provider):
    call(refund(REFUND + PROBE), "probe")
    elsewhere = provider.url.replace("127.0.0.1", "localhost")
    call(refund(REFUND + PROBE.replace("${PAY_URL}", elsewhere)), "probe")
    assert [each.headers["Authorization"] for each in provider.requests] == [
        f"Bearer {TOKEN}",
        None,
    ]


@through_the_ledger
@pytest.mark.parametrize("status", [200, 402, 500])
def test_a_secret_that_the_provider_repeats_is_recorded_and_logged_nowhere(
    refund, provider, run, caplog, status
):
    caplog.set_level(logging.DEBUG)
    base = provider.url.replace("://", "://shop:${PAY_TOKEN}@")
    action = refund(REFUND.replace("${PAY_URL}/refunds", base + "/refunds?k=${PAY_TOKEN}"))
    basic = b64encode(f"shop:{TOKEN}".encode()).decode()
    provider.replies = [Reply.of(status, {"saw": [TOKEN, basic]}, ("X-Saw", TOKEN))]
    plan = run("refund", **ARGUMENTS)
    assert provider.requests[0].headers["Authorization"] == f"Basic {basic}"
    assert provider.requests[0].target == f"/refunds?k={quote(TOKEN, safe='')}"
    history = [vars(event) for event in events.history(plan.stream)]
    recorded = str(
        [history, vars(plan), vars(Operation.objects.get()), json.dumps(action.schema())]
    )
    assert "[secret]" in recorded and "X-Saw" in caplog.text
    for form in ("quokka", basic):
        assert form not in recorded + caplog.text


@through_the_ledger
def test_a_process_without_the_secret_takes_no_proposal(refund, provider, run):
    refund(PAY_TOKEN="")
    with pytest.raises(DestinationUnavailable):
        run("refund", **ARGUMENTS)
    assert provider.requests == []


@through_the_ledger
def test_an_approved_plan_never_runs_against_another_url(refund, provider, gateway):
    refund()
    gateway.activate('[[rule]]\nname = "All"\nthen = "ask"\n')
    plan, _ = propose.propose(gateway.agent, "one", "refund", ARGUMENTS)
    gateway.approve(plan)
    refund(PAY_URL=f"{provider.url}/other")
    gateway.work()
    assert (gateway.status(plan), provider.requests) == ("approved", [])
    refund(PAY_TOKEN="a-rotated-token")
    gateway.work()
    assert gateway.status(plan) == "applied"
    assert provider.requests[0].headers["Authorization"] == "Bearer a-rotated-token"
