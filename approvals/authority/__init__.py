"""Who may do what: policies, delegations, caps, approvers and their quorum."""
