"""Read the active policy revision, or an earlier one."""

from functools import lru_cache
from typing import NamedTuple

from approvals.models import PolicyRevision
from approvals.policy import parsing
from approvals.policy.rules import Policy
from effects import canonical, sql
from effects.errors import NotFound


def active() -> PolicyRevision | None:
    return sql.last(PolicyRevision)


class InForce(NamedTuple):
    revision: PolicyRevision | None
    policy: Policy
    error: str | None


def in_force() -> InForce:
    """Read the active policy. One that cannot be read allows nothing, and `error` says why."""
    revision = active()
    try:
        return InForce(revision, policy_of(revision), None)
    except parsing.PolicyError as error:
        return InForce(revision, Policy(), str(error))


def find(number: int) -> PolicyRevision:
    if revision := PolicyRevision.objects.filter(number=number).first():
        return revision
    raise NotFound(f"There is no policy revision {number}.")


def policy_of(revision: PolicyRevision | None) -> Policy:
    """Raises `PolicyError` if the stored text has been changed or cannot be read."""
    return Policy() if revision is None else _read(revision.text, revision.digest)


@lru_cache(maxsize=8)
def _read(text: str, digest: str) -> Policy:
    if canonical.digest(text) != digest:
        raise parsing.PolicyError("The stored policy no longer matches its digest.")
    return parsing.parse(text)
