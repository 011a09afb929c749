"""Who is at the terminal."""

import getpass
import os

from effects.text import visible


def actor() -> str:
    """The operating system's user, whom events name as the author of a command's changes."""
    try:
        return visible(getpass.getuser())
    except (KeyError, OSError):  # A container may run as a user who has no name.
        return f"uid {os.getuid()}"
