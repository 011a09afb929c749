"""The policy file, with no I/O: `parsing` reads it, `rules` and `stages` apply it."""
