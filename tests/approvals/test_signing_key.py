import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.exceptions import ImproperlyConfigured

from approvals import signing_key

# The first test vector of RFC 8032.
SEED = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60"
PUBLIC = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"


@pytest.fixture(autouse=True)
def _empty_home(settings, tmp_path):
    settings.COUNTERFOIL_HOME = tmp_path


def test_a_signature_holds_for_its_key_purpose_and_text_alone():
    key, signature = signing_key.public_key(), signing_key.sign("checkpoint", "text")
    assert signing_key.verify(key, "checkpoint", "text", signature)
    assert not signing_key.verify(PUBLIC, "checkpoint", "text", signature)
    assert not signing_key.verify(key, "passkey", "text", signature)
    assert not signing_key.verify(key, "checkpoint", "text ", signature)
    assert not signing_key.verify(key, "checkpoint", "text", signature.upper())


@pytest.mark.parametrize("junk", ["", "zz", "00", None, 7, "\ud800"])
def test_what_is_malformed_is_a_bad_signature(junk):
    key, signature = signing_key.public_key(), signing_key.sign("checkpoint", "text")
    assert not signing_key.verify(junk, "checkpoint", "text", signature)
    assert not signing_key.verify(key, "checkpoint", junk, signature)
    assert not signing_key.verify(key, "checkpoint", "text", junk)


def test_racers_all_get_one_key_that_only_its_owner_can_read(tmp_path):
    start = threading.Barrier(8)

    def race(_):
        start.wait()
        return signing_key.public_key()

    assert not signing_key.exists()
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(race, range(8)))) == 1
    (file,) = tmp_path.iterdir()
    assert (file.name, file.stat().st_mode & 0o777) == ("audit-key", 0o600)


def test_hosts_share_a_key_through_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("COUNTERFOIL_AUDIT_KEY", SEED)
    assert signing_key.public_key() == PUBLIC
    assert not list(tmp_path.iterdir())


def test_a_host_project_gives_its_key_as_a_setting(settings):
    del settings.COUNTERFOIL_HOME
    assert not signing_key.available()
    with pytest.raises(ImproperlyConfigured, match="COUNTERFOIL_AUDIT_KEY must be 64 hex digits"):
        signing_key.sign("checkpoint", "text")
    settings.COUNTERFOIL_AUDIT_KEY = SEED
    assert signing_key.public_key() == PUBLIC


def test_a_damaged_key_file_is_named_and_left_alone(tmp_path):
    (tmp_path / "audit-key").write_text(SEED[:40])
    with pytest.raises(ImproperlyConfigured, match="audit-key must be 64 hex digits") as raised:
        signing_key.public_key()
    assert SEED[:40] not in str(raised.value)
    assert (tmp_path / "audit-key").read_text() == SEED[:40]
