"""What the pages that refresh themselves share."""

from collections.abc import Callable
from typing import Any

from effects import canonical

MAX_READINGS = 3


def mark(values: object) -> str:
    """Return a short digest, which a poll sends back to say what its page shows."""
    return canonical.digest(repr(values))[:16]


def read_steadily(
    version_now: Callable[[], str], read: Callable[[], dict[str, Any]]
) -> dict[str, Any]:
    """Read a page's context with its `version`, and read it again if that changed meanwhile."""
    version = version_now()
    for _ in range(MAX_READINGS):
        context = {**read(), "version": version}
        if (version := version_now()) == context["version"]:
            break
    return context
