"""Compares what agents were told with the ERP's books. It shares no code with the product."""

from collections import Counter

from tests.chaos.crowd import Purchase

IN_DOUBT = ("unknown", "quarantined")


def problems(proposals, statuses, effects, desk):
    """`statuses` are by operation or sequence ID. `desk` holds the IDs that the desk shows."""
    counts = Counter(effects)
    found = []
    for proposal in proposals:
        status = statuses.get(proposal.id)
        if isinstance(proposal, Purchase):
            at_erp = {name: counts.pop(effect, 0) for name, effect in proposal.effects.items()}
            problem = _problem_of_a_sequence(proposal, statuses, at_erp, desk)
        else:
            at_erp = counts.pop(proposal.effect, 0)
            problem = _problem(proposal, status, at_erp, proposal.id in desk)
        if problem:
            found.append(f"{problem}: {proposal.id} is {status}, with {at_erp} at the ERP")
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
    if status in IN_DOUBT and on_desk and beyond_proof:
        return None
    return "stuck"


def _problem_of_a_sequence(purchase, statuses, counts, desk):
    status, (_, _, capture, undo) = statuses.get(purchase.id), counts
    ordered, paid, captured, cancelled = counts.values()
    if max(counts.values()) > 1:
        return "duplicate"
    if status is None:
        return "lost"
    if not ordered >= paid >= captured or (paid and cancelled):
        return "out of order"
    if status in IN_DOUBT and capture in desk and paid and not captured:
        return "out of order" if statuses[undo] != "approved" else None
    if status in (*IN_DOUBT, "awaiting_approval", "approved", "in_progress"):
        return "stuck"
    if purchase.decision == "decline":
        expected = None if ordered else "declined"
    elif captured or cancelled:
        expected = "applied" if captured else "undone"
    else:  # An order may stand only if its cancellation was tried.
        stands = "partly_applied" if statuses[undo] == "not_applied" else None
        expected = stands if ordered else "not_applied"
    agree = all((statuses[name] == "applied") == count for name, count in counts.items())
    return None if agree and status == expected else "wrong status"
