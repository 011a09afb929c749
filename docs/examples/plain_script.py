"""Capture a payment from a plain script. However often it runs, the customer pays once.

The provider is a text file, and it loses the reply to every capture.
"""

from pathlib import Path

import effects

STATEMENT = Path("statement.txt")
STATEMENT.touch()


def capture(arguments, idempotency_key):
    with STATEMENT.open("a") as statement:
        print(idempotency_key, file=statement)
    raise TimeoutError("The money moved, but the reply was lost.")


def find_payment(arguments, idempotency_key):
    if idempotency_key in STATEMENT.read_text().splitlines():
        return effects.OutcomeProbeResult(effects.ProbeStatus.COMMITTED, {"paid": True})
    # Finding nothing does not prove that nothing happened: the request may be on its way.
    return effects.OutcomeProbeResult(effects.ProbeStatus.UNKNOWN)


contract = effects.EffectContract(
    name="capture_payment",
    operation_id=lambda a: f"invoice:{a['invoice_id']}:capture",
    provider_idempotency_key=lambda a: f"capture:{a['invoice_id']}",
    outcome_probe=find_payment,
)

effects.setup("ledger.sqlite3")
result = effects.EffectExecutor().execute(
    contract=contract, arguments={"invoice_id": "INV-1042"}, handler=capture
)
payments = len(STATEMENT.read_text().splitlines())
print(f"{result.status}, replayed: {result.duplicate_suppressed}, payments: {payments}")
