"""Who the admins are, and how many of them must agree to a change."""

from django.contrib.auth.models import User
from django.db.models import QuerySet

from approvals.authority import accounts, policies
from approvals.policy.rules import Route, Rule, Then
from approvals.policy.stages import Decider, Stage
from effects.web.roles import Role

RULE = "Administration"
EXPIRES_SECONDS = 7 * 86_400


def active() -> QuerySet[User]:
    return accounts.in_role(Role.ADMIN)


def able_to_sign_in() -> list[User]:
    # Someone who has signed in without a password has another way in, such as single sign-on.
    return [admin for admin in active() if admin.has_usable_password() or admin.last_login]


def must_agree() -> bool:
    """Say whether changes wait for a quorum. A policy that cannot be read does not lift one."""
    revision, policy, error = policies.in_force()
    unreadable = revision.text if revision and error else ""
    return policy.admin_quorum is not None or "administration" in unreadable


def quorum() -> int | None:
    """Return the active policy's quorum, if it has one that can be read."""
    return policies.in_force().policy.admin_quorum


def route(quorum: int) -> Route:
    """The route of every administrative plan."""
    rule = Rule(RULE, Then.ASK, quorum=quorum, expires_seconds=EXPIRES_SECONDS, private=True)
    return Route(rule, (Stage(RULE, quorum=quorum, role=Decider.ADMIN),))
