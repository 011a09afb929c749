import json
import re
from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone

from approvals.administration import enrolments, stand_ins
from approvals.authority import approvers, turns
from approvals.lifecycle import decide
from approvals.models import Approval, Nonce
from approvals.passkeys import signatures, signing, trust
from approvals.passkeys.signatures import BadSignature, Enrolment
from effects import events, seam
from effects.errors import Refused
from effects.web.roles import Role
from tests.fixtures.gateway import POLICY
from tests.fixtures.passkeys import SIGNED_POLICY, enrol
from tests.racing import race, refusals

pytestmark = pytest.mark.django_db(transaction=True)


def waiting_for(person):
    now = seam.now()
    return list(turns.waiting_for(person, approvers.seats(person, now), now))


def told(plan, event_type="approval_given"):
    return events.history(plan.stream).get(type=event_type).data


def test_a_signed_approval_is_sent_under_the_manuals_rule(gateway, device):
    manual = (Path(__file__).parents[3] / "docs/passkeys.md").read_text()
    rule = re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]
    gateway.activate(rule.replace("purchase_order", "transfer"))
    plan = gateway.propose()
    device.approve(plan)
    gateway.work()
    assert (gateway.status(plan), len(gateway.transfer.effects)) == ("applied", 1)
    assert plan.passkey
    assert not Nonce.objects.exists()


def test_neither_an_approver_nor_a_stand_in_can_approve_unsigned(gateway, device):
    plan, deputy, now = gateway.propose(), gateway.person("deputy"), timezone.now()
    stand_ins.add(deputy, gateway.approver, now, now + timedelta(days=1), actor="test")
    for person in (gateway.approver, deputy):
        with pytest.raises(Refused, match="signed with a passkey"):
            gateway.approve(plan, person)

    enrol(deputy).approve(plan)
    gateway.work()
    assert gateway.status(plan) == "applied"


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda g, d, plan: d.sign(g.propose("two", 9_000_000)), "something else"),
        (lambda g, d, plan: d.sign(g.propose("same-digest")), "something else"),
        (lambda g, d, plan: d.sign(plan, verb="decline"), "its decision differs"),
        (lambda g, d, plan: d.get(enrolments.ask_to_add(d.person)), "something else"),
        (lambda g, d, plan: enrol(g.person("other", Role.APPROVER)).sign(plan), "something else"),
        (lambda g, d, plan: d.sign(plan, origin="http://localhost:9"), "another address"),
        (lambda g, d, plan: d.sign(plan, crossOrigin=True), "another address"),
        (lambda g, d, plan: d.sign(plan, verified=False), "did not verify its owner"),
        (lambda g, d, plan: d.sign(plan, type="webauthn.create"), "does not hold"),
        (lambda g, d, plan: d.sign(plan, challenge="\0"), "cannot be read"),
        (lambda g, d, plan: d.sign(plan, challenge=[1]), "cannot be read"),
        (lambda g, d, plan: d.sign(plan, padding="x" * 20_000), "cannot be read"),
    ],
)
def test_a_signature_for_anything_else_is_refused(gateway, device, make, why):
    plan = gateway.propose()
    with pytest.raises(BadSignature, match=why):
        gateway.approve(plan, assertion=make(gateway, device, plan))
    assert not Approval.objects.exists()


@pytest.mark.parametrize("text", ["x", "[]", "null", "[" * 5000, '{"response":{}}', "\ud800"])
def test_what_is_no_assertion_is_refused_in_words(gateway, device, text):
    with pytest.raises(BadSignature, match="cannot be read"):
        gateway.approve(gateway.propose(), assertion=text)


def test_a_signature_cannot_bring_back_an_approval_that_was_taken_back(gateway, device):
    plan = gateway.propose()
    assertion = device.sign(plan)
    gateway.approve(plan, assertion=assertion)
    decide.revoke(plan.id, gateway.approver)
    with pytest.raises(BadSignature, match="has been used"):
        gateway.approve(plan, assertion=assertion)


def test_one_signature_sent_twice_at_once_approves_once(gateway, device):
    plan = gateway.propose()
    assertion = device.sign(plan)
    results = race(*[lambda: gateway.approve(plan, assertion=assertion)] * 2)
    assert (len(refusals(results)), Approval.objects.count()) == (1, 1)


def test_a_nonce_lasts_five_minutes_and_is_then_swept(fake_clock, gateway, device):
    plan = gateway.propose()
    assertion = device.sign(plan)
    fake_clock.advance(signing.NONCE_SECONDS)
    with pytest.raises(BadSignature, match="too old"):
        gateway.approve(plan, assertion=assertion)
    device.approve(plan)
    assert not Nonce.objects.exists()


def test_a_counter_that_goes_back_is_refused(gateway, device):
    device.count = 0
    device.approve(gateway.propose("one"))
    device.approve(gateway.propose("two"))
    device.count = 0
    with pytest.raises(BadSignature, match="counter"):
        device.approve(gateway.propose("three"))


def test_each_approval_of_a_batch_verifies_offline_and_hides_the_others(gateway, device):
    plans = [gateway.propose(f"plan-{n}", 1_000_000 + n) for n in range(3)]
    assertion = device.sign(*plans)
    for plan in plans:
        gateway.approve(plan, assertion=assertion)
    enrolled = next(trust.changes_of(gateway.approver)).data
    enrolment = Enrolment.from_event(enrolled)

    assert enrolment.is_sealed(enrolled["key"], enrolled["seal"])
    assert len({told(plan)["signature"]["statement"]["nonce"] for plan in plans}) == 3
    for plan in plans:
        data = told(plan)
        terms = {"digest": plan.digest, "person": "approver", "expires_at": data["expires_at"]}
        expected = signatures.decision("approve", operation=plan.id, **terms)
        signatures.check(data["signature"], enrolment, expected)
        others = [each for each in plans if each != plan]
        assert not any(e.id in json.dumps(data) or e.digest in json.dumps(data) for e in others)
        for part in data["signature"]:
            for damaged in (None, "AAAA", []):
                with pytest.raises(BadSignature):
                    signatures.check(data["signature"] | {part: damaged}, enrolment, expected)
    gateway.work()
    assert len(gateway.transfer.effects) == 3


def test_an_unsigned_approval_stops_counting_under_a_stricter_policy(gateway):
    plan = gateway.propose()
    gateway.approve(plan)
    gateway.activate(SIGNED_POLICY)
    gateway.work()
    assert (gateway.transfer.sends, waiting_for(gateway.approver)) == (0, [plan])

    enrol(gateway.approver).approve(plan)
    gateway.work()
    assert len(gateway.transfer.effects) == 1


def test_removing_a_passkey_voids_what_it_signed_and_was_not_sent(gateway, device):
    spare, plan = enrol(gateway.approver, voucher=device), gateway.propose()
    device.approve(plan)
    spare.remove(device.passkey)
    gateway.work()
    assert (gateway.transfer.sends, waiting_for(gateway.approver)) == (0, [plan])
    with pytest.raises(BadSignature, match="has been removed"):
        device.approve(plan)

    spare.approve(plan)
    gateway.work()
    assert len(gateway.transfer.effects) == 1


def test_a_signed_approval_that_counts_leaves_the_inbox(gateway, device):
    gateway.activate(SIGNED_POLICY + "quorum = 2\n")
    device.approve(gateway.propose())
    assert waiting_for(gateway.approver) == []


def test_a_signature_is_welcome_where_none_is_demanded(gateway, device):
    gateway.activate(POLICY)
    plan = gateway.propose()
    device.approve(plan)
    gateway.work()
    assert gateway.status(plan) == "applied"
    assert told(plan)["signature"]["statement"]["digest"] == plan.digest


def test_a_decline_may_be_signed_and_need_not_be(gateway, device):
    signed, plain = gateway.propose("signed"), gateway.propose("plain")
    for plan, assertion in ((signed, device.sign(signed, verb="decline")), (plain, "")):
        decide.decline(plan.id, gateway.approver, plan.digest, reason="No", assertion=assertion)
    assert told(signed, "declined")["signature"]["statement"]["decision"] == "decline"
    assert "signature" not in told(plain, "declined")


def test_nobody_gets_a_challenge_for_a_plan_that_they_cannot_decide(gateway, device):
    with pytest.raises(Refused, match="someone else must decide"):
        enrol(gateway.subject).sign(gateway.propose())
    assert not Nonce.objects.exists()


def test_a_lost_reply_is_resent_under_the_same_signature(fake_clock, gateway, device):
    gateway.transfer.faults = [TimeoutError()]
    device.approve(gateway.propose())
    for _ in range(3):
        gateway.work()
        fake_clock.advance(60)
    assert (gateway.transfer.sends, len(gateway.transfer.effects)) == (2, 1)


def test_the_history_of_all_this_passes_the_audit(gateway, device, run_command):
    sent, waiting, declined = (gateway.propose(name) for name in ("sent", "waiting", "declined"))
    assertion = device.sign(sent, waiting)
    gateway.approve(sent, assertion=assertion)
    gateway.work()
    gateway.approve(waiting, assertion=assertion)
    spare = enrol(gateway.approver, "Spare", voucher=device)
    enrolments.rename(gateway.approver, spare.passkey, "Phone")
    spare.remove(device.passkey)
    spare.approve(waiting)
    signed = {"reason": "No", "assertion": spare.sign(declined, verb="decline")}
    decide.decline(declined.id, gateway.approver, declined.digest, **signed)
    gateway.work()
    enrolments.reset(gateway.approver, actor="test")

    assert len(gateway.transfer.effects) == 2
    assert "by a passkey" in " ".join(run_command("audit", "verify")[0].split())
