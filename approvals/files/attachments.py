"""Checking what a proposal attaches, and that the stored files are still those of the plan."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from django.db.models import BinaryField
from django.db.models.functions import Cast

from approvals.errors import PlanAltered, TooLarge
from approvals.models import File, Plan
from approvals.plans import MAX_ATTACHMENTS
from effects import canonical
from effects.errors import InvalidInput
from effects.text import visible

MAX_NAME_CHARACTERS = 255
# Every review of a plan hashes its files, and holds the plan's locks meanwhile.
MAX_TOTAL_BYTES = 50 * 1024 * 1024
SHA256 = re.compile(r"[0-9a-f]{64}")


class Stored(NamedTuple):
    content: bytes
    pages: int | None


def load(agent_name: str, digests: Iterable[str]) -> dict[str, Stored]:
    """Read those of the agent's files that are there, by digest. They have not been checked."""
    files = File.objects.filter(agent_id=agent_name, sha256__in=list(digests))
    # SQLite lets a careless UPDATE leave text in the column, which its driver may fail to decode.
    rows = files.values_list("sha256", Cast("content", BinaryField()), "pages")
    return {sha256: Stored(bytes(content or b""), pages) for sha256, content, pages in rows}


def checked(agent_name: str, given: Sequence[Mapping[str, str]]) -> list[dict[str, str]]:
    """Return a proposal's attachments as its plan holds them, or refuse the first faulty one."""
    if not given:
        return []
    if len(given) > MAX_ATTACHMENTS:
        raise InvalidInput(f"has more than {MAX_ATTACHMENTS} files", "attachments")
    listed = [{"name": each["name"], "sha256": each["sha256"]} for each in given]
    for index, each in enumerate(listed):
        _check_name(each["name"], listed[:index], f"attachments.{index}.name")
        if not SHA256.fullmatch(each["sha256"]):
            raise InvalidInput("must be 64 lower-case hex digits", f"attachments.{index}.sha256")
    digests = [each["sha256"] for each in listed]
    files = File.objects.filter(agent_id=agent_name, sha256__in=digests)
    sizes = dict(files.values_list("sha256", "size"))
    if (total := sum(sizes.get(each, 0) for each in digests)) > MAX_TOTAL_BYTES:
        raise TooLarge(
            f"The attachments come to {total:,} bytes. The limit is {MAX_TOTAL_BYTES:,}."
        )
    stored = load(agent_name, digests)
    for index, sha256 in enumerate(digests):
        if sha256 not in stored:
            raise not_uploaded(index)
        if not _matches(stored[sha256], sha256):
            message = "names a stored file that no longer matches its digest. Upload it again"
            raise InvalidInput(message, f"attachments.{index}.sha256")
    return listed


def not_uploaded(index: int) -> InvalidInput:
    """Refuse in the same words whether the file never existed, has lapsed or is another agent's."""
    return InvalidInput(
        "names no file of this agent's. Upload it first: an unused file lapses after 24 hours",
        f"attachments.{index}.sha256",
    )


def fault(attachment: Mapping[str, str], stored: Stored | None) -> str:
    """Say why a stored file is not the one that a plan attaches, or return ""."""
    if stored and _matches(stored, attachment["sha256"]):
        return ""
    what = "no longer matches its digest" if stored else "is missing"
    return f'The attachment "{visible(attachment["name"])}" {what}.'


class Verifier:
    """Checks the files of several plans, and reads a file that they share only once."""

    def __init__(self) -> None:
        self._sound: set[tuple[str, str]] = set()

    def require_intact(self, plan: Plan) -> None:
        """Raise `PlanAltered` if a file of the plan is missing or has changed."""
        agent_name, listed = plan.agent_id, plan.document.attachments
        if new := [each for each in listed if (agent_name, each["sha256"]) not in self._sound]:
            stored = load(agent_name, (each["sha256"] for each in new))
            for each in new:
                if why := fault(each, stored.get(each["sha256"])):
                    raise PlanAltered(why)
                self._sound.add((agent_name, each["sha256"]))


def _matches(stored: Stored, sha256: str) -> bool:
    return hashlib.sha256(stored.content).hexdigest() == sha256


def _check_name(name: str, earlier: Sequence[Mapping[str, str]], field: str) -> None:
    if not name.strip() or len(name) > MAX_NAME_CHARACTERS:
        raise InvalidInput(f"must be 1 to {MAX_NAME_CHARACTERS} characters, not all spaces", field)
    canonical.encode(name, field)
    if any(name == each["name"] for each in earlier):
        raise InvalidInput("is the name of an earlier attachment", field)
