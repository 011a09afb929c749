import pytest

from approvals.administration import enrolments
from approvals.models import Passkey
from approvals.passkeys import address, trust
from approvals.passkeys.signatures import BadSignature
from effects.errors import InvalidInput, Refused
from effects.web.roles import Role
from tests.fixtures.passkeys import Authenticator, enrol

pytestmark = pytest.mark.django_db


@pytest.mark.django_db(transaction=True)
def test_each_change_is_an_event_and_a_mail(gateway, mail_server):
    person = gateway.approver
    first = enrol(person)
    enrol(person, "Spare", voucher=first).remove(first.passkey)
    enrolments.reset(person, actor="test")
    gateway.work()

    history = [event.type for event in trust.changes_of(person)]
    assert history == ["passkeys_reset", "passkey_removed", "passkey_enrolled", "passkey_enrolled"]
    assert mail_server.told("A passkey was") == ["approver"] * 3
    assert mail_server.told("Your passkeys were reset") == ["approver"]


def test_a_password_adds_none_after_the_first_until_an_admin_resets(gateway, device):
    with pytest.raises(Refused, match="needs one of yours"):
        enrol(gateway.approver)
    device.remove()
    with pytest.raises(Refused, match="needs one of yours"):
        enrol(gateway.approver)

    enrolments.reset(gateway.approver, actor=gateway.person("admin", Role.ADMIN))
    assert [enrol(gateway.approver).passkey] == trust.usable(gateway.approver)


def test_deleting_the_rows_does_not_make_the_next_a_first(gateway, device):
    Passkey.objects.all().delete()
    assert not enrolments.is_first(gateway.approver)


def test_of_two_first_enrolments_only_one_finishes(gateway):
    late = enrolments.begin_first(gateway.approver, "Late", "password")
    enrol(gateway.approver)
    with pytest.raises(Refused, match="needs one of yours"):
        enrolments.finish(gateway.approver, Authenticator(gateway.approver).create(late))


def test_a_reset_ends_an_enrolment_that_the_old_passkey_began(gateway, device):
    person = gateway.approver
    options = enrolments.begin_another(person, "Spare", device.get(enrolments.ask_to_add(person)))
    enrolments.reset(person, actor="test")
    with pytest.raises(Refused, match="has been removed"):
        enrolments.finish(person, Authenticator(person).create(options))


@pytest.mark.parametrize("how", [{"verified": False}, {"origin": "http://localhost:9"}])
def test_a_passkey_made_elsewhere_or_without_verification_is_refused(gateway, how):
    options = enrolments.begin_first(gateway.approver, "Laptop", "password")
    with pytest.raises(BadSignature, match="cannot be accepted"):
        enrolments.finish(gateway.approver, Authenticator(None).create(options, **how))


def test_a_challenge_to_sign_is_no_leave_to_enrol(gateway, device):
    options = enrolments.ask_to_add(gateway.approver) | {"rp": {"id": "localhost"}}
    with pytest.raises(BadSignature, match="something else"):
        enrolments.finish(gateway.approver, Authenticator(None).create(options))


def test_a_credential_is_enrolled_once(gateway, device):
    options = enrolments.begin_first(gateway.subject, "Borrowed", "password")
    with pytest.raises(Refused, match="enrolled before"):
        enrolments.finish(gateway.subject, device.create(options))


def test_leave_to_remove_one_passkey_removes_no_other(gateway, device):
    spare = enrol(gateway.approver, voucher=device)
    assertion = device.get(enrolments.ask_to_remove(gateway.approver, spare.passkey))
    with pytest.raises(BadSignature, match="its passkey differs"):
        enrolments.remove(gateway.approver, device.passkey, assertion)


@pytest.mark.parametrize("name", [" ", "x" * 65, "a\u202eb", "a\0"])
def test_a_name_must_be_plain_to_see(gateway, device, name):
    with pytest.raises(InvalidInput, match="name"):
        enrolments.rename(gateway.approver, device.passkey, name)


def test_the_lone_admin_resets_at_the_terminal_and_not_in_person(gateway, run_command):
    admin = gateway.person("admin", Role.ADMIN)
    enrol(admin)
    with pytest.raises(Refused, match="Another admin"):
        enrolments.reset(admin, actor=admin)
    assert trust.usable(admin)

    run_command("person", "reset-passkeys", "admin")
    assert enrolments.is_first(admin)


@pytest.mark.parametrize(
    ("url", "why"),
    [
        ("http://localhost:8000", None),
        ("http://gate.localhost", None),
        ("https://gate.example.com", None),
        ("http://127.0.0.1:8000", "IP address"),
        ("https://[::1]", "IP address"),
        ("http://gate.example.com", "plain http"),
    ],
)
def test_a_system_check_says_why_an_address_will_not_do(settings, url, why):
    settings.COUNTERFOIL_URL = url
    assert [why in each.msg for each in address.check()] == ([True] if why else [])
