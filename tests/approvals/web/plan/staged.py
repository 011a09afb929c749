"""A rule with two stages, and a person for each of its groups."""

from types import SimpleNamespace

from effects.web.roles import Role

GROUPS = {"ana": "it", "ben": "site", "cleo": "cfo", "dev": "board"}


def staged(terms=""):
    return f"""
[[rule]]
name = "Transfers"
action = "transfer"
then = "ask"
{terms}

[[rule.stage]]
name = "Owners"
groups = '["it", "site"]'

[[rule.stage]]
name = "Finance"
group = "cfo"
fallback_group = "board"
fallback_seconds = 7200
"""


def add_cast(gateway):
    people = {name: gateway.person(name, Role.APPROVER, groups=[g]) for name, g in GROUPS.items()}
    gateway.activate(staged())

    def past_the_owners():
        plan = gateway.propose()
        gateway.approve(plan, people["ana"])
        gateway.approve(plan, people["ben"])
        return plan

    return SimpleNamespace(**people, past_the_owners=past_the_owners)
