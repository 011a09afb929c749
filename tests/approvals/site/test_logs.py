import io
import json
import logging
import os
import signal

import httpx
import pytest
from django.db import transaction

from approvals.agents import Client
from approvals.site import logs
from effects.host import log_context as ledger_logs
from tests.approvals.api.conftest import Api
from tests.examples import set_up
from tests.servers import DEADLINE_SECONDS, PRODUCTION, wait_until

logger = logging.getLogger("helpdesk")

ledger = pytest.mark.django_db(transaction=True)
FORGERY = "café\r\n2026-03-01 ERROR forged \x1b[2J\u2028\u202e\x85\x7f\x00\ud800"


@pytest.fixture
def log(caplog):
    """`log(style)` starts a log. What it returns gives the lines so far."""

    def start(style="json"):
        # pytest's own report could not carry a lone surrogate from one process to another.
        for each in [each for each in logging.root.handlers if type(each) is type(caplog.handler)]:
            logging.root.removeHandler(each)
        stream = io.StringIO()
        handler.setStream(stream)
        handler.setFormatter(logs.FORMATTERS[style]())
        read = json.loads if style == "json" else str
        return lambda: [read(line) for line in stream.getvalue().splitlines()]

    handler = logging.StreamHandler(io.StringIO())
    caplog.set_level(logging.INFO)
    logging.root.addHandler(handler)
    yield start
    logging.root.removeHandler(handler)


@pytest.mark.parametrize("style", logs.FORMATTERS)
def test_nobodys_text_starts_a_line_or_steers_a_terminal(log, style):
    lines = log(style)

    with ledger_logs.about(FORGERY):
        logger.error("Refused: %s", FORGERY, exc_info=ValueError(FORGERY))

    [line] = lines()
    written = line if style == "text" else json.dumps(line)
    assert written.isprintable()
    assert str(line).count("café") == 3


@pytest.mark.parametrize("style", logs.FORMATTERS)
def test_no_secret_is_written(log, style, settings, monkeypatch, hidden_secret):
    settings.COUNTERFOIL_METRICS_TOKEN = "for-the-scraper-only"
    settings.COUNTERFOIL_SLACK_URL = "https://chat.example.com/hooks/T0123"
    monkeypatch.setitem(settings.DATABASES["default"], "PASSWORD", "hunter/two")
    monkeypatch.setenv("COUNTERFOIL_OIDC_CLIENT_SECRET", "between-us-two")
    secrets = [
        *(getattr(settings, name) for name in logs.SECRET_SETTINGS if getattr(settings, name)),
        *["hunter/two", "hunter%2Ftwo", "between-us-two", hidden_secret, "Bearer cfa_0123456789"],
    ]
    lines = log(style)

    for secret in secrets:
        logger.error("Got %s", secret, exc_info=ValueError(secret))

    for secret, line in zip(secrets, lines(), strict=True):
        assert secret not in str(line)
        assert str(line).count("[secret]") == 2


@ledger
def test_each_change_of_status_and_a_handlers_own_record_name_the_operation(log, gateway):
    gateway.propose(amount_minor=100)
    gateway.transfer.receipt = lambda key: logger.info("Paying") or {}
    lines = log()

    gateway.work()

    assert [(line["operation_id"], line.get("status")) for line in lines()] == [
        ("bot/one", status) for status in ("prepared", "dispatched", None, "confirmed")
    ]


@ledger
def test_a_change_is_logged_after_its_commit_and_never_after_a_rollback(log):
    lines = log("text")

    with transaction.atomic():
        ledger_logs.status_changes([("kept", "confirmed")])
        with transaction.atomic():
            ledger_logs.status_changes([("undone", "confirmed")])
            transaction.set_rollback(True)
        assert lines() == []

    [line] = lines()
    assert line.endswith(" INFO effects.status [kept]: kept is confirmed")


def test_above_info_the_changes_are_not_even_listed():
    changes = iter([("one", "confirmed")])

    ledger_logs.status_changes(changes)

    assert list(changes) == [("one", "confirmed")]


@ledger
def test_requests_name_the_operation_as_the_ledger_does(log, gateway, client, monkeypatch):
    client.force_login(gateway.approver)
    api, lines = Api(gateway.token), log()

    digest = api.propose().json()["digest"]
    api.get()
    client.post("/plans/bot/one/", {"digest": digest, "decision": "approve"})
    monkeypatch.setattr("approvals.api.responses.find", lambda *_: 1 / 0)
    api.get("two")
    logger.info("Between requests")

    assert [(line["logger"], line.get("operation_id")) for line in lines()] == [
        ("approvals.requests", "bot/one"),
        ("approvals.requests", "bot/one"),
        ("approvals.api.problems", "bot/two"),
        ("django.request", "bot/two"),
        ("helpdesk", None),
    ]


@pytest.mark.slow
def test_every_process_of_a_server_logs_json_and_a_lost_worker_shows(install, webhook):
    variables = {"COUNTERFOIL_LOG_FORMAT": "JSON", "COUNTERFOIL_LOG_LEVEL": "info"}
    site = install(PRODUCTION, COUNTERFOIL_APPS="helpdesk", CREDITS_URL=webhook.url, **variables)
    token = set_up(site, "first_action")
    policy = site.folder / "policy.toml"
    policy.write_text(policy.read_text().replace('"ask"', '"allow"'))
    site.run("policy", "activate", policy)

    def health():
        address = f"{site.url}/healthz/worker"
        return httpx.get(address, timeout=DEADLINE_SECONDS, trust_env=False).json()["status"]

    with Client(site.start().url, token) as agent:
        agent.propose("one", "credit", {"customer_id": "C-1", "amount_minor": 100})
    wait_until(lambda: '"confirmed"' in site.output and health() == "ok")
    os.kill(site.child("worker"), signal.SIGKILL)
    wait_until(lambda: health() == "no_worker")
    wait_until(lambda: health() == "ok")
    site.stop()

    records = [json.loads(line) for line in site.output.splitlines() if line.startswith("{")]
    about = {record["logger"]: record.get("operation_id") for record in records}
    assert about["gunicorn.error"] is None
    assert about["approvals.requests"] == about["effects.status"] == "bot/one"
    assert "httpx" not in about
    assert token not in site.output
