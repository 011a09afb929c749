from urllib.parse import quote_plus

import pytest

import effects
from effects import EffectRejected, OutcomeProbeResult, ProbeStatus, redaction
from effects.models import Attempt, Event, Operation
from effects.testing.provider import FakeProvider
from tests.effects import rig

KEY = "s3cr3tvalue99"


@pytest.mark.parametrize(
    "text",
    [
        f"Authorization: Bearer {KEY}",
        f"{{'x-api-key': '{KEY}'}}",
        f"GET /pay?access_token={KEY}&page=2",
        f'{{"client_secret": "{KEY}"}}',
        f"GET /pay?key={KEY}",
        f"GET /file?X-Amz-Signature={KEY}",
        f"postgres://ledger:p@{KEY}@db/ledger",
        f"Invalid key sk_live_{KEY}",
        f"whsec_{KEY}",
    ],
)
def test_what_looks_like_a_credential_is_masked(text):
    assert KEY not in redaction.clean(text)
    assert redaction.MASK in redaction.clean(text)


@pytest.mark.parametrize(
    "text", ["A basic mistake", "The token has expired", "https://pay.example.com/to/a@b?page=2"]
)
def test_ordinary_text_is_left_alone(text):
    assert redaction.clean(text) == text


def test_a_secret_is_masked_before_the_text_is_cut(hidden_secret):
    text = redaction.clean("x" * (redaction.MAX_ERROR_CHARACTERS - 6) + hidden_secret)
    assert len(text) == redaction.MAX_ERROR_CHARACTERS
    assert "open" not in text


def test_a_traceback_cannot_steer_a_terminal():
    assert redaction.trace(ValueError("\x1b[2J")) == "ValueError: \\u001B[2J"


@pytest.mark.django_db(transaction=True)
def test_no_secret_reaches_a_table_or_the_log(hidden_secret, caplog):
    leak = f"{hidden_secret} {quote_plus(hidden_secret)} Bearer {KEY}"
    evidence = {"request": [leak], "headers": {"Authorization": KEY}, "refresh_token": KEY}

    def probe(arguments, idempotency_key):
        return OutcomeProbeResult(ProbeStatus.UNKNOWN, evidence=evidence)

    contract = FakeProvider(keys=False).contract(outcome_probe=probe)
    rig.execute(contract, rig.raising(OSError(leak)), id="error")
    rig.execute(contract, rig.raising(EffectRejected(leak, evidence=evidence)), id="refusal")
    rig.execute(contract, lambda arguments, idempotency_key: evidence, id="flawed")
    echo = {"arguments": {"id": "echo"}, "echo": hidden_secret}
    assert rig.execute(contract, lambda a, idempotency_key: echo, id="echo").status == "confirmed"
    effects.register(contract, rig.raising(OSError()), guard=rig.raising(OSError(leak)))
    rig.execute(contract, rig.raising(OSError()), id="guard")

    tables = [list(model.objects.values()) for model in (Operation, Attempt, Event)]
    for text in (*map(str, tables), caplog.text):
        assert redaction.MASK in text
        assert "sesame" not in text
        assert KEY not in text
