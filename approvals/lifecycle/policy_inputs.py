"""Build what the policy's rules match on from a stored plan, and check it against the bytes."""

from approvals import references
from approvals.authority.sequences import named
from approvals.errors import PlanAltered
from approvals.models import Delegation, Plan
from approvals.plans import Place, Role, stored_version
from approvals.policy.rules import PolicyInput
from effects.errors import InvalidInput


def of(plan: Plan, delegation: Delegation | None = None) -> PolicyInput:
    """Raises `PlanAltered` if the columns disagree with the bytes.

    A caller that has read the plan's delegation with its subject gives it, to save a query.
    """
    subject = (delegation or plan).subject.get_username()
    proposal, action = alone(plan, subject), plan.definition
    if not (plan.sequence and plan.amount_minor):
        return proposal
    others = [
        _summand(each, subject)
        for each in plan.sequence.members
        if (each.action, each.role) == (plan.action, plan.role) and each.id != plan.id
    ]
    return proposal.with_sum(others, action.money[0] if action and action.money else None)


def _summand(plan: Plan, subject: str) -> PolicyInput:
    try:
        return alone(plan, subject)
    except PlanAltered as error:
        why = f"It is summed with {named(plan)}, and it is that plan that is at fault."
        raise PlanAltered(f"{why} {error}") from error


def alone(plan: Plan, subject: str) -> PolicyInput:
    """Do as `of` does, without the other plans of its sequence."""
    document = plan.document
    arguments = references.known(plan.arguments_with_defaults, document.references)
    agrees = (document.action, stored_version(document)) == (plan.action, plan.version)
    place = plan.sequence and Place(plan.sequence.digest, plan.position or 0, Role(plan.role or ""))
    if document.sequence != place:
        raise PlanAltered("The plan's stored place in a sequence differs from its bytes.")
    if agrees and (action := plan.definition):
        try:
            amount = action.amount_of(arguments) or (None, None)
            payee = action.payee_of(arguments)
            agrees = (*amount, payee) == (plan.amount_minor, plan.currency, plan.payee)
        except InvalidInput:
            agrees = False
    if not agrees:
        raise PlanAltered("The plan's stored action, amount or payee differs from its bytes.")
    money = (plan.amount_minor, plan.currency)
    return PolicyInput(
        plan.action, plan.agent_id, arguments, *money, document.facts, plan.payee, subject
    )
