"""Warnings about what is unusual in a plan. docs/warnings.md describes each.

`queries` reads the history, `gather` puts the warnings together, and the other modules are pure.
"""

from approvals.web.plan.warnings.gather import for_plan, for_plans
from approvals.web.plan.warnings.warning import PlanWarning

__all__ = ["PlanWarning", "for_plan", "for_plans"]
