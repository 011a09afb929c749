"""The policy file: `rules` evaluates it, `parsing` reads it, `revisions` activates it.

For its authors: `wording` says it in plain words, `lint` and `staffing` find what cannot work,
and `preview` shows what activating a text would change, with the `impact` on plans.
"""
