import pytest

from effects.contracts import AttemptOutcome
from effects.errors import Refused
from effects.ledger import outcomes, resolutions
from effects.ledger.resolutions import Verdict
from effects.ledger.values import Outcome
from tests.effects.desk.scenes import FOUND, Scene, status

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize("verdict", [Verdict.REJECT, Verdict.RETRY])
def test_a_sender_that_stops_after_the_operator_spoke_may_have_sent_unseen(verdict, fake_clock):
    scene = Scene(lookup="none")
    frozen = scene.claim()
    fake_clock.advance(31)
    _, question = resolutions.inquire("one", attempts_seen=1)
    outcomes.record(scene.registration, [(frozen, Outcome(AttemptOutcome.UNKNOWN))])

    with pytest.raises(Refused) as refused:
        resolutions.resolve(question, scene.contract, [], verdict, FOUND.actor, FOUND)

    assert (refused.value.code, status()) == ("sender_may_be_alive", "outcome_unknown")
