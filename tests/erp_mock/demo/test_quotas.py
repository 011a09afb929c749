import pytest
from django.db import DatabaseError, connection

from approvals.authority import chain
from approvals.models import Permit
from effects import InvalidInput
from effects.models import Operation
from erp_mock.demo.actions.quotas import MAX_QUOTA
from erp_mock.demo.models import Resource
from erp_mock.demo.scenarios import catalogue, quotas, runner
from erp_mock.demo.scenarios.quotas import FOUR, THREE, approve_three
from erp_mock.demo.scenarios.stage import admit, propose
from tests.erp_mock.client import uses_erp

pytestmark = uses_erp


def resources():
    return list(Resource.objects.values_list("id", "quota", "revision"))


def test_a_transfer_moves_the_quota_and_raises_both_revisions(stage):
    plan, _ = approve_three(stage)
    assert plan.summary == "Move 3 units of quota from pool to research"
    stage.work("runs it", "applied")
    assert resources() == [("pool", 7, 2), ("research", 5, 2), ("support", 0, 1)]


@pytest.mark.parametrize("reason", ["missing_resource", "stale", "insufficient", "overflow"])
def test_each_refusal_outranks_the_later_ones_uses_the_approval_and_is_replayed(stage, reason):
    pool, research = (Resource.objects.filter(id=name) for name in ("pool", "research"))
    causes = {
        "overflow": lambda: research.update(quota=MAX_QUOTA - 2),
        "insufficient": lambda: pool.update(quota=2),
        "stale": lambda: pool.update(revision=2),
        "missing_resource": research.delete,
    }
    plan, approval = approve_three(stage)
    original = list(Resource.objects.all())
    for name, cause in causes.items():
        cause()
        if name == reason:
            break
    before = resources()
    assert admit(plan.id) == "admitted"
    assert resources() == before
    approval.refresh_from_db()
    assert approval.consumed_at is not None

    for resource in original:
        resource.save()
    again, replayed = propose("transfer-1", "quota_transfer", THREE)
    assert (replayed, admit(plan.id)) == (True, "replayed")
    assert (again.status, again.reason) == ("not_applied", reason)
    assert quotas.quotas() == (10, 2)


def test_a_transfer_may_empty_one_resource_and_fill_the_other(stage):
    Resource.objects.filter(id="pool").update(quota=3)
    Resource.objects.filter(id="research").update(quota=MAX_QUOTA - 3)
    approve_three(stage)
    stage.work("runs it", "applied")
    assert quotas.quotas() == (0, MAX_QUOTA)


def test_a_receipt_that_cannot_be_written_rolls_back_the_approval_and_the_quotas(stage):
    plan, approval = approve_three(stage)

    def fail_the_receipt(execute, sql, params, many, context):
        if sql.startswith("INSERT") and "confirmed" in str(params):
            assert quotas.quotas() == (7, 5)
            raise DatabaseError("The disk is full.")
        return execute(sql, params, many, context)

    with connection.execute_wrapper(fail_the_receipt), pytest.raises(DatabaseError, match="full"):
        admit(plan.id)
    approval.refresh_from_db()
    assert (approval.consumed_at, quotas.quotas()) == (None, (10, 2))
    assert not (Operation.objects.exists() or Permit.objects.exists())
    assert (admit(plan.id), quotas.quotas()) == ("admitted", (7, 5))


def test_an_approval_shown_for_another_plan_still_admits_its_own(stage):
    plan, approval = approve_three(stage)
    other = stage.propose("transfer-2", "quota_transfer", FOUR)
    assert chain.defect(approval, other, stage.clock.now()).code == "approval_mismatch"
    assert admit(other.id) == "approval_missing"
    assert (admit(plan.id), quotas.quotas()) == ("admitted", (7, 5))


def test_sixteen_submissions_complete_once_on_the_database_under_test(stage):
    [scenario] = catalogue.select(["concurrent-duplicates"])
    assert runner.perform(scenario, stage)["committed_effect_count"] == 1


@pytest.mark.parametrize(
    ("field", "value"),
    [("src", "pool\n"), ("src", "nowhere"), ("dst", "pool"), ("amount", True), ("amount", 0)],
)
def test_a_bad_argument_is_named(stage, field, value):
    with pytest.raises(InvalidInput) as refusal:
        propose("one", "quota_transfer", THREE | {field: value})
    assert refusal.value.field == f"arguments.{field}"
