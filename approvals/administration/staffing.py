"""Warnings for a policy that needs more approvers than there are, or names a missing agent."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.contrib.auth import get_user_model

from approvals.models import Agent, Delegation
from approvals.policy.lint import title
from approvals.policy.rules import Policy, Rule, Then
from approvals.policy.wording import count
from effects.web.roles import Role


def warnings(policy: Policy) -> list[str]:
    return [*of_approvers(policy), *_of_agents(policy)]


def of_approvers(policy: Policy) -> list[str]:
    approvers = get_user_model()._default_manager.filter(
        is_active=True, groups__name=Role.APPROVER.group_name
    )
    members = defaultdict(set)
    # Through a subquery: the filter's own join would yield the role's group and no other.
    everyone = get_user_model()._default_manager.filter(pk__in=approvers)
    for key, group in everyone.values_list("pk", "groups__name"):
        members[group].add(key)
    live = list(Delegation.objects.filter(revoked_at=None).select_related("subject").order_by("id"))
    return [
        f"{title(number, rule)} {problem}"
        for number, rule in enumerate(policy.rules, 1)
        if rule.then is Then.ASK
        for problem in _too_few(rule, members[rule.group or Role.APPROVER.group_name], live)
    ]


def _of_agents(policy: Policy) -> Iterator[str]:
    agents = {agent.name.lower(): agent for agent in Agent.objects.all()}
    for number, rule in enumerate(policy.rules, 1):
        for name in rule.agents:
            if (agent := agents.get(name.lower())) is None:
                yield f'{title(number, rule)} names the agent "{name}", which does not exist.'
            elif agent.revoked_at:
                yield f'{title(number, rule)} names the agent "{name}", which is revoked.'


def _too_few(rule: Rule, members: set[Any], live: list[Delegation]) -> Iterator[str]:
    needs = f"needs {count(rule.quorum, 'approval')}"
    has = f'the group "{rule.group}" has' if rule.group else "this installation has"
    staff = f"{needs}, but {has} {count(len(members), 'active approver')}"
    if len(members) < rule.quorum:
        yield f"{staff}."
    elif len(members) == rule.quorum:
        for each in live:
            delegated = not rule.actions or any(map(each.covers, rule.actions))
            if each.subject_id in members and delegated and rule.covers_agent(each.agent_id):
                yield (
                    f"{staff}, and {each.subject.get_username()} may not approve "
                    f"what their own agent {each.agent_id} proposes."
                )
