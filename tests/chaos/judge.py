"""Compares what agents were told with the ERP's books. It shares no code with the product."""

from collections import Counter


def problems(proposals, statuses, effects, desk):
    """`statuses` are by operation ID, and `desk` holds the IDs that the operator's desk shows."""
    counts = Counter(effects)
    found = []
    for proposal in proposals:
        status, count = statuses.get(proposal.id), counts.pop(proposal.effect, 0)
        if problem := _problem(proposal, status, count, proposal.id in desk):
            found.append(f"{problem}: {proposal.id} is {status}, with {count} at the ERP")
    return found + [f"never proposed: {effect}" for effect in counts]


def _problem(proposal, status, count, on_desk):
    if count > 1:
        return "duplicate"
    if status is None:
        return "lost"
    if proposal.decision == "decline":
        return "wrong status" if count or status != "declined" else None
    if status in ("applied", "not_applied"):
        return "wrong status" if count != (status == "applied") else None
    # A person is needed only where the ERP can settle nothing: a keyless capture that it lacks.
    beyond_proof = proposal.action == "payment_capture" and not count
    if status in ("unknown", "quarantined") and on_desk and beyond_proof:
        return None
    return "stuck"
