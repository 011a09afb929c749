"""What of a file can be shown on a page. Only its bytes decide, never its name.

A PDF is shown as pictures of its pages, since a phone's browser shows none inline and a desktop's
would run its scripts. The libraries that parse a file run in `decoder`, a process of its own.
"""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path

from effects.errors import CounterfoilError

PDF = "application/pdf"
#: No browser runs code in any of these pictures. SVG is not among them.
_SIGNATURES = {
    PDF: rb"%PDF-",
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}
# An ordinary page takes well under a second. The decoder also limits its own processor time.
TIMEOUT_SECONDS = 20
# An upload does without the count sooner than hold a thread. A reader would rather wait.
COUNT_WAIT_SECONDS, DRAW_WAIT_SECONDS = 2, 30

# Apart, so that no flood of uploads keeps an approver from reading.
_counting, _drawing = threading.Semaphore(2), threading.Semaphore(2)


class Busy(CounterfoilError):
    code = "busy"


class Undecodable(CounterfoilError):
    code = "undecodable"


def media_type(content: bytes) -> str | None:
    """Name the type that the content begins as, if it is one that can be shown."""
    matching = (name for name, start in _SIGNATURES.items() if re.match(start, content, re.DOTALL))
    return next(matching, None)


def count_pages(content: bytes) -> int | None:
    """Count the pages that can be shown: 1 for a sound picture. None if the server is too busy."""
    if (kind := media_type(content)) is None:
        return 0
    try:
        return int(_decode(content, _counting, COUNT_WAIT_SECONDS, "count", kind))
    except Undecodable:
        return 0
    except Busy:
        return None


def draw_page(content: bytes, number: int) -> bytes:
    """Draw a page of a PDF, counted from 1, as a PNG."""
    return _decode(content, _drawing, DRAW_WAIT_SECONDS, "draw", str(number))


def _decode(content: bytes, slots: threading.Semaphore, wait_seconds: int, *task: str) -> bytes:
    if not slots.acquire(timeout=wait_seconds):
        raise Busy("The server is busy with other files.")
    try:
        return subprocess.run(
            [sys.executable, "-B", "-P", Path(__file__).with_name("decoder.py"), *task],
            input=content,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},  # And so no secret.
            timeout=TIMEOUT_SECONDS,
            check=True,
        ).stdout
    except subprocess.CalledProcessError:
        raise Undecodable("It is damaged, locked or too complex, or has no such page.") from None
    except (subprocess.TimeoutExpired, OSError):
        raise Busy("The server could not decode it in time.") from None
    finally:
        slots.release()
