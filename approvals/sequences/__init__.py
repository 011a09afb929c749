"""Propose and decide several plans as one. `lifecycle.advance` then takes them in order."""
