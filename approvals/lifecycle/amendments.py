"""Amend a waiting plan: freeze a successor with other arguments, and put it in its place."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from django.contrib.auth.models import User

from approvals import actions
from approvals.authority import approvers
from approvals.lifecycle import admit, decide, propose, review, transitions
from approvals.lifecycle.review import Verdict
from approvals.lifecycle.transitions import NewPlan
from approvals.models import Plan
from approvals.statuses import Status
from effects import interface, seam
from effects.errors import InvalidInput, Refused

# Each amendment lengthens the chain that every later check of an approver must walk.
MAX_AMENDMENTS = 20
NOT_AMENDABLE = "A change cannot be amended. Decline it, and make another."


def amend(
    plan_id: str, person: User, digest: str, arguments: Mapping[str, Any], *, reason: str = ""
) -> Plan:
    """Supersede the plan by one with these arguments and fresh facts, and with no approvals."""
    old = decide.find(plan_id, person)
    return supersede(old, person, digest, draft_successor(old, person, arguments), reason=reason)


def draft_successor(old: Plan, person: User, arguments: Mapping[str, Any]) -> propose.Draft:
    """Freeze the plan that an amendment would make, so that it can be shown. Nothing is stored."""
    decide.refuse_part_of_a_sequence(old)
    if old.is_administrative:
        raise Refused("not_amendable", NOT_AMENDABLE)
    verdict = review.judge(transitions.unlocked(old, seam.now())) if old.open else None
    if not (verdict and verdict.chain and verdict.chain.open):
        raise decide.no_longer_waiting(admit.review_now(old))
    approvers.seat_to_decline(person, old, verdict.chain)
    root, _, suffix = old.id.partition("~")
    number = int(suffix.partition("-")[0] or 0) + 1
    if number > MAX_AMENDMENTS:
        raise Refused("too_many_amendments", "It has been amended too often. Decline it instead.")
    action = actions.named(old.action)
    files = old.document.attachments
    draft = propose.make_draft(old.id, old.delegation, action, arguments, old.note, files)
    plan = draft.plan
    if plan.digest == old.digest:
        raise InvalidInput("Nothing would change. Edit a value, or go back to the plan.")
    # No agent can choose an ID with a tilde. The digest keeps the provider key from being used
    # for other content, should the plan be amended differently after a restore.
    plan.id, plan.predecessor = f"{root}~{number}-{plan.digest[:8]}", old
    plan.amended_by = person
    return draft


def judge_successor(draft: propose.Draft) -> Verdict:
    """Work out who would have to approve a draft from `draft_successor`. Nothing is stored."""
    plan = copy(draft.plan)
    plan.created_at = plan.expires_at = now = seam.now()
    return review.judge(NewPlan(**vars(transitions.unlocked(plan, now))))


def supersede(
    old: Plan, person: User, digest: str, draft: propose.Draft, *, reason: str = ""
) -> Plan:
    """Put a draft from `draft_successor` in the plan's place, exactly as it was frozen."""
    propose.check_text(reason, "reason")
    successor = draft.plan
    with decide.under_lock("amend", old, digest, successor) as (locked, chain, _):
        approvers.seat_to_decline(person, locked.plan, chain)
        successor.private = locked.plan.private
        if interface.may_be_a_repeat(locked.plan.created_at):
            raise Refused(
                "restored",
                "A backup was restored, so this plan may have been sent already. An amendment "
                "would have a new key and could be a second effect. Approve it or decline it.",
            )
        name = person.get_username()
        detail = f"Amended by {name}. Operation {successor.operation_id} takes its place."
        locked.plan.decided_at = locked.now
        # First, so that the business key is free for the successor.
        locked.end(
            Status.SUPERSEDED, name, "amended", detail, successor=successor.id, why=reason.strip()
        )
        propose.record(NewPlan(**{**vars(locked), "plan": successor}), draft, actor=name)
        if successor.status == Status.DENIED:
            raise Refused(
                successor.reason or "denied",
                f"The amended plan would be denied, so nothing was changed. {successor.detail}",
            )
    return successor
