"""The policy file, with no I/O: `parsing` reads it, `rules` applies it, `wording` explains it."""
