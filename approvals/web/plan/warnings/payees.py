"""Warn of a payee that no person has approved, and of one that may pose as another."""

from collections.abc import Iterator, Sequence

from approvals.web.plan.warnings import names
from approvals.web.plan.warnings.records import History, Record
from approvals.web.plan.warnings.warning import PlanWarning
from effects.text import counted


def check(plan: Record, history: History) -> Iterator[PlanWarning]:
    if plan.payee is None or history.last_approved:
        return
    others = [each for each in history.other_payees if each.payee != plan.payee]
    if sharing := [each for each in others if _share_account(plan, each)]:
        detail = f"{plan.payee_account} is also the account of {_named(sharing)}."
        yield PlanWarning("shared_account", "Another payee's account", detail, "bad", basis=sharing)
    if similar := [each for each in others if _named_alike(plan, each)]:
        detail = f"{_named([plan])} could be taken for {_named(similar)}."
        if plan.payee_account and similar[0].payee_account and similar[0] not in sharing:
            detail += f" Its account is {plan.payee_account}, not {similar[0].payee_account}."
        yield PlanWarning("similar_payee", "Resembles a known payee", detail, "bad", basis=similar)
    if allowed := [each for each in history.latest if each.authorised]:
        detail = (
            f"Policy alone let through the last {counted(len(allowed), 'plan')} of this kind for "
            f"{plan.payee}."
        )
        title = "No person has approved this payee"
        yield PlanWarning("never_approved", title, detail, basis=allowed[:3])
    else:
        detail = f"No plan of this kind that you may read has been applied for {plan.payee}."
        declined = [each for each in history.of_payee if not each.live]
        yield PlanWarning("first_payee", "First time for this payee", detail, basis=declined)


def may_be_one(plan: Record, other: Record) -> bool:
    """Tell whether two payees may be two records of one firm."""
    return _share_account(plan, other) or _named_alike(plan, other)


def _share_account(plan: Record, other: Record) -> bool:
    account = names.plain_account(plan.payee_account)
    return bool(account) and account == names.plain_account(other.payee_account)


def _named_alike(plan: Record, other: Record) -> bool:
    return names.resemble(plan.payee_name, other.payee_name)


def _named(plans: Sequence[Record]) -> str:
    first, *rest = plans
    name = first.payee_name + ("" if first.payee_name == first.payee else f" ({first.payee})")
    return f"{name} and {counted(len(rest), 'other')}" if rest else name
