import pytest
from django.db import InternalError, OperationalError, connection
from django.test.utils import CaptureQueriesContext

from approvals.administration import agents
from approvals.api.access import RateLimit, RateLimited
from approvals.api.bodies import MAX_BODY_BYTES
from approvals.lifecycle import propose
from approvals.models import Plan
from effects.models import Event
from tests.approvals.api.conftest import Api, problem

GOOD = b'{"action":"transfer","arguments":{"payee":"SUP-42","amount_minor":1250000}}'


def amount(text):
    return GOOD.replace(b"1250000", text)


def beside(text):
    return GOOD[:-1] + b"," + text + b"}"


BAD_BODIES = {
    "empty": (b"", 400, None),
    "cut off": (GOOD[:-9], 400, None),
    "UTF-16": (GOOD.decode().encode("utf-16"), 400, None),
    "a list": (b"[]", 422, None),
    "no action": (b'{"arguments":{}}', 422, "action"),
    "arguments as text": (b'{"action":"transfer","arguments":"{}"}', 422, "arguments"),
    "unregistered": (GOOD.replace(b"transfer", b"mint"), 422, "action"),
    "subject": (beside(b'"subject":"approver"'), 422, "subject"),
    "repeated action": (beside(b'"action":"transfer"'), 422, "action"),
    "long note": (beside(b'"note":"%s"' % (b"x" * 4001)), 422, "note"),
    "NUL": (beside(rb'"note":"\u0000"'), 422, "note"),
    "surrogate": (GOOD.replace(b"SUP-42", rb"\ud800"), 422, "arguments.payee"),
    "missing": (GOOD.replace(b'"payee":"SUP-42",', b""), 422, "arguments.payee"),
    "unknown": (amount(b'1,"approved":true'), 422, "arguments.approved"),
    "repeated": (amount(b'1,"amount_minor":1'), 422, "arguments.amount_minor"),
    **{
        text.decode(): (amount(text), 422, "arguments.amount_minor")
        for text in (b"true", b"1.0", b'"1"', b"0", b"NaN", b"1e999", b"%d" % 2**63)
    },
    "many digits": (amount(b"9" * 5000), 422, None),
    "deep": (amount(b"[" * 40 + b"]" * 40), 422, "arguments.amount_minor" + "[0]" * 30),
    "very deep": (b"[" * 100_000, 422, None),
    "past the limit, and not JSON": (b"x" * (MAX_BODY_BYTES + 1), 413, None),
}


@pytest.mark.parametrize("name", BAD_BODIES)
def test_a_bad_body_names_its_cause_and_records_nothing(api, name):
    body, status, field = BAD_BODIES[name]
    events = Event.objects.count()

    response = api.send("PUT", "operations/one", body)

    assert problem(response) == (status, {400: "not_json", 413: "too_large"}.get(status, "invalid"))
    assert response.json().get("field") == field
    assert (Plan.objects.count(), Event.objects.count()) == (0, events)


@pytest.mark.parametrize(
    "body",
    [b"\xef\xbb\xbf" + GOOD + b"\r\n", GOOD.ljust(MAX_BODY_BYTES), beside(b'"note":null')],
    ids=["BOM and CRLF", "at the limit", "null note"],
)
def test_an_untidy_body_is_the_same_proposal(api, body):
    assert api.send("PUT", "operations/one", GOOD).status_code == 201
    assert api.send("PUT", "operations/one", body).status_code == 200


def test_a_plan_past_its_limit_is_too_large(api, gateway):
    gateway.transfer.payee = None

    assert problem(api.propose(payee="x" * 256 * 1024)) == (413, "too_large")


@pytest.mark.parametrize("operation_id", ["-a", "a~1", "a/b", "a%20b", "%00", "%ff", "a" * 129])
def test_a_bad_id_cannot_be_proposed_and_is_not_found(api, operation_id):
    assert api.propose(operation_id).json()["field"] == "operation_id"
    assert problem(api.get(operation_id)) == (404, "not_found")


@pytest.mark.parametrize("wait", ["-1", "soon", "nan", "inf"])
def test_a_bad_wait_is_named(api, wait):
    response = api.get(f"one?wait={wait}")

    assert (*problem(response), response.json()["field"]) == (422, "invalid", "wait")


@pytest.mark.parametrize(
    "path", ["/api/", "/api/v1", "/api/v1/", "/api/v2/actions", "/api/v1/docs"]
)
def test_an_unknown_route_is_a_problem(api, path):
    assert problem(api.http.get(path)) == problem(api.http.post(path)) == (404, "not_found")


def test_an_unknown_method_is_a_problem_that_names_the_known_ones(api):
    response = api.send("DELETE", "operations/one")

    assert (*problem(response), response["Allow"]) == (405, "method_not_allowed", "GET, PUT")


@pytest.mark.parametrize("token", ["", "cfa_wrong", "é"])
def test_a_wrong_token_is_refused_before_the_body_is_looked_at(gateway, token):
    response = Api(token).send("PUT", "operations/one", b"x" * (MAX_BODY_BYTES + 1))

    assert problem(response) == (401, "unauthenticated")
    assert response["WWW-Authenticate"].startswith("Bearer")


def test_a_revoked_agent_is_refused(api):
    agents.revoke("bot", actor="test")

    assert problem(api.propose()) == (401, "unauthenticated")


def test_a_session_opens_no_api_route_and_a_token_no_page(api, client, gateway):
    client.force_login(gateway.approver)
    page = gateway.propose().get_absolute_url()

    assert problem(client.get("/api/v1/operations/one")) == (401, "unauthenticated")
    assert (client.get(page).status_code, api.http.get(page).status_code) == (200, 302)


def test_the_rate_is_limited_for_each_agent_before_the_body_is_read(api, gateway, settings):
    settings.COUNTERFOIL_RATE_PER_MINUTE = 2
    with CaptureQueriesContext(connection) as queries:
        assert [api.send("GET", "actions").status_code for _ in range(2)] == [200, 200]
        response = api.send("PUT", "operations/one", b"x" * (MAX_BODY_BYTES + 1))

    assert all(query["sql"].startswith("SELECT") for query in queries)
    assert problem(response) == (429, "rate_limited")
    assert 1 <= int(response["Retry-After"]) <= 60
    assert Api(agents.add("other", gateway.subject, actor="test")).propose().status_code == 201


def test_a_caller_that_heeds_retry_after_is_let_in(settings):
    settings.COUNTERFOIL_RATE_PER_MINUTE = 1
    limit = RateLimit()
    limit.count("bot", now=100)

    with pytest.raises(RateLimited) as caught:
        limit.count("bot", now=130.5)

    assert caught.value.retry_after == 30
    limit.count("bot", now=160.5)


def test_waiting_plans_are_limited_but_a_replay_still_answers(api, settings):
    settings.COUNTERFOIL_MAX_WAITING = 1
    api.propose("one")

    assert problem(api.propose("two")) == (429, "too_many_waiting")
    assert (api.propose("one").status_code, Plan.objects.count()) == (200, 1)


def test_a_destination_that_cannot_be_read_records_nothing(api, gateway):
    gateway.transfer.read = lambda arguments: 1 / 0

    response = api.propose()

    assert problem(response) == (503, "destination_unavailable")
    assert response["Retry-After"] and not Plan.objects.exists()


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (OperationalError, (503, "database_unavailable")),
        (InternalError, (503, "database_unavailable")),  # As from a read-only PostgreSQL.
        (KeyError, (500, "internal_error")),
    ],
)
def test_a_fault_of_the_gateway_is_logged_and_not_shown(api, monkeypatch, caplog, error, expected):
    def fail(*arguments):
        raise error("the inner cause")

    monkeypatch.setattr(propose, "propose", fail)

    response = api.propose()

    assert problem(response) == expected
    assert "the inner cause" in caplog.text and b"the inner cause" not in response.content
