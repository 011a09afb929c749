"""The checks of the approvals that a permit used: their terms, and who gave them. Pure."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from approvals.audit import hash_chain, memberships, stages
from approvals.audit.authority_history import AuthorityHistory
from approvals.audit.rebuild import Rebuilt
from approvals.audit.report import Discrepancy, Evidence
from approvals.audit.tables import Record
from approvals.policy.rules import Route, Rule
from approvals.policy.stages import Decider, Stage
from effects.events import timestamp


def check(
    stream: str, rebuilt: Rebuilt, route: Route, history: AuthorityHistory
) -> Sequence[Evidence]:
    permit, used = rebuilt.permit, []
    policy_since = history.revisions[permit["revision"]]["created_at"]
    for key, row in rebuilt.approvals.items():
        if key in permit["approval_ids"]:
            name, approval = f"{stream}, approval {key}", row | {"role": rebuilt.roles[key]}
            _check_terms(name, approval, rebuilt, route.rule, history)
            stage = stages.of_approval(name, approval, route, policy_since)
            _check_role(name, approval, stage, rebuilt.plan)
            used.append((name, approval, stage))
    groups = stages.count(stream, route, used, rebuilt.plan["created_at"])
    return [
        _check_standing(name, approval, groups[name], history, policy_since)
        for name, approval, _ in used
    ]


def _check_terms(
    name: str, approval: Record, rebuilt: Rebuilt, rule: Rule, history: AuthorityHistory
) -> None:
    at = approval["consumed_at"]
    hash_chain.compare(name, approval, {"digest": rebuilt.plan["digest"]}, "the plan's is")
    if approval["why_void"] is not None:
        raise Discrepancy(name, "It was used, although it is void.")
    held_until = datetime.fromisoformat(approval["created_at"]) + timedelta(
        seconds=rule.hold_seconds
    )
    hold_until = max(approval["hold_until"], timestamp(held_until))
    if approval["revoked_at"] or not hold_until <= at < approval["expires_at"]:
        raise Discrepancy(name, "It was revoked, on hold or expired when it was used.")
    # Sends are checked against the permit's expiry, but only the approval's was signed.
    if rebuilt.permit["expires_at"] > approval["expires_at"]:
        raise Discrepancy(name, "The permit outlives it.")
    signature = approval["signature"]
    if rule.passkey and not (signature and history.passkey(signature["credential_id"], at)):
        raise Discrepancy(name, f'The rule "{rule.name}" needs it signed with a current passkey.')


def _check_role(name: str, approval: Record, stage: Stage, plan: Record) -> None:
    givers = {approval["person"], approval["seat"]}
    role = approval["role"] or Decider.APPROVER.value  # Earlier releases had no other.
    hash_chain.compare(name, {"role": role}, {"role": stage.role.value}, "its stage asks for")
    if stage.role is Decider.SUBJECT:
        if givers != {plan["subject"]}:
            raise Discrepancy(
                name, "It is a confirmation, and not by the plan's subject in person."
            )
    elif stage.role is Decider.ADMIN:
        if len(givers) > 1:
            raise Discrepancy(name, "It comes from a stand-in, who cannot act for an admin.")
    elif givers & {plan["subject"], plan["amended_by"]}:
        raise Discrepancy(name, "It comes from the plan's subject, or from whoever amended it.")


def _check_standing(
    name: str, approval: Record, groups: Sequence[str], history: AuthorityHistory, policy_since: str
) -> Evidence:
    """Check that what let its giver approve was theirs when it was given, and until it was used."""
    person, seat, role = approval["person"], approval["seat"], approval["role"]
    # Earlier releases asked only what was true at admission.
    period = (approval["created_at" if role else "consumed_at"], approval["consumed_at"])
    throughout = "from when it was given until it was used"
    if seat != person and not history.stood_in(person, seat, *period):
        raise Discrepancy(name, f"{person} was not standing in for {seat} {throughout}.")
    if role is None:
        return Evidence.OLDER
    needed = [(person, memberships.ACTIVE), (seat, memberships.ACTIVE)]
    needed += [] if role == Decider.SUBJECT else [(seat, memberships.in_role(role))]
    evidence, (given_at, used_at) = Evidence.PROVED, period
    for standing in map(memberships.in_group, groups):
        # To leave a group voids nothing while no policy asks for that group.
        if (
            given_at < policy_since
            and not history.held(seat, standing, given_at, used_at)
            and history.held(seat, standing, given_at, given_at)
            and history.held(seat, standing, policy_since, used_at)
        ):
            evidence = Evidence.EARLIER_BREAK
        else:
            needed.append((seat, standing))
    for who, standing in needed:
        if not history.held(who, standing, *period):
            if history.memberships.is_complete(who):
                raise Discrepancy(name, f"By the history, {who} was not {standing} {throughout}.")
            evidence = Evidence.OUTSIDE
    return evidence
