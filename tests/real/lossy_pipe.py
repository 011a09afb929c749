"""A proxy for an MCP server on stdio: `lossy_pipe.py MARKER COMMAND...`.

While the file MARKER holds a tool's name, it delivers a call to that tool, waits for the reply and
hangs up instead of passing it on. It removes the file as it does so.
"""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path


def main(marker, command):
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    doomed = []

    def forward():
        with open(0, "rb", closefd=False) as requests:
            for line in requests:
                request = json.loads(line)
                with suppress(FileNotFoundError):
                    if request.get("params", {}).get("name") == marker.read_text():
                        doomed.append(request["id"])
                server.stdin.write(line)
        server.stdin.close()

    threading.Thread(target=forward, daemon=True).start()
    for line in server.stdout:
        if json.loads(line).get("id") in doomed:
            marker.unlink()
            server.kill()
            return
        sys.stdout.buffer.write(line)
        sys.stdout.flush()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
