"""The demo's actions. Importing a module registers its action."""

from erp_mock.demo.actions import captures, orders, quotas

__all__ = ["captures", "orders", "quotas"]
