"""Prints how the code on the path decides plans, for each policy in the JSON on standard input.

It runs under the first release and under the present code, so it imports nothing else of the tests.
"""

import json
import sys

from approvals.policy import parsing, rules

TERMS = ("name", "then", "group", "quorum", "passkey", "hold_seconds", "expires_seconds")


def as_the_first_release(policy, plan, escalated):
    matter = rules.Matter(**plan)
    rule = policy.rule_for(matter)
    if rule and rule.then == "allow" and escalated:
        rule = policy.asking_rule_for(matter, rule)
    asks = rule and rule.then == "ask"
    return rule, [([rule.group] if rule.group else [], rule.quorum, "approver")] if asks else []


def as_now(policy, plan, escalated):
    proposal = rules.PolicyInput(**plan)
    rule = policy.rule_for(proposal)
    if rule is None or rule.then == "deny":
        return rule, []
    route = policy.route_for(proposal, rule, escalated=escalated)
    return route.rule, [(each.groups, each.quorum, each.role) for each in route.stages]


def decisions(text, plans, decide):
    policy = parsing.parse(parsing.normalise(text))
    for plan in plans:
        caps = [vars(c) for c in policy.caps if c.covers(plan["action"], plan["currency"])]
        for escalated in (False, True):
            rule, stages = decide(policy, plan, escalated)
            terms = rule and {name: getattr(rule, name) for name in TERMS}
            yield {"rule": terms, "stages": stages, "caps": caps}


if __name__ == "__main__":
    decide = {"first": as_the_first_release, "now": as_now}[sys.argv[1]]
    cases = json.load(sys.stdin)
    json.dump([list(decisions(text, plans, decide)) for text, plans in cases], sys.stdout)
