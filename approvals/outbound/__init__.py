"""Calls to other systems: HTTP requests, the JSON that comes back, and the bounds on reads."""
