"""Activating a policy, and reading the active one."""

from functools import lru_cache

from approvals import actions
from approvals.authority import locks, transitions
from approvals.models import Plan, PolicyRevision
from approvals.policy import parsing
from approvals.policy.rules import Policy
from effects import canonical, events, seam, sql
from effects.contracts import check_name
from effects.errors import NotFound, Refused

STREAM = "policy"


def active() -> PolicyRevision | None:
    return sql.last(PolicyRevision)


def find(number: int) -> PolicyRevision:
    if revision := PolicyRevision.objects.filter(number=number).first():
        return revision
    raise NotFound(f"There is no policy revision {number}.")


def policy_of(revision: PolicyRevision | None) -> Policy:
    """Raises `PolicyError` if the stored text has been changed or cannot be read."""
    return Policy() if revision is None else _read(revision.text, revision.digest)


def activate(source: str | bytes, *, author: str, based_on: int | None = None) -> PolicyRevision:
    """Make a new revision, even of the same text. Every open plan is then reviewed again.

    `based_on` is the revision that the author started from, or 0 if there was none.
    """
    check_name(author, "author")
    text = parsing.normalise(source)
    parsing.parse(text, actions.current())
    with seam.commit("activate_policy"):
        locks.to_change_policy_or_people()
        now, latest = seam.now(), active()
        number = latest.number if latest else 0
        if latest and based_on not in (None, number):
            raise Refused(
                "policy_changed",
                f"{latest.author} activated revision {number} while you were editing.",
            )
        revision = PolicyRevision.objects.create(
            number=number + 1,
            text=text,
            digest=canonical.digest(text),
            author=author,
            created_at=now,
        )
        events.append(
            STREAM,
            "policy_activated",
            now,
            actor=author,
            revision=revision.number,
            digest=revision.digest,
        )
        transitions.review_soon(Plan.objects.all(), now)
    return revision


@lru_cache(maxsize=8)
def _read(text: str, digest: str) -> Policy:
    if canonical.digest(text) != digest:
        raise parsing.PolicyError("The stored policy no longer matches its digest.")
    return parsing.parse(text)
