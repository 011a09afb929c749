"""Each admin's draft of the policy. It outlasts a session, and all of their tabs share it."""

from dataclasses import dataclass
from functools import cached_property

from django.contrib.auth.models import User

from approvals.authority import policies
from approvals.models import PolicyDraft, PolicyRevision
from approvals.policy import parsing
from approvals.policy.rules import Policy
from effects import canonical
from effects.errors import Refused

EMPTY = "\n"


@dataclass(frozen=True)
class Draft:
    author: User
    text: str
    based_on: int
    is_edited: bool  # If not, it is the active policy.

    @cached_property
    def policy(self) -> Policy:
        return parsing.parse(self.text)

    @property
    def digest(self) -> str:
        return canonical.digest(self.text)


def of(author: User) -> Draft:
    """Return the admin's draft or, once that has been activated, the active policy."""
    row = PolicyDraft.objects.filter(author=author).first()
    if row and not _was_activated(row):
        return Draft(author, row.text, row.based_on, is_edited=True)
    active = policies.active()
    try:
        policies.policy_of(active)
        text = active.text if active else EMPTY
    except parsing.PolicyError:
        text = EMPTY  # A policy that cannot be read denies everything, as an empty one does.
    return Draft(author, text, active.number if active else 0, is_edited=False)


def save_if_unchanged(draft: Draft, text: str) -> None:
    """Replace the draft's text. Raises `PolicyError`, or `Refused` if another tab came first."""
    text = parsing.normalise(text)
    parsing.parse(text)
    if text == draft.text:
        return
    if draft.is_edited:
        rows = PolicyDraft.objects.filter(author=draft.author, text=draft.text)
        saved = bool(rows.update(text=text))
    else:
        for row in filter(_was_activated, PolicyDraft.objects.filter(author=draft.author)):
            PolicyDraft.objects.filter(pk=row.pk, text=row.text, based_on=row.based_on).delete()
        values = {"text": text, "based_on": draft.based_on}
        _, saved = PolicyDraft.objects.get_or_create(author=draft.author, defaults=values)
    if not saved:
        raise Refused("conflict", "Your draft was changed in another tab just now. Try again.")


def discard(draft: Draft) -> None:
    PolicyDraft.objects.filter(author=draft.author, text=draft.text).delete()


def _was_activated(row: PolicyDraft) -> bool:
    """It can be activated long after its review, when another admin agrees."""
    since = PolicyRevision.objects.filter(number__gt=row.based_on)
    return since.filter(digest=canonical.digest(row.text)).exists()
