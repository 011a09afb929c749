"""Model-written years of payables with planted errors, to measure the warnings."""
