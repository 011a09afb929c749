import json
from dataclasses import replace

import pytest
from django.db import connection

import effects
from effects import ProbeStatus, canonical, events
from effects.models import Operation
from effects.testing.provider import FakeProvider
from tests.effects import rig
from tests.effects.rig import execute

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"name": "other"}, "contract name"),
        ({"version": "2"}, "contract version"),
        ({"provider_idempotency_key": lambda arguments: "other"}, "provider key"),
    ],
)
@pytest.mark.parametrize("settled", [True, False])
def test_another_contract_or_key_is_a_conflict_before_any_call(change, named, settled):
    provider = FakeProvider(lookup="none")
    if not settled:
        provider.inject("before-commit", times=2)
    execute(provider.contract(), provider.send)
    before = rig.calls(provider)
    with pytest.raises(effects.OperationConflictError) as conflict:
        execute(replace(provider.contract(), **change), provider.send)
    assert (conflict.value.differences, rig.calls(provider)) == ((named,), before)


def test_the_order_of_keys_does_not_make_another_request():
    provider = FakeProvider()
    execute(provider.contract(), provider.send, a=1, b={"c": 2, "d": 3})
    again = execute(provider.contract(), provider.send, b={"d": 3, "c": 2}, a=1)
    assert (again.duplicate_suppressed, rig.calls(provider)) == (True, ["send"])


def test_every_attempt_has_the_same_key_and_untouched_arguments():
    seen = []

    def meddling(arguments, idempotency_key):
        seen.append((dict(arguments), idempotency_key))
        arguments["id"] = "changed"
        raise TimeoutError

    execute(FakeProvider(lookup="none").contract(), meddling)
    assert seen == [({"id": "one"}, "fake:one")] * 2


def test_one_capture_and_two_refunds_of_an_invoice_are_three_effects():
    provider = FakeProvider(lookup="none")
    writes = [("capture", "INV-1"), ("refund", "INV-1:first"), ("refund", "INV-1:second")]
    for name, reference in writes:
        provider.inject("after-commit-before-ack")
        for _ in range(3):
            result = execute(provider.contract(name), provider.send, id=reference, amount=5)
            assert result.status == "confirmed"
    assert len({effect.key for effect in provider.effects}) == provider.count() == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"id": "one\n"}, "invisible character"),
        ({"id": "x" * 300}, "longer than 255"),
        ({"amount": float("nan")}, "arguments.amount: must be a finite number"),
        ({"lines": [{"at": object()}]}, r"arguments.lines\[0\].at: is a object"),
    ],
)
def test_bad_arguments_record_nothing(arguments, message):
    provider = FakeProvider()
    with pytest.raises(effects.InvalidInput, match=message):
        execute(provider.contract(), provider.send, **arguments)
    assert (provider.requests, Operation.objects.count()) == ([], 0)


def test_a_handler_that_cannot_take_the_key_is_refused_and_not_left_unknown():
    with pytest.raises(effects.UsageError, match=r"must take \(arguments, idempotency_key\)"):
        execute(FakeProvider().contract(), lambda arguments: None)
    assert not Operation.objects.exists()


def test_a_connection_without_autocommit_counts_as_an_open_transaction():
    provider = FakeProvider()
    connection.set_autocommit(False)
    try:
        with pytest.raises(effects.UsageError, match="open transaction"):
            execute(provider.contract(), provider.send)
    finally:
        connection.set_autocommit(True)
    assert provider.requests == []


def test_no_transaction_is_open_during_a_probe_or_a_fence():
    seen = []

    def look(arguments, idempotency_key):
        seen.append(connection.in_atomic_block)
        return effects.OutcomeProbeResult(ProbeStatus.UNKNOWN)

    contract = FakeProvider(keys=False).contract(outcome_probe=look, fence=look)
    execute(contract, rig.raising(TimeoutError()))
    assert seen == [False, False]


def test_arguments_changed_in_the_database_during_a_probe_are_never_sent():
    def probe(arguments, idempotency_key):
        Operation.objects.update(arguments='{"id":"one","to":"elsewhere"}')
        return effects.OutcomeProbeResult(ProbeStatus.NOT_COMMITTED)

    provider = FakeProvider()
    provider.inject("before-commit")
    result = execute(provider.contract(outcome_probe=probe), provider.send)
    assert (result.status, provider.count(), rig.incidents()) == (
        "quarantined",
        0,
        ["bytes_changed"],
    )


def test_each_event_holds_its_canonical_bytes_and_the_hash_of_the_one_before():
    provider = FakeProvider()
    provider.inject("after-commit-before-ack")
    execute(provider.contract(), provider.send)
    previous = None
    for sequence, event in enumerate(rig.history(), 1):
        body = json.loads(event.body)
        assert (body["sequence"], body["previous"]) == (sequence, previous)
        assert canonical.encode(body) == event.body
        previous = canonical.digest(event.body)
        assert event.digest == previous
    assert [event.type for event in rig.history()] == [
        *["prepared", "dispatched", "outcome_unknown", "reconciling", "probed", "confirmed"]
    ]


def test_a_change_whose_event_cannot_be_written_is_not_made(monkeypatch):
    provider = FakeProvider()
    send = rig.begin(provider.contract(), provider.send)
    monkeypatch.setattr(events, "append_all", lambda drafts: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        send()
    assert rig.operation().status == "dispatched"


@pytest.mark.postgresql
def test_on_postgresql_the_time_is_the_databases(monkeypatch):
    monkeypatch.setattr("effects.seam.datetime", None)
    provider = FakeProvider()
    assert execute(provider.contract(), provider.send).status == "confirmed"


@pytest.mark.postgresql
def test_a_script_gets_over_a_lost_connection():
    from django.db import OperationalError

    provider = FakeProvider()
    with pytest.raises(OperationalError), connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")
    assert execute(provider.contract(), provider.send).status == "confirmed"
