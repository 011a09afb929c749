from approvals.models.directory import Agent, Delegation, StandIn
from approvals.models.plans import Approval, Permit, Plan, Reservation
from approvals.models.policy import PolicyRevision

__all__ = [
    "Agent",
    "Approval",
    "Delegation",
    "Permit",
    "Plan",
    "PolicyRevision",
    "Reservation",
    "StandIn",
]
