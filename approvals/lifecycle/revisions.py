"""Activate a new policy revision, and have every open plan reviewed under it."""

from collections.abc import Mapping

from approvals import actions
from approvals.authority import locks
from approvals.authority.policies import active
from approvals.event_types import GatewayEvent
from approvals.history import POLICY
from approvals.lifecycle import transitions
from approvals.models import Plan, PolicyRevision
from approvals.policy import parsing
from effects import canonical, events, seam
from effects.contracts import check_name
from effects.errors import Refused


def activate(
    source: str | bytes,
    *,
    author: str,
    based_on: int | None = None,
    agreement: Mapping[str, object] | None = None,
) -> PolicyRevision:
    """Store the text as a new revision, even if it is unchanged.

    `based_on` is the revision that the author started from, or 0 if there was none.
    `agreement` names the plan and the admins who agreed to it, for the event.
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
            POLICY,
            GatewayEvent.POLICY_ACTIVATED,
            now,
            actor=author,
            revision=revision.number,
            digest=revision.digest,
            **agreement or {},
        )
        transitions.review_soon(Plan.objects.all(), now)
    return revision
