"""Agents that run in the caller's process, and whose writes go through the ledger."""
