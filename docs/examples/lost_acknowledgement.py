"""A scripted model pays an invoice, and the acknowledgement is lost.

The run waits until the provider's search shows the payment. Exits non-zero unless there is
exactly one.
"""

import sys
from tempfile import TemporaryDirectory

import effects
from effects import ActionKind, AgentAction, OutcomeProbeResult, ProbeStatus, RunStatus

payments = []  # What the provider has done. It ignores keys, so a second send would pay twice.
searchable = []  # What its search shows, which lags behind.


def capture(arguments, idempotency_key):
    payments.append(idempotency_key)
    raise TimeoutError("No acknowledgement.")


def find_payment(arguments, idempotency_key):
    if idempotency_key in searchable:
        return OutcomeProbeResult(ProbeStatus.COMMITTED, {"payment": "PAY-1"})
    return OutcomeProbeResult(ProbeStatus.UNKNOWN)


def model(state):
    """Like a real model, it tries again until it is told of a success."""
    if any(seen.result.success for seen in state.observations):
        return AgentAction(ActionKind.FINISH, reason="The invoice is paid.")
    return AgentAction(ActionKind.TOOL, "capture", {"invoice_id": "INV-1042"})


tool = effects.ToolDefinition(
    name="capture",
    input_schema={
        "type": "object",
        "required": ["invoice_id"],
        "properties": {"invoice_id": {"type": "string"}},
        "additionalProperties": False,
    },
    handler=capture,
    effect_contract=effects.EffectContract(
        name="capture_payment",
        operation_id=lambda a: f"invoice:{a['invoice_id']}:capture",
        provider_idempotency_key=lambda a: f"capture:{a['invoice_id']}",
        outcome_probe=find_payment,
    ),
)
runtime = effects.AgentRuntime(
    model=model, tools=[tool], policy=effects.PermissionPolicy({"capture"})
)

with TemporaryDirectory() as folder:
    effects.setup(f"{folder}/ledger.sqlite3")
    state = runtime.run("collect-1042", "Collect invoice INV-1042.")
    print(f"{state.status}: {state.waiting_on.result.effect_status}")

    searchable += payments
    state = runtime.run("collect-1042")
    print(f"{state.status}: {state.reason}")

print(f"payments: {len(payments)}")
sys.exit(0 if state.status is RunStatus.COMPLETED and len(payments) == 1 else 1)
