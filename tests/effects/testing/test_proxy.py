import socket
from http.client import HTTPConnection

import httpx
import pytest

from effects import InvalidInput, UsageError
from effects.testing import FakeProvider, Fault, FaultProxy, loopback

ORDER = {"id": 1, "lines": [{"item": "bolt"}, {"item": "nut"}]}
NO_REPLY = None


@pytest.fixture
def provider():
    return FakeProvider(keys=False)


@pytest.fixture
def proxy(provider):
    with provider.serve() as url, FaultProxy(url) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def post(client, proxy):
    def post(body=ORDER, path="/effects"):
        try:
            return client.post(proxy.url + path, json=body).status_code
        except httpx.RemoteProtocolError:
            return NO_REPLY

    return post


EXPECTED = {
    # The status, the effects at once, and the effects when held requests have arrived.
    Fault.BEFORE_COMMIT: (NO_REPLY, 0, 0),
    Fault.AFTER_COMMIT_BEFORE_ACK: (NO_REPLY, 1, 1),
    Fault.LATE_COMMIT: (NO_REPLY, 0, 1),
    Fault.VERY_LATE_COMMIT: (NO_REPLY, 0, 1),
    Fault.ERROR_BEFORE_COMMIT: (500, 0, 0),
    Fault.ERROR_AFTER_COMMIT: (500, 1, 1),
    Fault.HALF_BATCH: (500, 1, 1),
    Fault.DUPLICATE_DELIVERY: (200, 2, 2),
    Fault.UNAVAILABLE: (503, 0, 0),
    Fault.RATE_LIMIT: (429, 0, 0),
    Fault.OUTAGE: (NO_REPLY, 0, 0),
    Fault.SCHEMA_DRIFT: (200, 1, 1),
}


@pytest.mark.parametrize("fault", Fault)
@pytest.mark.parametrize("place", ["proxy", "provider"])
def test_a_fault_is_the_same_in_the_proxy_and_in_the_provider(
    fault, place, request, provider, post, fake_clock
):
    faulty = request.getfixturevalue(place)
    faulty.inject(fault)
    status, at_once = post(), provider.count()
    faulty.release()
    assert (status, at_once, provider.count()) == EXPECTED[fault]
    assert faulty.struck == [fault]


def test_faults_strike_in_order_as_often_as_asked(proxy, post):
    proxy.inject("unavailable", times=2)
    proxy.inject("rate-limit")
    assert [post() for _ in range(4)] == [503, 503, 429, 200]


def test_reads_are_spared_unless_named(proxy, client):
    proxy.inject("unavailable")
    assert client.get(f"{proxy.url}/effects/a").status_code == 404
    proxy.inject("rate-limit", method="get", seconds=7)
    assert client.get(f"{proxy.url}/effects/a").headers["Retry-After"] == "7"


def test_an_outage_takes_reads_too_and_lasts_until_cleared(proxy, client, post):
    proxy.inject("outage")
    with pytest.raises(httpx.RemoteProtocolError):
        client.get(f"{proxy.url}/effects/a")
    assert post() is NO_REPLY
    proxy.clear()
    assert post() == 200


def test_a_fault_can_be_limited_by_path_and_by_body(proxy, post):
    proxy.inject("unavailable", path="/eff*", when=lambda request: request.json["id"] == 2)
    assert [post({"id": 2}, "/other"), post({"id": 1}), post({"id": 2})] == [405, 200, 503]


def test_a_predicate_that_raises_does_not_pass_for_a_fault(proxy, post):
    proxy.inject("before-commit", when=lambda request: request.json["missing"])
    assert (post(), proxy.struck) == (502, [])


def test_half_a_batch_waits_for_a_batch(proxy, provider, post):
    proxy.inject("half-batch")
    assert [post({"id": 1}), post({"params": [ORDER["lines"], {}]})] == [200, 500]
    assert provider.effects[1].arguments == {"params": [[{"item": "bolt"}], {}]}


def test_a_drifted_reply_has_other_names(proxy, client):
    proxy.inject("schema-drift")
    reply = client.post(f"{proxy.url}/effects", json=ORDER).json()
    assert set(reply) == {"provider_operation_id_v2", "arguments_v2"}


def test_a_late_commit_lands_by_the_clock(proxy, provider, post, fake_clock):
    proxy.inject("late-commit", seconds=10)
    post()
    fake_clock.advance(10)
    post({"id": 2})
    assert [effect.arguments["id"] for effect in provider.effects] == [1, 2]


def test_silence_lets_the_client_time_out(proxy, client):
    proxy.inject("before-commit", seconds=600)
    with pytest.raises(httpx.ReadTimeout):
        client.post(f"{proxy.url}/effects", json=ORDER, timeout=httpx.Timeout(60, read=0.05))


def test_requests_and_replies_pass_unchanged_and_redirects_are_not_followed(client, fault_proxy):
    seen = []

    def redirect(request):
        seen.append(request)
        return loopback.Reply(307, b"\xff", (("Location", "/b"), ("X-A", "1"), ("X-A", "2")))

    with loopback.serving(redirect, lambda: None) as url:
        reply = client.put(
            f"{fault_proxy(f'{url}/v1/').url}/a%2Fb?c=d",
            content=iter([b"in ", b"chunks"]),
            headers={"Authorization": "Bearer token"},
        )
    [request] = seen
    assert (request.method, request.target, request.body) == ("PUT", "/v1/a%2Fb?c=d", b"in chunks")
    assert request.headers["Authorization"] == "Bearer token"
    assert request.headers["Host"] == url.removeprefix("http://")
    assert (reply.status_code, reply.content, reply.headers["X-A"]) == (307, b"\xff", "1, 2")


def test_it_forwards_to_no_other_server(proxy, provider):
    other = FakeProvider()
    with other.serve() as url:
        connection = HTTPConnection(proxy.url.removeprefix("http://"))
        connection.request("POST", f"{url}/effects")
        with connection.getresponse() as response:
            assert response.status == 400
    assert other.requests == provider.requests == []


def test_an_upstream_that_is_down_is_a_502(client, fault_proxy):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        proxy = fault_proxy(f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert client.get(proxy.url).status_code == 502


@pytest.mark.parametrize(
    "upstream", ["", "127.0.0.1:1", "ftp://127.0.0.1", "http://a:b@127.0.0.1", "http://127.0.0.1:x"]
)
def test_an_unusable_upstream_is_refused(upstream):
    with pytest.raises(InvalidInput, match="upstream"):
        FaultProxy(upstream)


def test_misuse_is_named(proxy):
    with pytest.raises(InvalidInput, match="'slow' is not one of before-commit"):
        proxy.inject("slow")
    with pytest.raises(InvalidInput, match="times"):
        proxy.inject("outage", times=0)
    with pytest.raises(UsageError, match="not running"):
        _ = FaultProxy(proxy.url).url
