"""Storing an agent's files within its quota, keeping those that plans attach, deleting the rest.

Each of the three holds the lock on the agent's files, so a file is never deleted under a proposal.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial

from django.db.models import QuerySet, Sum
from django.db.models.functions import Greatest

from approvals import conf
from approvals.authority import delegations
from approvals.errors import QuotaExceeded
from approvals.files import attachments, previews
from approvals.models import Agent, File, Plan
from approvals.outbound import reads
from effects import seam
from effects.errors import InvalidInput
from effects.interface import Job, Search

#: How long an upload counts against the quota, and how long it waits to be attached.
DAY = timedelta(hours=24)
# A smaller file counts as this much, so that the quota also bounds the number of rows.
MIN_CHARGE_BYTES = 16 * 1024
LANE = "(files)"


def store(agent: Agent, content: bytes) -> tuple[str, bool]:
    """Store a file. Return its digest, and whether the agent had it already."""
    if not content:
        raise InvalidInput("The file is empty. Nothing was stored.")
    sha256 = hashlib.sha256(content).hexdigest()
    same = File.objects.filter(agent=agent, sha256=sha256)
    pages = same.values_list("pages", flat=True).first()
    if pages is None:
        if not same.exists():  # Before the costly part. It is checked again under the lock.
            _require_room(agent, len(content), seam.now())
        reads.release_connection()
        pages = previews.count_pages(content)
    with seam.commit("store_file"):
        _lock([agent.name])
        now = seam.now()
        if stored := attachments.load(agent.name, [sha256]).get(sha256):
            if (stored.content, stored.pages) != (content, pages):  # This mends a damaged one.
                same.update(content=content, size=len(content), pages=pages)
            same.filter(attached=False).update(uploaded_at=now)
        else:
            _require_room(agent, len(content), now)
            File.objects.create(
                agent=agent,
                sha256=sha256,
                size=len(content),
                pages=pages,
                uploaded_at=now,
                content=content,
            )
    return sha256, stored is not None


def keep(plans: Sequence[Plan]) -> None:
    """Keep new plans' files for good. Call it once in their commit, after all other locks."""
    plans = [plan for plan in plans if plan.document.attachments]
    if plans:
        _lock(plan.agent_id for plan in plans)
    for plan in plans:
        digests = [each["sha256"] for each in plan.document.attachments]
        files = File.objects.filter(agent_id=plan.agent_id, sha256__in=digests)
        present = set(files.values_list("sha256", flat=True))
        for index, sha256 in enumerate(digests):
            if sha256 not in present:
                raise attachments.not_uploaded(index)
        files.filter(attached=False).update(attached=True)


def due(search: Search) -> Iterator[Job]:
    """Give the worker the unused files to delete, one to a commit."""
    for key, agent_name in _lapsed(search.now).values_list("id", "agent")[: search.limit]:
        yield Job(LANE, f"file {key}", partial(_delete_if_lapsed, key, agent_name))


def _delete_if_lapsed(key: int, agent_name: str) -> None:
    with seam.commit("delete_file"):
        _lock([agent_name])
        _lapsed(seam.now()).filter(id=key).delete()


def _lapsed(now: datetime) -> QuerySet[File]:
    # `attached=False` becomes `NOT attached`, for which SQLite would scan the table.
    return File.objects.filter(attached__in=[False], uploaded_at__lte=now - DAY)


def _require_room(agent: Agent, size: int, now: datetime) -> None:
    """Only the last day counts, so the files of earlier plans never lock an agent out."""
    if lapsed := delegations.lapse(delegations.latest(agent.name), now):
        raise lapsed
    recent = File.objects.filter(agent=agent, uploaded_at__gt=now - DAY)
    used = recent.aggregate(used=Sum(Greatest("size", MIN_CHARGE_BYTES), default=0))["used"]
    megabytes = conf.settings.FILE_QUOTA_MB
    if used + max(size, MIN_CHARGE_BYTES) > megabytes * 1024 * 1024:
        raise QuotaExceeded(
            f"This agent's quota is {megabytes:,} MiB of files in any 24 hours, and it has used "
            f"{used:,} bytes. Nothing was stored. Try later, or ask an admin to raise the quota."
        )


def _lock(agent_names: Iterable[str]) -> None:
    seam.lock(f"files:{name}" for name in agent_names)
