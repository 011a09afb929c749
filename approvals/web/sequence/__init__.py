"""The page of a sequence: its steps, one decision, and its progress."""
