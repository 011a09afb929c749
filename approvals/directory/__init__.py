"""Who there is: `agents` with their delegations, and `people` with their roles."""
