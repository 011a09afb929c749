import pytest

from approvals import signing_key
from approvals.lifecycle import decide
from approvals.models import Approval
from approvals.passkeys import signatures
from tests.approvals.audit.scenes import (
    export,
    first_problem,
    problems,
    rewrite,
    setting,
    tampering,
    verify_bundle,
)
from tests.fixtures.passkeys import enrol

pytestmark = pytest.mark.django_db(transaction=True)

ONE = "operation:bot/one"


@pytest.fixture
def signed(gateway, device, fake_clock):
    """Two like plans that were signed for and sent."""
    approvals = [device.approve(gateway.propose(name)) for name in ("one", "two")]
    fake_clock.advance(1)
    gateway.work()
    fake_clock.advance(1)
    assert len(gateway.transfer.effects) == 2
    return approvals


def replace_signature(signature):
    with tampering():
        rewrite(ONE, setting("approval_given", signature=signature))
        Approval.objects.filter(plan="bot/one").update(signature=signature)


def test_signatures_verify_offline_even_after_their_passkey_is_removed(gateway, device, signed):
    plan = gateway.propose("three")
    assertion = device.sign(plan, verb="decline")
    decide.decline(plan.id, device.person, plan.digest, reason="No.", assertion=assertion)
    device.remove()

    report = verify_bundle(export())
    assert problems(report) == []
    assert any("For 3 signed decisions, the signature holds" in each for each in report.proved)
    assert not any("without a passkey" in each for each in report.not_proved)


def test_a_rule_that_demands_a_passkey_is_not_met_by_an_invented_approval(signed):
    replace_signature(None)
    assert "needs it signed with a current passkey" in first_problem()


def test_a_signature_for_the_same_bytes_under_another_id_is_refused(signed):
    replace_signature(signed[1].signature)
    assert first_problem().endswith("for something else: its operation differs.")


def test_a_signature_whose_statement_was_changed_is_refused(signed):
    replace_signature(signed[1].signature | {"statement": signed[0].signature["statement"]})
    assert first_problem() == f"{ONE}, event 3 (approval_given): The signature does not hold."


def test_a_signature_by_another_persons_passkey_is_refused(gateway, signed):
    other = enrol(gateway.person("other"))
    with tampering():
        rewrite("people", lambda bodies: bodies[-1].update(at=bodies[0]["at"]))
    replace_signature(signed[0].signature | {"credential_id": other.passkey.credential_id})
    assert "not by this person's passkey" in first_problem()


def test_a_passkey_that_was_removed_before_the_admission_does_not_count(device, signed):
    device.remove()
    at = signed[0].created_at.isoformat(timespec="microseconds")
    with tampering():
        rewrite("people", lambda bodies: bodies[-1].update(at=at))
    assert "needs it signed with a current passkey" in first_problem()


def test_a_passkey_that_the_installation_did_not_seal_is_refused(signed, settings):
    with tampering():
        rewrite("people", setting("passkey_enrolled", public_key="AAAA"))
    assert first_problem().endswith("(passkey_enrolled): Its seal does not hold.")

    def seal_with_another_key(bodies):
        data = bodies[-1]["data"]
        text = signatures.Enrolment.from_event(data).text
        data.update(
            key=signing_key.public_key(), seal=signing_key.sign(signatures.SEAL_PURPOSE, text)
        )

    settings.COUNTERFOIL_AUDIT_KEY = "07" * 32
    with tampering():
        rewrite("people", seal_with_another_key)
    del settings.COUNTERFOIL_AUDIT_KEY
    assert "(passkey_enrolled): It is signed by the key" in first_problem()
