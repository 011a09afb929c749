"""Compare the ledger with what a destination holds."""
