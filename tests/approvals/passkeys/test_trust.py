"""Rows written behind the application's back, counted at the provider."""

from datetime import timedelta

import pytest
from webauthn.helpers import bytes_to_base64url

from approvals.administration import enrolments
from approvals.lifecycle import admit, decide, propose
from approvals.models import Approval, Passkey, Permit, Plan
from approvals.passkeys import signing
from effects import events, registry, seam
from effects.ledger import claims
from effects.ledger.values import Request
from effects.models import Operation
from effects.web.roles import Role
from tests.fixtures.passkeys import SIGNED_POLICY, Authenticator, enrol

pytestmark = pytest.mark.django_db(transaction=True)


def forge_approval(plan, person, signature=None, *, with_event=True):
    now = seam.now()
    terms = {"digest": plan.digest, "hold_until": now, "expires_at": plan.expires_at}
    terms["signature"] = signature
    approval = Approval.objects.create(
        plan=plan, person=person, seat=person, created_at=now, **terms
    )
    if with_event:
        with seam.commit("forge"):
            data = {"actor": person.username, "approval": approval.id, **terms}
            events.append(plan.stream, "approval_given", now, **data)
    return approval


def forge_operation(plan, approvals):
    Permit.objects.create(
        plan=plan,
        digest=plan.digest,
        subject=plan.subject,
        delegation=plan.delegation,
        revision_id=plan.revision_id,
        rule="Small transfers",
        approval_ids=[each.id for each in approvals],
        created_at=seam.now(),
        expires_at=plan.expires_at,
    )
    Plan.objects.filter(id=plan.id).update(status="in_progress", due_at=None, passkey=False)
    registration = registry.find(plan.action, plan.version)
    request = Request(plan.id, registration.contract, plan.canonical, "key")
    claims.prepare(registration, [request])


def assert_not_admitted(gateway, plan):
    Plan.objects.filter(id=plan.id).update(status="approved", passkey=False)
    assert admit.admit(plan.id).code.startswith("approval_")
    gateway.work()
    assert gateway.transfer.sends == 0


@pytest.mark.parametrize("signature", [None, {}, "signed", [1], {"credential_id": []}])
def test_an_invented_approval_admits_nothing(gateway, device, signature):
    plan = gateway.propose()
    forge_approval(plan, gateway.approver, signature)
    assert_not_admitted(gateway, plan)


def test_a_signature_copied_from_an_identical_plan_admits_nothing(gateway, device):
    signed, twin = gateway.propose("signed"), gateway.propose("twin")
    forge_approval(twin, gateway.approver, device.approve(signed).signature)
    propose.withdraw(gateway.agent, "signed")
    assert_not_admitted(gateway, twin)


@pytest.mark.parametrize("with_event", [False, True])
def test_a_revoked_signature_in_a_new_row_admits_nothing(gateway, device, with_event):
    plan = gateway.propose()
    signature = device.approve(plan).signature
    decide.revoke(plan.id, gateway.approver)
    forge_approval(plan, gateway.approver, signature, with_event=with_event)
    assert_not_admitted(gateway, plan)


def test_a_revoked_approval_cannot_be_revived(gateway, device):
    plan = gateway.propose()
    device.approve(plan)
    decide.revoke(plan.id, gateway.approver)
    Approval.objects.update(revoked_at=None)
    assert_not_admitted(gateway, plan)


def test_a_withdrawn_plan_cannot_be_revived(gateway, device):
    plan = gateway.propose()
    device.approve(plan)
    propose.withdraw(gateway.agent, plan.operation_id)
    assert_not_admitted(gateway, plan)


@pytest.mark.parametrize("column", ["expires_at", "hold_until", "person", "seat"])
def test_a_signed_approval_cannot_be_edited(gateway, device, column):
    plan = gateway.propose()
    approval, other = device.approve(plan), gateway.person("other", Role.APPROVER)
    enrol(other)
    changed = {
        "expires_at": {"expires_at": approval.expires_at + timedelta(days=1)},
        "hold_until": {"hold_until": approval.hold_until - timedelta(days=1)},
        "person": {"person": other, "seat": other},
        "seat": {"seat": other},
    }
    Approval.objects.update(**changed[column])
    assert_not_admitted(gateway, plan)


@pytest.mark.parametrize("by_reset", [False, True])
def test_a_removed_passkey_cannot_be_revived(gateway, device, by_reset):
    plan = gateway.propose()
    device.approve(plan)
    enrolments.reset(gateway.approver, actor="test") if by_reset else device.remove()
    Passkey.objects.update(removed_at=None)
    assert_not_admitted(gateway, plan)


def test_a_key_swapped_into_an_enrolment_admits_nothing(gateway, device, monkeypatch):
    plan, intruder = gateway.propose(), Authenticator(gateway.approver)
    intruder.id = device.id
    Passkey.objects.update(public_key=bytes_to_base64url(intruder.public_key))
    with monkeypatch.context() as patch:  # To write just the rows that a real approval has.
        patch.setattr(signing.trust, "usable", lambda person: list(Passkey.objects.all()))
        intruder.approve(plan)
    assert_not_admitted(gateway, plan)


@pytest.mark.parametrize(
    ("setting", "value"),
    [("COUNTERFOIL_URL", "http://localhost:9"), ("COUNTERFOIL_AUDIT_KEY", "ab" * 32)],
)
def test_another_installation_does_not_believe_it(gateway, device, settings, setting, value):
    plan = gateway.propose()
    device.approve(plan)
    setattr(settings, setting, value)
    assert_not_admitted(gateway, plan)


@pytest.mark.parametrize(
    ("signed", "invented", "sends"), [(0, 0, 0), (0, 2, 0), (1, 0, 0), (1, 1, 0), (2, 0, 1)]
)
def test_a_forged_permit_sends_only_what_a_quorum_really_signed(gateway, signed, invented, sends):
    gateway.activate(SIGNED_POLICY + "quorum = 2\n")
    plan, people = gateway.propose(), [gateway.approver, gateway.person("other", Role.APPROVER)]
    approvals = [enrol(people.pop()).approve(plan) for _ in range(signed)]
    approvals += [forge_approval(plan, people.pop()) for _ in range(invented)]
    forge_operation(plan, approvals)
    gateway.work()
    assert gateway.transfer.sends == sends


def test_a_forged_operation_cannot_shed_its_guard(gateway, device):
    forge_operation(gateway.propose(), [])
    Operation.objects.update(guard=None)
    gateway.work()
    assert gateway.transfer.sends == 0
