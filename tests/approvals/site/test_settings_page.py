"""docs/settings.md, held against what the settings really read."""

import os
import re
import runpy
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured

from approvals.conf import environment, home

ROOT = Path(__file__).parents[3]
ROWS = re.findall(r"^\| `([A-Z_]+)` \| (.*?) \|", (ROOT / "docs/settings.md").read_text(), re.M)
DEFAULTS = dict(ROWS)
# Django settings that the site works out for itself.
DERIVED = {"BEHIND_PROXY", "GENERATED", "MAX_READS", "OIDC", "SENDS_MAIL"}
COMPANY = {
    "COUNTERFOIL_OIDC_ISSUER": "https://id.example.com",
    "COUNTERFOIL_OIDC_CLIENT_ID": "counterfoil",
    "COUNTERFOIL_OIDC_CLIENT_SECRET": "only for this test",
    "COUNTERFOIL_OIDC_GROUPS": '{"Finance": {"roles": ["approver"]}}',
}


@pytest.fixture
def load(monkeypatch):
    def load(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return runpy.run_path(os.fspath(ROOT / "approvals/site/settings.py"))

    return load


def test_the_table_has_each_variable_once_and_none_that_nothing_reads(load, monkeypatch, settings):
    read, text = set(), environment.text
    monkeypatch.setattr(
        environment, "text", lambda name, *rest: read.add(name) or text(name, *rest)
    )
    load(**COMPANY)
    read |= set(map(home.variable, settings.COUNTERFOIL_GENERATED))
    for package in ("effects", "approvals", "erp_mock"):
        for path in (ROOT / package).rglob("*.py"):
            named = set(re.findall(r"COUNTERFOIL_([A-Z_]*[A-Z])\b", path.read_text()))
            read |= {f"COUNTERFOIL_{name}" for name in named - DERIVED}

    assert sorted(name for name, _ in ROWS) == sorted(read)


def test_the_defaults_are_those_of_the_table(load):
    values = load(**COMPANY)
    company, waiters = values["COUNTERFOIL_OIDC"], values["COUNTERFOIL_MAX_WAITERS"]
    actual = {name: str(values[name]) for name in DEFAULTS if type(values.get(name)) is int} | {
        "COUNTERFOIL_WEB_THREADS": f"waiters + {values['COUNTERFOIL_WEB_THREADS'] - waiters}",
        "COUNTERFOIL_LOG_LEVEL": values["COUNTERFOIL_LOG_LEVEL"],
        "COUNTERFOIL_LOG_FORMAT": values["COUNTERFOIL_LOG_FORMAT"],
        "COUNTERFOIL_OIDC_GROUPS_CLAIM": company.groups_claim,
        "COUNTERFOIL_OIDC_SCOPES": company.scopes.removeprefix("openid "),
    }

    assert {name: DEFAULTS[name].strip("`") for name in actual} == actual
    assert {name for name, default in ROWS if default.isdecimal()} <= actual.keys()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "many") for name, default in ROWS if default.isdecimal()),
        ("COUNTERFOIL_LOG_LEVEL", "loud"),
        ("COUNTERFOIL_LOG_FORMAT", "json\ntext"),
        ("COUNTERFOIL_METRICS_TOKEN", "too-short"),
        ("COUNTERFOIL_METRICS_TOKEN", "long enough but with spaces"),
    ],
)
def test_a_bad_value_is_one_line_that_names_its_variable(load, name, value):
    with pytest.raises(ImproperlyConfigured, match=f"^{name} must [^\n]*$") as refusal:
        load(**{name: value})

    assert "TOKEN" not in name or value not in str(refusal.value)
