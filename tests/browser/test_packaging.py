"""The wheel leaves out, silently, any file that lies outside the folders mapped into it."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.browser.newcomer import Newcomer
from tests.requirements import require

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
APPS = ["effects", "approvals", "erp_mock"]


def uv(*arguments, **variables):
    require(shutil.which("uv"), "uv is not installed.")
    subprocess.run(["uv", "--quiet", *arguments], cwd=ROOT, env=os.environ | variables, check=True)


def files_in(folder):
    return [
        path.relative_to(ROOT / folder)
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    ]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so a file that is missing there is missing here."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", folder)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_module_template_and_static_file_and_nothing_else(wheel):
    expected = {f"{app}/{path}" for app in APPS for path in files_in(app)} | {
        f"{path.parts[0]}/{kind}/{path}"
        for kind in ["templates", "static"]
        for path in files_in(kind)
    }

    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}

    assert packed == expected


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_the_demo_runs_the_same_walk(
    source, wheel, install, page, tmp_path
):
    require(source == "wheel" or (ROOT / ".git").exists(), "This is not a git checkout.")
    venv = tmp_path / "venv"
    options = ["--frozen", "--no-default-groups", "--no-install-project"]
    uv("sync", *options, "--python", sys.executable, UV_PROJECT_ENVIRONMENT=str(venv))
    uv("pip", "install", "--python", venv, wheel if source == "wheel" else f"git+{ROOT.as_uri()}")
    site = install(venv / "bin/counterfoil-demo", migrated=False, DATABASE_URL="").start()

    # A missing stylesheet or script would be an error in the browser's console.
    newcomer = Newcomer(site, page)
    newcomer.propose_and_approve()
    newcomer.sees_the_one_order()
    page.close()
    assert site.stop() == 0
    assert "Traceback" not in site.output
