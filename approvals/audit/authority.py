"""The checks that a plan which was sent had the authority that its permit claims. Pure."""

from collections.abc import Sequence
from contextlib import suppress

from approvals import plans, references
from approvals.actions import PERMIT_GUARD
from approvals.audit import administration, hash_chain, used_approvals
from approvals.audit.authority_history import AuthorityHistory
from approvals.audit.rebuild import Rebuilt
from approvals.audit.report import Discrepancy, Evidence, reading
from approvals.audit.sequences import Member
from approvals.audit.tables import Record
from approvals.event_types import GatewayEvent
from approvals.passkeys import signatures
from approvals.policy.rules import PolicyInput, Route, Rule, RuleFailed, Then
from approvals.policy.stages import Decider
from effects import canonical
from effects.events import OPERATION_PREFIX

_POLICY_COLUMNS = ("action", "agent", "subject", "amount_minor", "currency", "payee")


def check(
    stream: str,
    record: Record,
    rebuilt: Rebuilt,
    history: AuthorityHistory,
    whole: Sequence[Member] = (),
) -> Sequence[Evidence]:
    """Check one operation's authority. `rebuild.compare` must have accepted its rows first.

    `whole` is its sequence, if it has one.
    Return how far the history bears out each approval that was used.
    """
    _check_signatures(stream, rebuilt, history)
    name, permit = f"{stream}, permit", rebuilt.permit
    if not permit:
        if rebuilt.sends and (rebuilt.plan or rebuilt.operation["guard"] == PERMIT_GUARD):
            raise Discrepancy(str(rebuilt.sends[0]), "It was sent without a permit.")
        return []
    plan = record["plans"][0]
    with reading(name):
        of_plan = {column: plan[column] for column in ("digest", "subject", "delegation")}
        hash_chain.compare(name, permit, of_plan, "the plan's is")
        _check_current(name, rebuilt, permit["created_at"], history)
        others = [
            _policy_input(each.row, each.rebuilt)
            for each in whole
            if each.stream != stream and each.row["role"] == plan["role"]
        ]
        amount_argument = rebuilt.proposal.get("amount_argument")
        proposal = _policy_input(plan, rebuilt).with_sum(others, amount_argument)
        summed = plan | {"amount_minor": proposal.parts[-1].amount_minor}
        _check_delegation(name, summed, history.delegations[permit["delegation"]])
        evidence = _check_approvals(stream, proposal, rebuilt, history)
    if not rebuilt.operation:
        raise Discrepancy(name, "No operation was recorded with it.")
    fingerprint = canonical.digest(plans.as_sent(plan["canonical"], permit["passed"]))
    sent = {"fingerprint": fingerprint, "guard": PERMIT_GUARD}
    hash_chain.compare(f"{stream}, operation", rebuilt.operation, sent, "its permit calls for")
    for link in rebuilt.sends:
        _check_current(str(link), rebuilt, link.at, history)
    return evidence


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
                stage=link.data.get("stage") if approving else None,
            )
            signatures.check(signature, enrolment, expected)
            if signature["statement"]["nonce"] in nonces:
                raise Discrepancy(name, "Its signature is a copy of an earlier one.")
            nonces.add(signature["statement"]["nonce"])


def _check_current(name: str, rebuilt: Rebuilt, at: str, history: AuthorityHistory) -> None:
    permit, revision = rebuilt.permit, rebuilt.permit["revision"]
    # The authority of an administrative plan is its admins'. Its delegation is never in force.
    delegated = not administration.is_administrative(rebuilt.plan)
    if not history.was_active(revision, at):
        raise Discrepancy(name, f"Policy revision {revision} was not the active one then.")
    if delegated and not history.was_in_force(permit["delegation"], at):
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


def _policy_input(plan: Record, rebuilt: Rebuilt) -> PolicyInput:
    document = plans.thaw(plan["canonical"], plan["digest"])
    return PolicyInput(
        arguments=references.known(rebuilt.with_defaults(document.arguments), document.references),
        facts=document.facts,
        **{column: plan[column] for column in _POLICY_COLUMNS},
    )


def _check_approvals(
    stream: str, proposal: PolicyInput, rebuilt: Rebuilt, history: AuthorityHistory
) -> Sequence[Evidence]:
    name = f"{stream}, permit"

    def by_route(escalated: bool | None) -> Sequence[Evidence]:
        route = _recompute_route(name, proposal, rebuilt, history, escalated)
        hash_chain.compare(name, rebuilt.permit, {"rule": route.rule.name}, "the policy gives")
        return used_approvals.check(stream, rebuilt, route, history)

    if not proposal.summed:
        return by_route(None)
    # Under two rules, an approver is no sign of an escalation: either rule may have asked. One that
    # no event names is still possible, and its route asks for all that the plain one does.
    try:
        return by_route(rebuilt.escalated)
    except Discrepancy:
        with suppress(Discrepancy):
            return by_route(True)
        raise


def _recompute_route(
    name: str,
    proposal: PolicyInput,
    rebuilt: Rebuilt,
    history: AuthorityHistory,
    escalated: bool | None,
) -> Route:
    """Run the permit's policy revision on the plan again, and return the route that it gives."""
    permit = rebuilt.permit
    if (policy := history.policy(permit["revision"])) is None:
        raise Discrepancy(name, f"The text of policy revision {permit['revision']} is lost.")
    if administration.is_administrative(rebuilt.plan):
        return administration.route(name, policy, rebuilt)
    denial = f"Policy revision {permit['revision']} denies the plan."
    try:
        rule = policy.rule_for(proposal)
        if rule is None or rule.then is Then.DENY:
            raise Discrepancy(name, denial)
        escalated = _was_escalated(rebuilt, rule) if escalated is None else escalated
        return policy.route_for(proposal, rule, escalated=escalated)
    except RuleFailed as error:
        raise Discrepancy(name, f"{denial} {error}") from None


def _was_escalated(rebuilt: Rebuilt, rule: Rule) -> bool:
    """Say whether the plan needed an approver, where its rule asks for none.

    A review's event has one reason, which may be another. Its quorum then shows the escalation.
    """
    roles = {rebuilt.roles[key] for key in rebuilt.permit["approval_ids"]}
    own_quorum = 1 if rule.then is Then.CONFIRM else 0
    asked_more = rebuilt.plan.get("quorum", 0) > own_quorum
    return rebuilt.escalated or asked_more or bool(roles - {Decider.SUBJECT})
