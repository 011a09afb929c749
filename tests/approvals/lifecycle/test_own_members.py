"""An action written for the first release may have members of any name that was free then."""

import pytest

import approvals
from approvals.audit import verification
from approvals.hints import Hints
from approvals.traits import Traits
from tests.approvals.agents.hosts import HttpHost
from tests.fixtures.gateway import Transfer

pytestmark = pytest.mark.django_db(transaction=True)

FIRST_MEMBERS = """
amount_of business_key contract describe description key_lifetime_seconds label local max_attempts
money payee payee_of provider_idempotency_guaranteed query read read_only recovery schema send
settle_within_seconds settles_itself timeout_seconds title unknown_outcome validate version
_means_of_recovery
"""
NAMES = [
    *(name for name in vars(Traits) if not name.startswith("_")),
    *("currency_of", "fixed_currency", "reads_destination", "recheck"),
    *Hints.model_fields,
    "warnings",
]


def its_own(*arguments):
    raise AssertionError("Counterfoil called a member that is not its own.")


def test_action_has_gained_only_its_two_public_members():
    members = {name for name in vars(approvals.Action) if not name.startswith("__")}
    assert members - set(FIRST_MEMBERS.split()) == {"business_key_exact", "recheck"}


@pytest.mark.parametrize("value", [its_own, True, 0, (5, 10)], ids=["method", "true", "0", "tuple"])
@pytest.mark.parametrize("on_instance", [False, True])
def test_members_named_like_later_hooks_are_left_alone(gateway, approver, value, on_instance):
    members = dict.fromkeys(NAMES, value)
    action = type("Old", (Transfer,), {"version": "2"} | ({} if on_instance else members))()
    vars(action).update(members if on_instance else {})
    approvals.register(action)

    listed = HttpHost(gateway.token).http.get("/api/v1/actions").json()["actions"]
    plan = gateway.propose()
    page = approver.get(plan.get_absolute_url())
    gateway.approve(plan)
    gateway.work()

    assert {each["source"] for each in listed} == {"python"}
    assert (page.status_code, plan.currency, len(action.effects)) == (200, "EUR", 1)
    assert not verification.of_database().problems


@pytest.mark.parametrize("name", ["precheck", "rechecks", "business_key_extra", "call_limits"])
def test_a_name_that_resembles_a_later_one_is_not_taken_for_a_slip(gateway, name):
    approvals.register(type("Old", (Transfer,), {"version": "2", name: its_own}))
    assert gateway.propose().version == "2"
