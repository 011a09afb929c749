"""Who may do what: actions, plans, policy and approvals. Importing it needs no Django settings."""

from approvals.actions import Action, Reading
from approvals.arguments import Amount, Arguments
from approvals.hints import warning
from approvals.plans import PlanDocument
from approvals.registration import register

__all__ = ["Action", "Amount", "Arguments", "PlanDocument", "Reading", "register", "warning"]
