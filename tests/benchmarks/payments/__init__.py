"""The app that the benchmarks install: one action, and what they ask of its processes."""
