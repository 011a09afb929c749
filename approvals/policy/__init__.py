"""The policy file: `rules` evaluates it, `parsing` reads it, `revisions` activates it."""
