"""The machinery under the executor and the worker: calls, leases, wake-ups and signs of life."""
