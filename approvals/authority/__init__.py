"""Whether a plan may run.

`cases` opens a plan under its `locks`. `review` judges it by its `delegations`, the policy, the
`caps` and each approver's `standing`. `transitions` is the only writer of a plan's state, and
`permits` guards every send.
"""
