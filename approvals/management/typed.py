"""Read a command's argument: a day, or either a text itself or the name of its file."""

import os
import re
import sys
from argparse import ArgumentTypeError
from contextlib import nullcontext
from datetime import date
from pathlib import Path

import webencodings
from django.core.management import CommandError

from effects.text import visible

MAX_FILE_BYTES = 4 * 1024 * 1024


def day(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise ArgumentTypeError("must be a day such as 2026-01-31") from None


def typed_or_saved(text: str) -> str:
    """Return the text itself, or what is in the file that it names."""
    is_a_file = os.path.isfile(text)  # noqa: PTH113 (pathlib raises for a long text)
    if not is_a_file and re.search(r"^[{\[]|^\d+$|\s", text):
        return text
    try:
        with nullcontext(sys.stdin.buffer) if text == "-" else Path(text).open("rb") as file:
            saved = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CommandError(visible(f"Cannot read {text}: {error.strerror}.")) from error
    if len(saved) > MAX_FILE_BYTES:
        raise CommandError(visible(f"{text} is longer than {MAX_FILE_BYTES:,} bytes."))
    try:
        return str(webencodings.decode(saved, "utf-8", "strict")[0])
    except UnicodeDecodeError:
        raise CommandError(visible(f"{text} is not UTF-8. Save it as UTF-8.")) from None
