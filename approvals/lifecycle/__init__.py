"""The life of a plan, one file for each step.

`propose` freezes it, `review` judges it, `decide` and `amendments` take a person's decision and
`admit` hands it to the ledger. `guard` checks its permit before every send, and copies the outcome
back to the plan. `transitions` locks a plan and is the only writer of its status. `revisions` and
`restore` send every open plan back for review.
"""
