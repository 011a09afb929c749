"""Installs the MCP server that an example names."""

import os
import re
import shlex
import shutil
import subprocess
import sys

from tests.examples import EXAMPLES
from tests.real import lossy_pipe
from tests.requirements import require


def behind_a_proxy(example, folder):
    """Return a PATH on which the example's command is the real server, behind `lossy_pipe`."""
    require(shutil.which("node") and shutil.which("npm"), "Needs node and npm on PATH.")
    guide = (EXAMPLES / example / "README.md").read_text()
    [package] = re.findall(r"npm install --global (\S+)", guide)
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    subprocess.run(["npm", "install", "--prefix", folder, *options, package], check=True)
    [server] = (folder / "node_modules" / ".bin").glob("mcp-server-*")
    proxy = [sys.executable, lossy_pipe.__file__, folder / "lose-a-reply", server]
    command = folder / server.name
    command.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, proxy))} "$@"\n')
    command.chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"
