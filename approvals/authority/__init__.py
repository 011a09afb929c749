"""Who may do what: policies, delegations, caps, approvers and the chain of their approvals."""
