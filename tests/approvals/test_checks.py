import pytest

from approvals import checks


def found():
    return [message.id for message in checks.project() + checks.pages()]


class Elsewhere:
    def db_for_write(self, model, **hints):
        return "erp"


def test_the_stand_alone_site_passes():
    assert found() == []


@pytest.mark.parametrize(
    ("setting", "value", "code"),
    [
        ("COUNTERFOIL_URL", None, "E001"),
        ("COUNTERFOIL_URL", "shop.example.com", "E001"),
        ("COUNTERFOIL_URL", "https://shop.example.com/", "E001"),
        ("COUNTERFOIL_URL", "https://[", "E001"),
        ("COUNTERFOIL_INSTALLATION_ID", " ", "E002"),
        ("DATABASE_ROUTERS", [Elsewhere()], "E003"),
        ("ROOT_URLCONF", "django.contrib.auth.urls", "E004"),
        ("MIDDLEWARE", [name for name in checks.MIDDLEWARE if "clickjacking" not in name], "E005"),
    ],
)
def test_a_setting_that_would_break_approvals_is_an_error(settings, setting, value, code):
    setattr(settings, setting, value)
    assert set(found()) == {f"approvals.{code}"}


def test_a_project_that_lacks_our_settings_is_told_of_both(settings):
    del settings.COUNTERFOIL_URL, settings.COUNTERFOIL_INSTALLATION_ID
    assert found() == ["approvals.E001", "approvals.E002"]
