"""The library's pages and examples, run as a reader would run them."""

import re
from pathlib import Path

import pytest

from effects.contracts import MOVES
from tests.effects.rig import python
from tests.servers import PRODUCTION, Installation

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def blocks(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), flags=re.DOTALL)


def file_of(block):
    found = re.match(r"# (\w+\.py)\n", block)
    return found and found[1]


@pytest.mark.parametrize("page", ["contracts.md", "library.md"])
def test_the_code_of_a_page_runs_from_top_to_bottom(page, tmp_path):
    code = "\n".join(block for block in blocks(page) if not file_of(block))
    assert "assert " in code
    python("-c", code, cwd=tmp_path)


def test_the_diagram_shows_only_moves_that_the_ledger_makes():
    arrows = re.findall(r"(\w+) --> (\w+)", (DOCS / "contracts.md").read_text())
    assert {source for source, _ in arrows} | {target for _, target in arrows} == set(MOVES)
    assert [(source, target) for source, target in arrows if target not in MOVES[source]] == []


def test_the_plain_script_pays_once_however_often_it_runs(tmp_path):
    assert [python(DOCS / "examples/plain_script.py", cwd=tmp_path) for _ in range(2)] == [
        "confirmed, replayed: False, payments: 1\n",
        "confirmed, replayed: True, payments: 1\n",
    ]


@pytest.mark.extended
def test_an_operator_settles_a_scripts_operation_and_the_script_sees_it(tmp_path):
    code = (DOCS / "examples/plain_script.py").read_text().replace("=find_payment", "=None")
    assert python("-c", code, cwd=tmp_path).startswith("quarantined")
    commands = Installation(PRODUCTION, tmp_path, DATABASE_URL="sqlite:///ledger.sqlite3")
    assert "quarantined" in commands.call("ledger", "list").stdout
    statement = ["--actor=operator", "--reason=It is paid.", "--evidence-reference=statement.txt"]
    commands.run("ledger", "confirm", "invoice:INV-1042:capture", *statement)
    assert python("-c", code, cwd=tmp_path) == "confirmed, replayed: True, payments: 1\n"


def test_the_scripted_model_waits_and_pays_once(tmp_path):
    assert python(DOCS / "examples/lost_acknowledgement.py", cwd=tmp_path) == (
        "waiting: outcome_unknown\ncompleted: The invoice is paid.\npayments: 1\n"
    )


def test_the_scripted_model_exits_non_zero_on_a_double_payment(tmp_path):
    code = (DOCS / "examples/lost_acknowledgement.py").read_text()
    untrue = "provider_idempotency_guaranteed=True, outcome_probe="
    output = python("-c", code.replace("outcome_probe=", untrue), cwd=tmp_path, status=1)
    assert output.endswith("payments: 2\n")


IN_THE_HOST = """
import effects
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client

call_command("check", fail_level="WARNING")
call_command("migrate", verbosity=0)
contract = effects.EffectContract("refund", lambda a: "refund:R-1")
effects.EffectExecutor().execute(
    contract=contract, arguments={}, handler=lambda a, idempotency_key: 1 / 0
)
call_command("worker", "--once")
client = Client(headers={"host": "localhost"})
client.force_login(User.objects.create_superuser("operator"))
print(client.get("/desk/").content.decode())
"""


@pytest.mark.extended
def test_a_new_django_project_gets_the_ledger_and_the_desk(tmp_path):
    python("-m", "django", "startproject", "host", ".", cwd=tmp_path)
    additions = {file_of(block): block for block in blocks("library.md") if file_of(block)}
    # What the checks advise for an editable install, which this is.
    additions["settings.py"] += (
        f"TEMPLATES[0]['DIRS'] = [{str(ROOT / 'templates')!r}]\n"
        f"STATICFILES_DIRS = [{str(ROOT / 'static')!r}]\n"
    )
    for name, addition in additions.items():
        with (tmp_path / "host" / name).open("a") as file:
            file.write(addition)
    assert "refund:R-1" in python("manage.py", "shell", "-c", IN_THE_HOST, cwd=tmp_path)
