import pytest

import approvals
from effects.errors import NotSent, TryLater
from tests.approvals.lifecycle.test_recheck import Rechecked
from tests.approvals.lifecycle.test_stranded import answer

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize(
    ("trouble", "hint"),
    [
        ({"faults": [NotSent("vault.internal is down.")]}, "provider or its sign-in"),
        ({"faults": [TryLater("vault.internal is busy.")]}, "asked for it later"),
        ({"trouble": OSError("vault.internal is down.")}, "facts could not be read"),
    ],
)
def test_an_agent_learns_what_is_waited_for_and_no_more(fake_clock, gateway, client, trouble, hint):
    transfer = approvals.register(Rechecked())
    gateway.propose(amount_minor=1)
    vars(transfer).update(trouble)
    gateway.work()
    told = answer(client, gateway)
    assert (told["status"], hint in told["detail"]) == ("in_progress", True)
    assert "vault" not in str(told)

    transfer.trouble = None
    fake_clock.advance(60)
    gateway.work()
    told = answer(client, gateway)
    assert (told["status"], hint in told["detail"]) == ("applied", False)
