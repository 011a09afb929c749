import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.servers import DEMO, PRODUCTION

SHOW = "from django.conf import settings as s; print(s.SECRET_KEY, s.COUNTERFOIL_INSTALLATION_ID)"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def refusal(result):
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.extended
@pytest.mark.parametrize("command", ["--help", "serve --help", "makemigrations --dry-run"])
def test_a_command_that_needs_no_ledger_creates_nothing(install, command):
    site = install(DEMO, migrated=False, COUNTERFOIL_HOME="")

    assert site.call(*command.split()).stderr == ""
    assert list(site.folder.iterdir()) == []


@pytest.mark.extended
def test_the_deployment_checks_are_clean_at_an_https_address(install):
    site = install(PRODUCTION, migrated=False, COUNTERFOIL_URL="https://counterfoil.example.com")

    result = site.run("check", "--deploy", "--fail-level=DEBUG", PYTHONWARNINGS="error")

    assert "no issues (0 silenced)" in result.stdout
    assert list(site.folder.iterdir()) == []


def test_a_command_that_only_reads_says_that_there_is_no_ledger(install):
    site = install(PRODUCTION, migrated=False)

    assert "no ledger here" in refusal(site.call("dumpdata", check=False))
    assert list(site.folder.iterdir()) == []


@pytest.mark.extended
def test_a_command_that_only_reads_leaves_an_older_ledger_as_it_is(install):
    site = install(PRODUCTION)
    site.call("migrate", "sessions", "zero")

    assert "Run `migrate` first" in refusal(site.call("dumpdata", check=False))


@pytest.mark.extended
def test_commands_that_race_to_be_first_share_one_private_and_seeded_home(install):
    site = install(DEMO, migrated=False, COUNTERFOIL_HOME="")
    code = f"{SHOW}; Supplier.objects.get(id='SUP-42')"

    with ThreadPoolExecutor(3) as pool:
        outputs = set(pool.map(lambda _: site.run("shell", "-v0", "-c", code).stdout, range(3)))

    home = site.folder / ".counterfoil-demo"
    key, installation = ((home / name).read_text() for name in ["secret-key", "installation-id"])
    assert outputs == {f"{key.strip()} {installation}"}
    assert mode(home) == 0o700
    private = [home / "secret-key", home / "erp-token", *home.glob("*.sqlite3")]
    assert {mode(file) for file in private} == {0o600}


@pytest.mark.extended
def test_a_preparation_that_was_cut_short_is_finished_by_the_next_command(install):
    site = install(DEMO)
    with closing(sqlite3.connect(site.home / "erp.sqlite3")) as erp, erp:
        erp.execute("DELETE FROM erp_mock_supplier")
    (site.home / "migrating").touch()

    assert "Example Metals" in site.run("erp", "supplier", "SUP-42").stdout
    assert not (site.home / "migrating").exists()


def test_secrets_from_the_environment_win_and_are_not_written_down(install):
    site = install(PRODUCTION, COUNTERFOIL_SECRET_KEY="key", COUNTERFOIL_INSTALLATION_ID="id")

    assert site.call("shell", "-v0", "-c", SHOW).stdout == "key id\n"
    assert not {"secret-key", "installation-id"} & {file.name for file in site.home.iterdir()}


def test_an_app_in_the_current_directory_is_loaded_and_the_mock_is_not(install):
    site = install(PRODUCTION, migrated=False, COUNTERFOIL_APPS="shop")
    commands = site.folder / "shop/management/commands"
    commands.mkdir(parents=True)
    (commands / "restock.py").write_text(
        "from effects.management import base\nclass Command(base.Command): help = 'Fill shelves.'"
    )

    overview = site.run("--help").stdout

    assert "  restock    Fill shelves.\n" in overview
    assert "erp" not in overview.split()


def test_a_bad_setting_is_one_line(install):
    site = install(PRODUCTION, migrated=False, COUNTERFOIL_LEASE_SECONDS="30s")

    assert refusal(site.call("serve", check=False)).startswith("COUNTERFOIL_LEASE_SECONDS must be")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("installation-id", "", "installation-id is empty or damaged"),
        ("ledger.sqlite3", "text " * 100, "The database cannot be used: file is not a database"),
    ],
)
def test_a_damaged_file_is_one_line_and_is_not_replaced(install, name, content, words):
    site = install(PRODUCTION, migrated=False, DATABASE_URL="")
    site.home.mkdir()
    (site.home / name).write_text(content)

    assert words in refusal(site.call("migrate", check=False))
    assert (site.home / name).read_text() == content
