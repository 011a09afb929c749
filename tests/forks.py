"""Run a script in a fork of a Python that has imported the libraries already.

Importing them takes most of a command's time. The fork has its own environment, folder, streams
and exit status, and loads the settings and all of Counterfoil for itself.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

# None of these may read Django's settings while it is imported.
LIBRARIES = [
    "babel.numbers",
    "cel_expr_python.cel",
    "chardet",
    "django.contrib.admin",
    "django.contrib.auth.password_validation",
    "django.contrib.humanize.templatetags.humanize",
    "django.core.management.commands.migrate",
    "django.db.backends.sqlite3.base",
    "django.test",
    "httpcore",
    "httpx",
    "importlib.metadata",
    "jsonschema",
    "jsonschema_rs",
    "prometheus_client",
    "pydantic.main",
    "pydantic.types",
    "rapidfuzz",
    "regex",
    "sqlglot",
    "tomlkit",
    "tqdm",
    "webauthn",
]
STREAMS = ["stdin", "stdout", "stderr"]


def run(command, *, cwd, env, input, timeout):
    """Like `subprocess.run` with its output captured as text. For one thread at a time."""
    command, parent = list(map(str, command)), _parent()
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in STREAMS)
        stdin.write_text(input)
        try:
            request = json.dumps([command, str(cwd), env, folder, timeout])
            print(request, file=parent.stdin, flush=True)
            status = int(parent.stdout.readline())
        except BaseException:
            _parent.cache_clear()  # Its late answer must not be taken for the next command's.
            raise
        if status == -signal.SIGALRM:
            raise subprocess.TimeoutExpired(command, timeout)
        return subprocess.CompletedProcess(command, status, stdout.read_text(), stderr.read_text())


@cache
def _parent():
    process = subprocess.Popen(
        [sys.executable, "-P", __file__],
        env={name: value for name, value in os.environ.items() if not name.startswith("DJANGO_")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(process.communicate)  # It ends when its input does.
    return process


def _serve():
    for name in LIBRARIES:
        importlib.import_module(name)
    gc.freeze()  # Or each fork would copy all this memory in order to look for garbage in it.
    for request in sys.stdin:
        if not (child := os.fork()):
            _become(*json.loads(request))
            return
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become(command, cwd, environment, folder, timeout):
    signal.alarm(timeout)
    for descriptor, name in enumerate(STREAMS):
        with Path(folder, name).open("w" if descriptor else "r") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    _serve()
