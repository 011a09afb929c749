"""The kit as users meet it: the manual's examples, in a folder with no Django project."""

import re
import sys
from pathlib import Path

import pytest
from django.db import connection

from effects import EffectExecutor
from effects.models import Operation
from tests.servers import PRODUCTION, Installation

MANUAL = (Path(__file__).parents[3] / "docs" / "fault-kit.md").read_text()

WITH_A_REAL_LEDGER = """
import effects
effects.setup("real.sqlite3")

def test_first(temporary_ledger, fake_provider):
    contract = fake_provider.contract()
    result = effects.EffectExecutor().execute(
        contract=contract, arguments={"id": "unmistakable"}, handler=fake_provider.send
    )
    assert (result.duplicate_suppressed, fake_provider.count()) == (False, 1)

test_second = test_first
"""


def run_pytest(folder, *options):
    """Loads our plugin by its entry point, and spares the time of loading all the others."""
    python = Installation(sys.executable, folder, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    return python.run("-m", "pytest", "-p", "counterfoil", "-W", "error", *options).stdout


@pytest.fixture
def examples(tmp_path):
    for name, source in re.findall(r"```python\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL):
        (tmp_path / name).write_text(source)
    return tmp_path


@pytest.mark.extended
@pytest.mark.parametrize("options", [[], ["-p", "pytest_django.plugin"]])
def test_the_manuals_tests_pass_with_or_without_pytest_django(examples, options):
    assert "2 passed" in run_pytest(examples, *options)


@pytest.mark.extended
def test_the_manuals_contract_check_prints_what_it_shows_and_makes_no_ledger(examples):
    [(command, shown)] = re.findall(
        r"```console\n\$ counterfoil (.*?)\n(.*?)```", MANUAL, re.DOTALL
    )
    installation = Installation(PRODUCTION, examples)
    result = installation.run(*command.split(), check=False)
    assert (result.returncode, result.stdout + result.stderr) == (1, shown)
    assert not installation.home.exists()


def test_each_test_has_its_own_ledger_and_a_real_one_is_left_alone(tmp_path):
    (tmp_path / "test_it.py").write_text(WITH_A_REAL_LEDGER)
    assert "2 passed" in run_pytest(tmp_path)
    assert not any(b"unmistakable" in file.read_bytes() for file in tmp_path.glob("real*3"))


def test_the_kit_needs_no_pytest_and_the_plugin_sets_nothing_up(tmp_path):
    program = """
import sys, effects.testing
assert "pytest" not in sys.modules
import effects.testing.plugin, django.conf
print(django.conf.settings.configured, "pytest_django" in sys.modules)
"""
    assert Installation(sys.executable, tmp_path).run("-c", program).stdout == "False False\n"


@pytest.mark.extended
def test_a_django_project_gets_a_temporary_ledger_too(temporary_ledger, fake_provider):
    EffectExecutor().execute(
        contract=fake_provider.contract(), arguments={"id": 1}, handler=fake_provider.send
    )
    assert connection.settings_dict["NAME"] == str(temporary_ledger)
    assert Operation.objects.get().status == "confirmed"
