"""Put a plan's warnings together, the gravest first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from django.contrib.auth.models import User

from approvals.authority import business_keys, policies, readers
from approvals.errors import PlanAltered
from approvals.lifecycle import disputes, policy_inputs, stranded
from approvals.lifecycle.disputes import Dispute
from approvals.models import Plan
from approvals.policy.rules import Policy
from approvals.web.plan import amendments, differences
from approvals.web.plan.state import PlanState
from approvals.web.plan.warnings import (
    amounts,
    contents,
    duplicates,
    facts,
    notes,
    payees,
    queries,
    splits,
    statements,
)
from approvals.web.plan.warnings.records import History, Record
from approvals.web.plan.warnings.warning import PlanWarning

_ESCALATIONS = {
    "amended": "Amended by a person",
    "cap_exceeded": "Over a cap",
    "restored": "Open in a restored backup",
    **disputes.TITLES,
    business_keys.AFTER_AN_UNDO: "Done before, and undone",
}


def for_plan(state: PlanState) -> list[PlanWarning]:
    """List the warnings of a plan that has just been judged afresh."""
    plan, escalation = state.plan, state.verdict.escalation
    [record] = queries.records_of([plan])
    history = queries.histories([record], state.person, state.now)[plan.id]
    dispute = disputes.of([plan]).get(plan.id)
    found = _warnings(plan, record, history, state.policy, state.now, escalation, dispute)
    warnings = [*_changed_by_amending(state), *(_with_repeated(state, each) for each in found)]
    # A plan keeps only its first reason for needing a person, which may not have been a cap.
    if escalation and escalation[0] != "cap_exceeded":
        over, title = [use for use in state.cap_uses if use.exceeded], _ESCALATIONS["cap_exceeded"]
        warnings += [PlanWarning("cap_exceeded", title, use.excess) for use in over]
    return warnings


def for_plans(plans: Sequence[Plan], reader: User, now: datetime) -> dict[str, list[PlanWarning]]:
    """List the warnings of many plans, by ID. That takes a few queries, however many they are."""
    if not plans:
        return {}
    policy = policies.in_force().policy
    records = queries.records_of(plans)
    histories, disputed = queries.histories(records, reader, now), disputes.of(plans)
    return {
        plan.id: _warnings(
            plan, record, histories[plan.id], policy, now, None, disputed.get(plan.id)
        )
        for plan, record in zip(plans, records, strict=True)
    }


def _warnings(
    plan: Plan,
    record: Record,
    history: History,
    policy: Policy,
    now: datetime,
    fresh_escalation: tuple[str, str] | None,
    dispute: Dispute | None,
) -> list[PlanWarning]:
    try:
        proposal = policy_inputs.of(plan)
    except PlanAltered as error:
        return [PlanWarning(error.code, "Altered", str(error), "bad")]
    if plan.is_administrative:  # This also keeps it out of batches, which show no diff.
        detail = "It changes who may do what. Read what it changes before you agree."
        return [PlanWarning("administrative", "An admin's change", detail)]
    escalation = fresh_escalation or (plan.escalation, plan.escalation_detail)
    repeats = list(duplicates.check(record, history))
    found = [
        *_stranded(plan),
        *_disputed(dispute),
        *contents.check(plan.definition, plan.document, plan.arguments_with_defaults),
        *statements.check(plan),
        *repeats,
    ]
    found += [
        *_escalation(*escalation, shown={each.code for each in found}),
        *facts.check(record, history, now),
        *payees.check(record, history),
        *amounts.check(record, history),
        # A double is no part of a split.
        *(() if repeats else splits.check(record, history, policy, proposal)),
        # An amended plan keeps the note that the agent wrote for the amount before.
        *(() if plan.predecessor_id else notes.check(record)),
    ]
    return sorted(found, key=lambda each: each.tone != "bad")


def _stranded(plan: Plan) -> Iterator[PlanWarning]:
    if refusal := stranded.refusal(plan):
        yield PlanWarning("not_registered", "No action can send it", refusal.message, "bad")


def _disputed(dispute: Dispute | None) -> Iterator[PlanWarning]:
    if dispute:
        yield PlanWarning(dispute.code, disputes.TITLES[dispute.code], dispute.detail, "bad")


def _escalation(code: str | None, detail: str, shown: set[str]) -> Iterator[PlanWarning]:
    if not code or code in shown:
        return
    if code == "look_alike_unknown":
        detail = "The outcome of an operation just like it was unknown when this was judged."
        yield PlanWarning(code, "A look-alike was in doubt", detail)
    elif code == business_keys.ESCALATION:
        yield PlanWarning(code, "A repeat from before the business key changed", detail, "bad")
    else:
        yield PlanWarning(code, _ESCALATIONS.get(code, "Sent to a person"), detail)


def _with_repeated(state: PlanState, warning: PlanWarning) -> PlanWarning:
    """Link the plan that this one repeats. That takes queries of its own, so lists leave it out."""
    other = (
        business_keys.repeated_by(state.plan) if warning.code == business_keys.ESCALATION else None
    )
    if other and readers.may_read(state.person, other, state.now):
        return replace(warning, other=queries.records_of([other])[0])
    return warning


def _changed_by_amending(state: PlanState) -> Iterator[PlanWarning]:
    """Keep a changed fact in view after an amendment has taken it in, however many follow."""
    steps = [each for each in reversed(amendments.leading_to(state.plan)) if not each.altered]
    changed = [
        (step, change)
        for step in steps
        for change in differences.between(step.old.document.facts, step.new.document.facts)
    ]
    if changed:
        detail = " ".join(change.sentence for _, change in changed)
        if not all(step.is_shown_to(state.person, state.now) for step, _ in changed):
            detail = "The earlier plan is private. Check this plan's facts before you approve."
        # Another payee is expected to have other facts.
        tone = "bad" if any(step.old.payee == step.new.payee for step, _ in changed) else "warn"
        title = "A fact is not as it was before the plan was amended"
        yield PlanWarning("amended_facts", title, detail, tone)
