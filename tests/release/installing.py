"""Installs the first release from the repository's history, beside the present code."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE = "447e5a8c3d202521fb4efc081aac4c3c2d3fd979"


def obstacle():
    """Why the release cannot be installed here, or None if it can."""
    for program in ("git", "uv"):
        if not shutil.which(program):
            return f"{program} is not installed."
    if subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=ROOT, capture_output=True).returncode:
        return f"The history lacks commit {RELEASE[:7]}. Try `git fetch --unshallow`."
    return None


def unpack_release(folder):
    """Put the release's source under the folder, and return its root."""
    archive, source = Path(folder, "source.zip"), Path(folder, "source")
    subprocess.run(["git", "archive", "--output", archive, RELEASE], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, source)
    return source


def install_release(venv):
    """Make `venv` an environment with the release and its locked dependencies. Returns its `bin`.

    Run its programs without PYTHONPATH and outside the checkout, or they may import the checkout.
    """
    venv = Path(venv).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        source = unpack_release(scratch)
        options = ["--frozen", "--no-editable", "--no-default-groups"]
        extras = ["--extra=mcp", "--extra=postgres"]
        # Both variables may be set already, and would then name the present code's environment.
        variables = {"UV_PROJECT_ENVIRONMENT": str(venv), "UV_PYTHON": sys.executable}
        subprocess.run(
            ["uv", "--quiet", "sync", "--project", source, *options, *extras],
            env=os.environ | variables,
            check=True,
        )
    return venv / "bin"
