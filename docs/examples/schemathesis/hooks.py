"""Tell schemathesis what one action takes. The document itself allows any arguments."""

import schemathesis

from approvals.agents import Client

ACTION = "purchase_order"


@schemathesis.hook
def before_load_schema(context, document):
    with Client() as client:
        (action,) = (each for each in client.actions() if each.name == ACTION)
    for body in ("Proposal", "Step", "Write"):
        document["components"]["schemas"][body]["properties"].update(
            action={"const": ACTION}, arguments=action.arguments_schema
        )


@schemathesis.hook
def before_call(context, case, kwargs):
    """Cut long waits short, since they would only slow the run."""
    wait = (case.query or {}).get("wait")
    if type(wait) in (int, float) and 0.01 < wait < float("inf"):
        case.query["wait"] = 0.01
