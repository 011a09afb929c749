"""Say what protects a plan if its destination changes between the approval and the send."""

from approvals import action_steps, traits
from approvals.actions import Action
from approvals.plans import PlanDocument


def sentences(action: Action, document: PlanDocument) -> list[str]:
    """Describe each protection, or the lack of any. The text holds untrusted names."""
    found = []
    if document.expected:
        found.append(
            "The plan states what it expects, and the destination is relied on to refuse it if "
            "that has changed. Such a check leaves no gap."
        )
    elif document.facts and traits.of(action).enforces_facts:
        found.append(
            "The request carries a fact as its condition, and the destination is relied on to "
            "refuse it if that has changed. Such a check leaves no gap."
        )
    names = action_steps.rechecked_in(action, document)
    if rechecked := [name for name in names if name in document.facts]:
        found.append(
            f"Just before sending, Counterfoil reads {_listed(rechecked)} again, and a change "
            "stops the send. That misses a change in the moments between the read and the send."
        )
        if others := [name for name in document.facts if name not in rechecked]:
            found.append(f"It does not check {_listed(others)} again.")
    if document.facts and not found:
        found.append("Nothing checks the facts again: the plan is sent even if they change.")
    return found


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
