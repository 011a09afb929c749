import pytest

import effects
from effects import EffectContract


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"version": 1}, "version: must be text"),
        ({"key_lifetime_seconds": 0}, "key_lifetime_seconds: must be a number"),
        ({"settle_within_seconds": float("nan")}, "settle_within_seconds: must be a number"),
        ({"max_attempts": True}, "max_attempts: must be a whole number"),
        ({"provider_idempotency_guaranteed": "no"}, "must be True or False"),
        ({"provider_idempotency_guaranteed": True}, "has no provider_idempotency_key"),
        ({"provider_idempotency_key": "key"}, "provider_idempotency_key: must be a function"),
        ({"outcome_probe": lambda arguments: None}, "The outcome_probe of sale must take"),
        ({"unknown_outcome": "retry"}, "must be an UnknownOutcomePolicy"),
    ],
)
def test_a_contract_that_cannot_be_meant_is_refused(terms, message):
    with pytest.raises(effects.CounterfoilError, match=message):
        EffectContract("sale", lambda arguments: "id", **terms)


async def asynchronous(arguments, idempotency_key):
    return True


@pytest.mark.parametrize(
    ("local", "guard", "message"),
    [
        (True, None, "is local"),
        (False, asynchronous, "cannot be async"),
        (False, False, "callable"),
    ],
)
def test_what_could_not_run_inside_a_commit_cannot_be_registered(local, guard, message):
    with pytest.raises(effects.UsageError, match=message):
        effects.register(EffectContract("sale", local=local), asynchronous, guard=guard)
