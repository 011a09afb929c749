"""The wheel leaves out, silently, any file that lies outside the folders mapped into it."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from tests.requirements import require

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[1]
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


def test_the_installed_demo_serves_its_pages_and_files_with_no_extra(wheel, install, tmp_path):
    venv = tmp_path / "venv"
    options = ["--frozen", "--no-default-groups", "--no-install-project"]
    uv("sync", *options, "--python", sys.executable, UV_PROJECT_ENVIRONMENT=str(venv))
    uv("pip", "install", "--python", venv, wheel)
    script = venv / "bin/counterfoil-demo"

    site = install(script, migrated=False, DATABASE_URL="").start()

    with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as browser:
        assert 'type="password"' in browser.get("/accounts/login/").text
        for path in files_in("static"):
            assert browser.get(f"/static/{path}").content == (ROOT / "static" / path).read_bytes()
    assert site.stop() == 0
    assert "Traceback" not in site.output
