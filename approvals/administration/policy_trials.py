"""Show how a policy would decide a plan, and who would be asked. Nothing is recorded."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.utils.text import capfirst

from approvals import actions, plans, traits
from approvals.actions import Action
from approvals.administration import action_trials
from approvals.authority import chain_wording, delegations
from approvals.authority.chain import Progress
from approvals.lifecycle import review
from approvals.lifecycle.transitions import NewPlan
from approvals.models import Agent, Plan
from approvals.policy import wording
from approvals.policy.rules import Policy
from approvals.statuses import Status
from effects import canonical, seam
from effects.errors import InvalidInput


@dataclass(frozen=True)
class Asked:
    """Who could give the approvals that a stage needs from one group."""

    group: str | None
    people: list[str]


@dataclass(frozen=True)
class Step:
    name: str
    needs: str
    asked: list[Asked]
    fallback: str
    fallback_people: list[str]


@dataclass(frozen=True)
class Trial:
    summary: str
    subject: str
    facts: dict[str, Any]
    status: Status
    reason: str | None
    rule: str | None
    detail: str
    stages: list[Step]
    dead_end: str
    passkey: bool
    private: bool

    @property
    def outcome(self) -> str:
        words = {
            Status.APPROVED: "Sent without approval",
            Status.AWAITING_APPROVAL: "Needs approval",
        }
        return words.get(self.status, "Denied")

    def lines(self) -> Iterator[str]:
        yield self.summary
        yield f"{self.outcome}. {self.detail}"
        for number, step in enumerate(self.stages, 1):
            yield f"{number}. {step.name or 'Approval'}: {step.needs}"
            for each in step.asked:
                yield f"   {each.group or 'Asked'}: {', '.join(each.people) or 'nobody'}"
            if step.fallback:
                yield f"   {capfirst(step.fallback)}: {', '.join(step.fallback_people) or 'nobody'}"
        if self.passkey:
            yield "Each approval needs a passkey."
        if self.private:
            yield "The plan is private."
        if self.dead_end:
            yield self.dead_end


def run(policy: Policy, agent_name: str, action: Action, arguments: Any) -> Trial:
    """Read the facts and judge the plan, as if the agent proposed it now."""
    if action.read_only:
        raise InvalidInput(f"{action.name} only reads, and the policy judges writes", "action")
    plan = _unsaved_plan(agent_name, action, arguments)
    verdict = review.judge(NewPlan(plan, plan.created_at, plan.delegation, None, policy, None))
    rule, chain, detail = verdict.rule, verdict.chain, verdict.detail
    if chain and rule:
        cause = verdict.escalation[1] if verdict.escalation else ""
        detail = f'{cause} The rule "{rule.name}" takes it.'.strip()
    elif verdict.reason == "no_rule":
        detail = "No rule of the policy covers this."
    return Trial(
        actions.summary(plan.document),
        plan.delegation.subject.get_username(),
        dict(plan.document.facts),
        verdict.status,
        verdict.reason,
        rule.name if rule else None,
        detail,
        [_step(each) for each in chain.stages] if chain else [],
        chain_wording.dead_end(chain, verdict.expires_at) if chain and verdict.expires_at else "",
        bool(chain and rule and rule.passkey),
        verdict.private,
    )


def _unsaved_plan(agent_name: str, action: Action, arguments: Any) -> Plan:
    agent = Agent.objects.filter(name__iexact=canonical.storable(agent_name)).first()
    if agent is None:
        raise InvalidInput(f"there is none named {agent_name}", "agent")
    delegation, now = delegations.latest(agent.name), seam.now()
    document = action_trials.validated(action, arguments)
    complete = traits.of(action).with_defaults(document.arguments)
    amount_minor, currency = action.amount_of(complete) or (None, None)
    document = action_trials.with_facts(action, document)
    text = plans.freeze(document)
    return Plan(
        id=f"{agent.name}/",  # No stored plan has an empty operation ID.
        agent_id=agent.name,
        subject_id=delegation.subject_id,
        delegation=delegation,
        canonical=text,
        digest=canonical.digest(text),
        action=action.name,
        version=plans.stored_version(document),
        amount_minor=amount_minor,
        currency=currency,
        payee=action.payee_of(complete),
        created_at=now,
        expires_at=now,
    )


def _step(progress: Progress) -> Step:
    stage = progress.stage
    asked = [Asked(need.group, sorted(s.label for s in need.seats)) for need in progress.needs]
    spare = sorted(seat.label for seat in progress.fallback)
    return Step(stage.name, wording.needs(stage), asked, wording.fallback(stage), spare)
