"""An outage of a provider costs approved plans nothing but time."""

from collections import Counter
from itertools import pairwise

import pytest

import approvals
from approvals import actions
from approvals.lifecycle import admit, propose
from approvals.models import Permit, Plan
from effects import NotSent, OutcomeProbeResult, ProbeStatus, TryLater, registry, seam
from effects.contracts import AttemptOutcome
from effects.ledger import pauses, rests
from effects.ledger.values import Outcome
from effects.models import Attempt, Event, Incident, Rest
from effects.running import queues
from tests.effects import rig

pytestmark = pytest.mark.django_db(transaction=True)

DAY, HOUR = 86_400, 3600
ALLOW_ALL = 'rule = [{ name = "All", then = "allow", expires_seconds = 86400 }]'
KEYED = {
    "provider_idempotency_guaranteed": True,
    "key_lifetime_seconds": DAY,
    "settle_within_seconds": 2 * HOUR,
}


class Unavailable(Exception):
    """A 503, or a 429 that the action does not declare. The request may have been applied."""

    def __init__(self, retry_after=None):
        self.retry_after = retry_after


class Pay(approvals.Action):
    name = "pay"

    class Arguments(approvals.Arguments):
        number: int

    def __init__(self):
        self.trouble = None  # What every call raises.
        self.calls, self.effects = [], Counter()

    def send(self, plan, idempotency_key):
        self.calls.append(seam.world.time)
        if self.trouble:
            raise self.trouble
        self.effects[plan.arguments["number"]] += 1
        return {}


class Scene:
    def __init__(self, gateway, clock, **terms):
        self.gateway, self.clock, self.start = gateway, clock, clock.now()
        self.provider = approvals.register(type("Pay", (Pay,), terms)())
        self.numbers = iter(range(10_000))

    def propose(self, count=1):
        for _, number in zip(range(count), self.numbers, strict=False):
            propose.propose(self.gateway.agent, f"p{number}", "pay", {"number": number})

    def run(self, seconds, step=1):
        self.gateway.work()
        for _ in range(seconds // step):
            self.clock.advance(step)
            self.gateway.work()

    def seconds_of_calls(self):
        return [(time - self.start).total_seconds() for time in self.provider.calls]

    def statuses(self):
        return Counter(Plan.objects.values_list("status", flat=True))


@pytest.fixture
def scene(gateway, fake_clock):
    gateway.activate(ALLOW_ALL)
    return lambda **terms: Scene(gateway, fake_clock, **terms)


@pytest.mark.parametrize(
    "count",
    [pytest.param(30, marks=pytest.mark.extended), pytest.param(500, marks=pytest.mark.slow)],
)
@pytest.mark.parametrize(
    ("trouble", "terms"),
    [(NotSent("Refused."), {}), (TryLater("429"), {"max_attempts": 1}), (Unavailable(), KEYED)],
    ids=["refused", "try later", "503 under a key"],
)
def test_after_an_hour_of_outage_every_plan_is_applied_once(scene, trouble, terms, count):
    scene = scene(**terms)
    scene.propose(count)
    scene.provider.trouble = trouble
    scene.run(HOUR, step=30)
    during = scene.seconds_of_calls()
    scene.provider.trouble = None
    scene.run(60, step=30)

    assert scene.statuses() == {"applied": count}
    assert scene.provider.effects == Counter(range(count))
    assert not Event.objects.filter(type="quarantined").exists()
    assert not (Incident.objects.exists() or Rest.objects.exists())
    assert max(later - earlier for earlier, later in pairwise(during)) <= 30
    assert len(during) < 160


@pytest.mark.extended
def test_plans_wait_unadmitted_and_so_survive_a_change_of_policy(scene, gateway):
    scene = scene()
    scene.propose(30)
    scene.provider.trouble = NotSent()
    scene.run(600, step=30)
    waiting = Plan.objects.filter(status="approved")
    assert Permit.objects.count() + waiting.count() == 30
    assert waiting.count() >= 14
    assert admit.admit(waiting[0].id).code == "resting"
    unadmitted = waiting.count()
    gateway.activate(f"{ALLOW_ALL}\n# Changed.")
    scene.provider.trouble = None
    scene.run(60, step=30)
    assert scene.statuses() == {"applied": unadmitted, "not_applied": 30 - unadmitted}


def test_a_plan_is_tried_until_it_expires_and_no_longer(scene, gateway):
    gateway.activate(ALLOW_ALL.replace("86400", "900"))
    scene = scene(max_attempts=2)
    scene.propose()
    scene.provider.trouble = NotSent()
    scene.run(870, step=30)
    assert (scene.statuses(), rests.in_force()) == ({"in_progress": 1}, [])
    scene.run(60, step=30)
    assert scene.statuses() == {"not_applied": 1}
    assert 870 <= scene.seconds_of_calls()[-1] < 900


def test_a_declared_count_bounds_the_attempts_in_doubt(scene):
    scene = scene(**KEYED, max_attempts=8)
    scene.propose()
    scene.provider.trouble = Unavailable()
    scene.run(600, step=30)
    assert (scene.statuses(), len(scene.provider.calls)) == ({"quarantined": 1}, 8)


def test_with_no_count_resends_end_with_the_life_of_the_key(scene):
    scene = scene(**KEYED | {"key_lifetime_seconds": 600})
    scene.propose()
    scene.provider.trouble = Unavailable()
    scene.run(600, step=30)
    assert scene.statuses() == {"quarantined": 1}
    assert 540 <= scene.seconds_of_calls()[-1] < 570  # A send may take 30 seconds.


@pytest.mark.parametrize(
    ("trouble", "in_doubt"), [(Unavailable(20), 8), (TryLater(retry_after=20), 0)], ids=repr
)
def test_nothing_is_sent_inside_a_retry_after(scene, trouble, in_doubt):
    scene = scene()
    scene.propose(40)
    scene.provider.trouble = trouble
    rig.work_in_this_thread()
    scene.provider.trouble = None
    [rest] = rests.in_force()
    assert (rest.destination, (rest.until - scene.start).total_seconds()) == ("pay", 20)
    scene.run(19)
    assert set(scene.seconds_of_calls()) == {0}
    sent = len(scene.provider.calls)
    assert scene.statuses()["quarantined"] == min(sent, in_doubt)  # At once: no call can settle it.
    scene.run(3)
    assert scene.statuses()["applied"] == 40 - min(sent, in_doubt)


def ask_another_worker_to_wait():
    with seam.commit("outcome"):
        busy = Outcome(AttemptOutcome.UNKNOWN, retry_after_seconds=20)
        rests.after_sends("pay", [("another", busy)], seam.now())


@pytest.fixture
def just_before(fake_clock, monkeypatch):
    """Do something while a commit of this name waits for the database."""

    def arrange(name, deed):
        def commit(opened):
            if opened == name:
                deed()
            return real(opened)

        real = fake_clock.commit
        monkeypatch.setattr(fake_clock, "commit", commit)

    return arrange


def test_a_trial_is_not_sent_inside_a_retry_after_that_came_since_its_claim(scene):
    scene = scene()
    scene.propose()
    ask_another_worker_to_wait()
    scene.clock.advance(20)
    trial = admit.admit(Plan.objects.get().id)
    ask_another_worker_to_wait()
    trial.send()
    scene.run(20)
    assert (trial.code, scene.seconds_of_calls()) == ("admitted", [40])


def test_no_probe_is_claimed_inside_a_retry_after_that_came_while_the_claim_waited(
    scene, just_before
):
    scene = scene(probe=lambda self, plan, idempotency_key: OutcomeProbeResult(ProbeStatus.UNKNOWN))
    scene.propose()
    scene.provider.trouble = Unavailable()
    scene.run(0)
    just_before("claim", ask_another_worker_to_wait)
    scene.run(2)
    assert (len(rests.in_force()), Event.objects.filter(type="probed").count()) == (1, 0)


@pytest.mark.parametrize(
    "deed", [ask_another_worker_to_wait, lambda: pauses.pause(actor="ops")], ids=["rest", "pause"]
)
def test_no_plan_is_admitted_after_a_stop_that_came_while_the_claim_waited(
    scene, just_before, deed
):
    scene = scene()
    scene.propose(3)
    just_before("admit", deed)
    scene.run(0)
    assert scene.statuses() == {"approved": 3}


def test_trials_that_can_cause_doubt_back_off_to_five_minutes(scene):
    scene = scene()
    scene.propose(40)
    scene.provider.trouble = Unavailable()
    scene.run(0)
    first = len(scene.provider.calls)
    while len(scene.provider.calls) < first + 10:
        scene.clock.time = rests.in_force()[0].until
        scene.run(0)
    gaps = [b - a for a, b in pairwise(scene.seconds_of_calls()[first - 1 :])]
    assert gaps == [2, 4, 8, 16, 32, 64, 128, 256, 300, 300]


def test_an_operation_in_doubt_is_tried_before_any_new_plan(scene):
    scene = scene(**KEYED)
    scene.propose(40)
    scene.provider.trouble = Unavailable()
    scene.run(0)
    admitted = Permit.objects.count()
    scene.clock.advance(2)
    rig.serve_one_batch(queues.Operations(), registry.find("pay", "1"))
    assert (Permit.objects.count(), Attempt.objects.filter(number=2).count()) == (admitted, 1)


@pytest.mark.extended
@pytest.mark.parametrize(
    "trouble",
    [Unavailable(), NotSent(), TryLater("It is locked."), TryLater(retry_after=20)],
    ids=["503", "not sent", "try later", "retry after"],
)
def test_operations_that_always_fail_hold_up_no_later_plan(scene, trouble):
    def send(self, plan, idempotency_key):
        if plan.arguments["number"] < 4:
            raise trouble
        return Pay.send(self, plan, idempotency_key)

    scene = scene(**KEYED, send=send)
    scene.propose(4)
    scene.run(600, step=30)
    scene.propose(10)
    scene.run(45)
    assert scene.statuses()["applied"] == 10


def test_two_operations_that_fail_by_turns_do_not_rest_their_destination(scene):
    scene = scene()
    scene.propose(2)
    scene.provider.trouble = NotSent()
    scene.run(60, step=10)
    assert (len(scene.provider.calls) > 4, rests.in_force()) == (True, [])


def test_a_trial_that_stale_facts_stop_does_not_end_the_rest(scene):
    account = {"number": 1}
    read = lambda self, arguments: approvals.Reading(facts=dict(account))  # noqa: E731
    scene = scene(read=read, recheck=("number",))
    scene.propose(20)
    scene.provider.trouble = Unavailable()
    scene.run(0)
    [rest] = rests.in_force()
    account["number"] = 2
    scene.run(2)
    assert (Rest.objects.get().since, scene.statuses()["not_applied"] > 0) == (rest.since, True)


def test_after_a_long_pause_a_worker_without_the_version_leaves_the_plan_to_others(scene):
    scene = scene()
    scene.propose()
    scene.provider.trouble = NotSent()
    scene.run(0)
    pauses.pause(actor="operator")
    scene.clock.advance(2 * HOUR)
    pauses.resume(actor="operator")
    registration, scene.provider.trouble = registry.registrations.pop(("pay", "1")), None
    scene.run(0)
    registry.add(registration)
    scene.run(0)
    assert scene.statuses() == {"applied": 1}


@pytest.mark.extended
def test_lookups_that_work_do_not_end_the_rest_of_writes_that_fail(scene):
    scene = scene(probe=lambda self, plan, idempotency_key: OutcomeProbeResult(ProbeStatus.UNKNOWN))
    scene.propose(60)
    scene.provider.trouble = Unavailable()
    scene.run(600, step=10)
    assert scene.statuses()["approved"] >= 30
    assert Event.objects.filter(type="probed").count() >= scene.statuses()["unknown"]


@pytest.mark.parametrize("question", ["probe", "fence", None])
def test_a_long_retry_after_does_not_postpone_the_settle_deadline(scene, question):
    def ask(self, plan, idempotency_key):
        raise AssertionError("It was asked inside the Retry-After.")

    scene = scene(**KEYED | {"settle_within_seconds": 10}, **({question: ask} if question else {}))
    scene.propose()
    scene.provider.trouble = Unavailable(DAY)
    scene.run(9)
    assert scene.statuses() == {"unknown": 1}
    scene.run(1)
    assert (scene.statuses(), len(scene.provider.calls)) == ({"quarantined": 1}, 1)
    assert not Event.objects.filter(type__in=["probed", "fenced"]).exists()


def test_the_last_fence_does_not_wait_for_a_rest(scene):
    def fence(self, plan, idempotency_key):
        return OutcomeProbeResult(ProbeStatus.REFUSED)

    scene = scene(**KEYED | {"settle_within_seconds": 100}, fence=fence)
    scene.propose(8)
    scene.provider.trouble = Unavailable()
    scene.run(100, step=10)
    assert scene.statuses() == {"not_applied": 8}


def test_an_operator_can_end_a_rest(scene):
    scene = scene()
    scene.propose()
    scene.provider.trouble = TryLater(retry_after=DAY)
    scene.run(0)
    scene.provider.trouble = None
    scene.propose(3)
    scene.run(60, step=30)
    assert scene.statuses() == {"in_progress": 1, "approved": 3}
    assert (rests.end("pay", actor="operator"), rests.end("pay", actor="operator")) == (True, False)
    scene.run(0)
    assert scene.statuses() == {"in_progress": 1, "applied": 3}


@pytest.mark.parametrize(
    ("trouble", "status"), [(NotSent(), "not_applied"), (Unavailable(), "quarantined")], ids=repr
)
def test_a_plan_that_loses_its_version_is_in_doubt_only_if_it_was_sent(scene, trouble, status):
    scene = scene(**KEYED)
    scene.propose()
    scene.provider.trouble = trouble
    scene.run(0)
    del actions.registered["pay"], registry.registrations["pay", "1"]
    scene.run(2 * HOUR, step=HOUR)
    assert (scene.statuses(), Plan.objects.get().reason) == ({status: 1}, "contract_not_registered")
