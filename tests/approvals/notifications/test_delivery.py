import base64
import logging
import threading
from zoneinfo import ZoneInfo

import pytest
from django.core import checks
from django.db import connection
from django.urls import reverse
from standardwebhooks.webhooks import WebhookVerificationError

from approvals.models import Channel, Message, Outage
from approvals.notifications import delivery, health, outbox, senders
from effects import seam
from effects.testing.loopback import Reply, Silence
from effects.worker import Worker
from tests.approvals.notifications.test_notices import person
from tests.fixtures.receivers import SECRET, TOKEN
from tests.racing import race
from tests.servers import free_port, wait_until

pytestmark = pytest.mark.django_db(transaction=True)

OTHER_SECRET = "whsec_" + base64.b64encode(b"another secret of 24+ bytes").decode()


def announce(count=1, event_type="test.event"):
    for number in range(count):
        outbox.queue_webhook(event_type, {"number": number})


def troubles():
    return [each.trouble for each in health.of_channels(seam.now()) if each.trouble]


def test_the_signature_holds_for_each_secret_in_use_and_no_other(gateway, webhook, settings):
    outbox.queue_webhook("test.event", {"text": "Zürich 支払い"})
    gateway.work()
    assert webhook.events()[0]["data"] == {"text": "Zürich 支払い"}
    with pytest.raises(WebhookVerificationError):
        webhook.events(OTHER_SECRET)

    webhook.taken.clear()
    settings.COUNTERFOIL_WEBHOOK_SECRET = f"{OTHER_SECRET} {SECRET}"
    announce()
    gateway.work()
    assert len(webhook.events()) == len(webhook.events(OTHER_SECRET)) == 1


def test_a_secret_needs_no_padding_and_a_clock_no_particular_zone(
    gateway, webhook, settings, fake_clock
):
    settings.COUNTERFOIL_WEBHOOK_SECRET = SECRET.rstrip("=")
    fake_clock.time = fake_clock.time.astimezone(ZoneInfo("Asia/Tokyo"))
    announce()
    gateway.work()
    assert len(webhook.events()) == 1


def test_a_retry_has_the_same_id_and_body_and_a_fresh_timestamp(gateway, webhook, fake_clock):
    fake_clock.advance(-3600)
    announce()
    webhook.status = 500
    gateway.work()
    fake_clock.advance(3600)
    webhook.status = 200
    gateway.work()

    first, second = webhook.requests
    assert (first.headers["webhook-id"], first.body) == (second.headers["webhook-id"], second.body)
    assert len(webhook.events()) == 1


def test_a_dead_receiver_gets_one_try_at_a_time_and_then_everything(gateway, webhook, fake_clock):
    webhook.status = 503
    announce(20)
    gateway.work()
    assert len(webhook.requests) <= Worker().concurrency

    def tries_after(seconds):
        webhook.requests.clear()
        fake_clock.advance(seconds)
        gateway.work()
        return len(webhook.requests)

    assert [tries_after(each) for each in (4, 1, 5, 9, 1, 19, 1)] == [0, 1, 1, 0, 1, 0, 1]
    assert [tries_after(each) for each in (90 * 86_400, 299, 1)] == [1, 0, 1]
    webhook.status = 200
    tries_after(300)
    assert sorted(each.json["data"]["number"] for each in webhook.taken) == list(range(20))
    assert (Outage.objects.count(), troubles()) == (0, [])


@pytest.mark.parametrize(("asked", "seconds"), [("90", 90), ("1e99", 3600), ("nan", 5), ("-1", 5)])
def test_retry_after_is_honoured_within_bounds(gateway, slack, fake_clock, asked, seconds):
    slack.status, slack.headers = 429, (("Retry-After", asked),)
    gateway.propose()
    gateway.work()

    assert (Outage.objects.get().retry_at - seam.now()).total_seconds() == seconds


def test_a_success_that_was_on_its_way_does_not_end_a_pause(gateway, webhook, fake_clock):
    announce(2)
    slow, limited = Message.objects.all()

    def answer(request):
        if request.headers["webhook-id"] == str(limited):
            return Reply.of(429, "Slow down", ("Retry-After", "60"))
        race(lambda: delivery.deliver(Channel.WEBHOOK, limited.id))
        return None

    webhook.answer = answer
    delivery.deliver(Channel.WEBHOOK, slow.id)
    announce()
    gateway.work()

    assert (len(webhook.requests), len(webhook.taken)) == (2, 1)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("status", "count"), [(400, 1), (400, 3), (409, 3), (413, 3), (422, 3), (403, 1), (500, 1)]
)
def test_events_that_a_receiver_always_refuses_hold_up_no_others(
    gateway, webhook, fake_clock, status, count
):
    webhook.answer = lambda request: b"unwanted" in request.body and Reply.of(status, "Bad type")
    announce(count, "unwanted")
    for _ in range(3):
        fake_clock.advance(300)
        gateway.work()
    announce()
    gateway.work()

    assert [each.json["type"] for each in webhook.taken] == ["test.event"]
    assert troubles() == [f'The receiver answered {status}: "Bad type"']

    webhook.answer = None
    fake_clock.advance(20)
    gateway.work()
    assert (len(webhook.taken), troubles()) == (count + 1, [])


def test_a_refusal_that_asks_for_a_wait_holds_the_whole_channel(gateway, webhook, fake_clock):
    webhook.status, webhook.headers = 400, (("Retry-After", "60"),)
    for _ in range(2):
        announce()
        gateway.work()

    assert len(webhook.requests) == 1


def test_a_hanging_receiver_delays_no_decision_and_no_other_channel(
    gateway, webhook, mail_server, monkeypatch
):
    monkeypatch.setattr(senders, "TIMEOUT_SECONDS", 200)
    released = threading.Event()
    webhook.answer = lambda request: released.wait(200) and None
    worker = Worker(concurrency=1)

    def meanwhile():
        try:
            plan = gateway.propose()
            wait_until(lambda: webhook.requests)
            gateway.approve(plan)
            wait_until(lambda: mail_server.told("Applied") == ["approver", "buyer"])
            assert (len(gateway.transfer.effects), webhook.taken) == (1, [])
        finally:
            released.set()
            worker.stop()

    race(worker.run, meanwhile)


def test_silence_ends_at_the_deadline(gateway, webhook, monkeypatch, fake_clock):
    monkeypatch.setattr(senders, "TIMEOUT_SECONDS", 0.2)
    webhook.answer = lambda request: Silence(200)
    announce()
    gateway.work()

    assert "it took over 0.2 seconds" in troubles()[0]


def test_a_redirect_is_not_followed(gateway, webhook, slack, fake_clock):
    webhook.status, webhook.headers = 307, (("Location", slack.url),)
    announce()
    gateway.work()

    assert slack.requests == []
    assert troubles() == ["The receiver answered 307. Redirects are not followed."]


def test_several_workers_deliver_each_message_once(gateway, webhook):
    announce(20)
    race(gateway.work, gateway.work, gateway.work)

    assert sorted(each["data"]["number"] for each in webhook.events()) == list(range(20))


@pytest.mark.parametrize("sent", [0, 1])
def test_a_crash_loses_nothing(gateway, webhook, fake_clock, monkeypatch, sent):
    announce()
    message, send = Message.objects.get(), senders.send

    def crash(*arguments):
        assert not connection.in_atomic_block
        if sent:
            send(*arguments)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(senders, "send", crash)
        delivery.deliver(Channel.WEBHOOK, message.id)
    gateway.work()
    assert len(webhook.taken) == sent

    fake_clock.advance(delivery.LEASE.total_seconds())
    gateway.work()
    assert [each.headers["webhook-id"] for each in webhook.taken] == [str(message)] * (sent + 1)
    assert not Message.objects.exists()


@pytest.mark.parametrize("address", ["gone@example.com", "two@example.com\nBcc: x@example.com"])
def test_a_bad_address_blocks_nobody_and_its_mail_goes_once_it_is_mended(
    gateway, mail_server, fake_clock, address
):
    mover = person("mover")
    mover.email = address
    mover.save()
    mail_server.refused.add(address)
    for each in (mover, gateway.approver):
        outbox.queue_mail(each, "Subject", "Text")
        gateway.work()
    assert mail_server.told() == ["approver"]
    assert "mover" in troubles()[0]

    mover.email = "mover@example.com"
    mover.save()
    fake_clock.advance(5)
    gateway.work()
    assert (mail_server.told(), troubles()) == (["approver", "mover"], [])


def test_mail_waits_for_a_server_that_is_down(gateway, mail_server, fake_clock):
    mail_server.closed = True
    for _ in range(3):
        outbox.queue_mail(gateway.approver, "Subject", "Text")
        gateway.work()
    assert mail_server.tries == 2
    assert troubles() == ["The mail server answered 451 Try again later"]

    mail_server.closed = False
    fake_clock.advance(5)
    gateway.work()
    assert len({letter["Message-ID"] for letter in mail_server.letters}) == 3


def test_the_overview_shows_the_cause_and_nothing_shows_the_url(
    gateway, webhook, settings, client, caplog, fake_clock
):
    caplog.set_level(logging.DEBUG)
    webhook.status, webhook.headers = 404, (("Location", webhook.url),)
    settings.COUNTERFOIL_SLACK_URL = f"http://127.0.0.1:{free_port()}/{TOKEN}"
    gateway.propose()
    gateway.work()
    client.force_login(gateway.approver)
    page = client.get(reverse("approvals:overview")).text
    rows = repr([*Message.objects.values(), *Outage.objects.values()])

    for text in (page, rows, caplog.text):
        assert "The receiver answered 404" in text
        assert "No connection was opened" in text
        assert TOKEN not in text
        assert SECRET not in text


def test_messages_that_no_worker_takes_are_reported(gateway, webhook, settings, fake_clock):
    announce()
    assert troubles() == []
    fake_clock.advance(301)
    assert "Check that a worker runs" in troubles()[0]

    settings.COUNTERFOIL_WEBHOOK_URL = ""
    gateway.work()
    assert "switched off" in troubles()[0]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("COUNTERFOIL_SLACK_URL", "hooks.example.com/hunter2"),
        ("COUNTERFOIL_SLACK_URL", "http://127.0.0.1:port/hunter2"),
        ("COUNTERFOIL_WEBHOOK_URL", "http://127.0.0.1/hunter2\n"),
        ("COUNTERFOIL_WEBHOOK_SECRET", ""),
        ("COUNTERFOIL_WEBHOOK_SECRET", "whsec_hunter2"),
        ("COUNTERFOIL_WEBHOOK_SECRET", f"{SECRET} hunter2"),
    ],
)
def test_a_bad_setting_is_named_and_never_repeated(webhook, settings, name, value):
    setattr(settings, name, value)
    found = checks.run_checks(databases=["default"])
    [error] = [each for each in found if each.id == "approvals.E006"]

    assert error.msg.startswith(name)
    assert "hunter2" not in str(error)
