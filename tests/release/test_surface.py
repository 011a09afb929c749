import re
from pathlib import Path

from tests.release import surface

PAGE = Path(__file__).parents[2] / "docs/compatibility.md"


def test_the_public_surface_is_the_one_that_was_pinned():
    """A line may be added or widened on purpose. One that goes or narrows breaks a program."""
    assert surface.lines() == surface.PINNED.read_text().splitlines()


def test_the_docs_list_every_public_name_and_command():
    words = set(re.findall(r"[\w-]+", PAGE.read_text()))
    names = {name for package in surface.PACKAGES for name in surface.exports(package)}
    commands = {line.split()[1] for line in surface.commands()}
    assert (names | commands) - words == set()
