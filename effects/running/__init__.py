"""Calls to providers, and what it takes to make them: leases, batches and finding due work."""
