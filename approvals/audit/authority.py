"""The checks that a plan which was sent had the authority that its permit claims. Pure."""

from datetime import datetime, timedelta

from approvals import plans
from approvals.actions import PERMIT_GUARD
from approvals.audit import hash_chain
from approvals.audit.authority_history import AuthorityHistory
from approvals.audit.rebuild import Rebuilt
from approvals.audit.records import Record
from approvals.audit.report import Discrepancy, reading
from approvals.event_types import GatewayEvent
from approvals.passkeys import signatures
from approvals.policy.rules import PolicyInput, Rule, Then
from effects.events import OPERATION_PREFIX, timestamp


def check(stream: str, record: Record, rebuilt: Rebuilt, history: AuthorityHistory) -> None:
    """Check one operation's authority. `rebuild.compare` must have accepted its rows first."""
    _check_signatures(stream, rebuilt, history)
    name, permit = f"{stream}, permit", rebuilt.permit
    if not permit:
        if rebuilt.sends and (rebuilt.plan or rebuilt.operation["guard"] == PERMIT_GUARD):
            raise Discrepancy(str(rebuilt.sends[0]), "It was sent without a permit.")
        return
    plan = record["plans"][0]
    with reading(name):
        of_plan = {column: plan[column] for column in ("digest", "subject", "delegation")}
        hash_chain.compare(name, permit, of_plan, "the plan's is")
        _check_current(name, permit, permit["created_at"], history)
        _check_delegation(name, plan, history.delegations[permit["delegation"]])
        _check_approvals(stream, rebuilt, _recompute_rule(name, plan, rebuilt, history), history)
    if not rebuilt.operation:
        raise Discrepancy(name, "No operation was recorded with it.")
    sent = {"fingerprint": permit["digest"], "guard": PERMIT_GUARD}
    hash_chain.compare(f"{stream}, operation", rebuilt.operation, sent, "its permit calls for")
    for link in rebuilt.sends:
        _check_current(str(link), permit, link.at, history)


def _check_signatures(stream: str, rebuilt: Rebuilt, history: AuthorityHistory) -> None:
    nonces = set()
    for link in rebuilt.signed:
        name = str(link)
        with reading(name):
            signature = link.data["signature"]
            if (enrolment := history.passkey(signature["credential_id"], link.at)) is None:
                raise Discrepancy(name, "It is signed with a passkey that was not enrolled then.")
            approving = link.type == GatewayEvent.APPROVAL_GIVEN
            expected = signatures.decision(
                "approve" if approving else "decline",
                operation=stream.removeprefix(OPERATION_PREFIX),
                digest=rebuilt.plan["digest"],
                person=link.actor or "",
                expires_at=(link.data if approving else signature["statement"])["expires_at"],
            )
            signatures.check(signature, enrolment, expected)
            if signature["statement"]["nonce"] in nonces:
                raise Discrepancy(name, "Its signature is a copy of an earlier one.")
            nonces.add(signature["statement"]["nonce"])


def _check_current(name: str, permit: Record, at: str, history: AuthorityHistory) -> None:
    revision = permit["revision"]
    if not history.was_active(revision, at):
        raise Discrepancy(name, f"Policy revision {revision} was not the active one then.")
    if not history.was_in_force(permit["delegation"], at):
        raise Discrepancy(name, f"Delegation {permit['delegation']} was not in force then.")
    if at >= permit["expires_at"]:
        raise Discrepancy(name, "The permit had expired by then.")


def _check_delegation(name: str, plan: Record, delegation: Record) -> None:
    amount, limit = plan["amount_minor"], delegation["limit_minor"]
    within = None in (amount, limit) or (
        plan["currency"] == delegation["limit_currency"] and amount <= limit
    )
    if not (
        within
        and (delegation["agent"], delegation["subject"]) == (plan["agent"], plan["subject"])
        and plan["action"] in (delegation["actions"] or [plan["action"]])
    ):
        raise Discrepancy(name, f"Delegation {plan['delegation']} does not cover the plan.")


def _recompute_rule(name: str, plan: Record, rebuilt: Rebuilt, history: AuthorityHistory) -> Rule:
    """Run the permit's policy revision on the plan again, and return the rule that it gives."""
    permit = rebuilt.permit
    if (policy := history.policy(permit["revision"])) is None:
        raise Discrepancy(name, f"The text of policy revision {permit['revision']} is lost.")
    arguments = rebuilt.with_defaults(plans.thaw(plan["canonical"], plan["digest"]).arguments)
    proposal = PolicyInput(
        plan["action"], plan["agent"], arguments, plan["amount_minor"], plan["currency"]
    )
    rule = policy.rule_for(proposal)
    if rule is None or rule.then is Then.DENY:
        raise Discrepancy(name, f"Policy revision {permit['revision']} denies the plan.")
    escalated = bool(permit["approval_ids"] or plan["predecessor"])
    rule = policy.route_for(proposal, rule, escalated=escalated).rule
    hash_chain.compare(name, permit, {"rule": rule.name}, "the policy gives")
    return rule


def _check_approvals(stream: str, rebuilt: Rebuilt, rule: Rule, history: AuthorityHistory) -> None:
    plan, at = rebuilt.plan, rebuilt.permit["created_at"]
    hold = timedelta(seconds=rule.hold_seconds)
    used = {key: rebuilt.approvals[key] for key in rebuilt.permit["approval_ids"]}
    for key, approval in used.items():
        name = f"{stream}, approval {key}"
        person, seat = approval["person"], approval["seat"]
        hash_chain.compare(name, approval, {"digest": plan["digest"]}, "the plan's is")
        given_at = datetime.fromisoformat(approval["created_at"])
        hold_until = max(approval["hold_until"], timestamp(given_at + hold))
        if approval["revoked_at"] or not hold_until <= at < approval["expires_at"]:
            raise Discrepancy(name, "It was revoked, on hold or expired when it was used.")
        # Sends are checked against the permit's expiry, but only the approval's was signed.
        if rebuilt.permit["expires_at"] > approval["expires_at"]:
            raise Discrepancy(name, "The permit outlives it.")
        if {person, seat} & {plan["subject"], plan["amended_by"]}:
            raise Discrepancy(name, "It comes from the plan's subject, or from whoever amended it.")
        signature = approval["signature"]
        if rule.passkey and not (signature and history.passkey(signature["credential_id"], at)):
            raise Discrepancy(
                name, f'The rule "{rule.name}" needs it signed with a current passkey.'
            )
        if seat != person and not history.stood_in(person, seat, at):
            raise Discrepancy(name, f"{person} was not standing in for {seat} when it was used.")
    count = min(len({each[role] for each in used.values()}) for role in ("person", "seat"))
    if rule.then is Then.ASK and count < rule.quorum:
        raise Discrepancy(
            f"{stream}, permit",
            f'The rule "{rule.name}" needs {rule.quorum} of the approvers, and it had {count}.',
        )
