import pytest

from effects import seam
from effects.desk import groups
from tests.effects import rig
from tests.effects.desk.scenes import Scene, work

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("fake_clock")]


def grouped():
    return [
        (group.action, group.cause, [each.id for each in group.doubts])
        for group in groups.of(groups.doubts(seam.now()))
    ]


def test_operations_group_by_action_and_cause_with_the_largest_group_first(fake_clock):
    scene = Scene()
    scene.fail("before-commit", "late")
    scene.fail("rate-limit", "a", "b")
    scene.fail("schema-drift", "wrong")
    scene.claim("silent")
    scene.execute("done")
    rig.execute(scene.provider.contract("refund"), rig.raising(TimeoutError()))
    fake_clock.advance(31)
    largest, *others = grouped()
    assert largest == ("pay", "status_429", ["a", "b"])
    assert sorted(others) == [
        ("pay", "lease_lost", ["silent"]),
        ("pay", "postcondition_failed", ["wrong"]),
        ("pay", "timeout", ["late"]),
        ("refund", "timeout", ["refund:one"]),
    ]


def test_a_later_error_does_not_hide_an_earlier_attempt_in_doubt(fake_clock):
    scene = Scene(keys=True, max_attempts=3)
    for fault in ("after-commit-before-ack", "rate-limit", "outage"):
        scene.provider.inject(fault, times=1)
    scene.execute()
    for _ in range(2):
        fake_clock.advance(60)
        work()
    assert scene.calls() == ["send"] * 3
    assert grouped() == [("pay", "status_429+timeout", ["one"])]
    assert groups.label("status_429+timeout") == "The provider answered 429 + No reply in time"


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (
            OSError('The provider answered 502: {"request": "r-81", "note": "timed out"}'),
            "status_502",
        ),
        (OSError("No reply came: it took over 30 seconds"), "timeout"),
        (ConnectionResetError("Port 41234 was closed."), "ConnectionResetError"),
        (ConnectionResetError(), "ConnectionResetError"),
    ],
)
def test_a_cause_leaves_out_what_differs_between_operations(error, cause):
    rig.execute(Scene().contract, rig.raising(error))
    assert grouped() == [("pay", cause, ["one"])]
